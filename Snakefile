# The flowsteer study. `snakemake --cores all [EXPERIMENT]` runs it; docs/architecture.md explains it.

import sys
from pathlib import Path

from flowsteer.study.workflow import Study

HOME = Path(workflow.basedir)


# A cluster job reads its frozen spec, and no config.
if workflow.is_main_process:

    configfile: HOME / "config.yaml"


study = Study(workflow, config)
# A conda environment brings its own Python; otherwise jobs use the one that runs Snakemake.
PYTHON = "python" if workflow.deployment_settings.deployment_method else sys.executable
JOB = "{params.python:q} {params.script:q} {wildcards.folder:q} 2>&1 | tee -a {log:q}"


localrules:
    report,


rule all:
    input:
        study.targets(),


for target in study.names:

    rule:
        name:
            target
        input:
            study.targets(target),


include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/sample.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"


onstart:
    study.start()


onsuccess:
    study.finish()
