"""The flowsteer study. `snakemake --cores all [EXPERIMENT]` runs it; docs/architecture.md explains it."""

import shlex
import sys
from pathlib import Path

from flowsteer.study.workflow import Study

HOME = Path(workflow.basedir)


configfile: HOME / "config.yaml"


study = Study(config, main=workflow.is_main_process)
# A conda environment brings its own Python; otherwise jobs use the one that runs Snakemake.
OWN_ENVIRONMENT = bool(workflow.deployment_settings.deployment_method)
PYTHON = "python" if OWN_ENVIRONMENT else shlex.quote(sys.executable)
JOB = "{params.python} {params.script:q} {wildcards.folder:q} 2>&1 | tee -a {log:q}"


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
    study.start(local=workflow.local_exec and not OWN_ENVIRONMENT)


onsuccess:
    study.finish()
