rule data:
    """Read, check and prepare one data set, or encode one shard of it."""
    input:
        study.parents,
    output:
        "{folder}/done",
    log:
        "{folder}/log.txt",
    wildcard_constraints:
        folder=".*/artifacts/data/[^/]+",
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
