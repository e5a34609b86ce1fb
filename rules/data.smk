# Outputs are marked `update`, or Snakemake would delete one that a job of an earlier run has just finished.
# It deletes a rule's `log` before each attempt, so log.txt, which holds all attempts, is written beside that.


rule data:
    """Read, check and prepare one data set, or encode one shard of it. The other hashed rules inherit from this."""
    input:
        data=study.made_by("data"),
        models=study.made_by("train"),
    output:
        summary=update("{folder}/provenance.json"),
    log:
        "{folder}/.attempt.txt",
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
        script=SCRIPT,
    shell:
        'echo "Attempt of $(date) on $HOSTNAME" >> {wildcards.folder:q}/log.txt; '
        "{params.python:q} {params.script:q} {wildcards.folder:q} 2>&1 | tee -a {log:q} {wildcards.folder:q}/log.txt"
