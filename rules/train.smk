rule train:
    """Train one model, or fit one potential."""
    input:
        study.parents,
    output:
        "{folder}/done",
    log:
        "{folder}/log.txt",
    wildcard_constraints:
        folder=".*/artifacts/train/[^/]+",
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
