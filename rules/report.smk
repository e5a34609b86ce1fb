rule report:
    """Write one experiment's tables or figures, and refresh the summary."""
    input:
        study.parents,
    output:
        "{folder}/done",
    log:
        "{folder}/log.txt",
    wildcard_constraints:
        folder=".*/artifacts/report/[^/]+",
    priority: study.priority
    conda:
        "../envs/flowsteer.yaml"
    params:
        python=PYTHON,
        script=HOME / "workflow_scripts/job.py",
    shell:
        JOB
