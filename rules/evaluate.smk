rule evaluate:
    """Score a block's stored samples, or a data set's baselines."""
    input:
        study.parents,
    output:
        "{folder}/done",
    log:
        "{folder}/log.txt",
    wildcard_constraints:
        folder=".*/artifacts/evaluate/[^/]+",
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
