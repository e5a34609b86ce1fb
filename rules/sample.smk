rule tune:
    """Choose a block's settings on validation data."""
    input:
        study.parents,
    output:
        "{folder}/done",
    log:
        "{folder}/log.txt",
    wildcard_constraints:
        folder=".*/artifacts/tune/[^/]+",
    priority: study.priority
    conda:
        "../envs/flowsteer.yaml"
    threads: study.threads
    resources:
        **study.resources,
    params:
        python=PYTHON,
        script=HOME / "workflow_scripts/job.py",
    shell:
        JOB


rule sample:
    """Sample a block of rows, or one shard of them."""
    input:
        study.parents,
    output:
        "{folder}/done",
    log:
        "{folder}/log.txt",
    wildcard_constraints:
        folder=".*/artifacts/sample/[^/]+",
    priority: study.priority
    conda:
        "../envs/flowsteer.yaml"
    threads: study.threads
    resources:
        **study.resources,
    params:
        python=PYTHON,
        script=HOME / "workflow_scripts/job.py",
    shell:
        JOB
