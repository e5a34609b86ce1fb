# The flowsteer study. `snakemake --cores all [EXPERIMENT]` runs it; docs/architecture.md explains it.
# Each job's folder holds a spec.json, which names the function to call and its arguments.

import sys
from pathlib import Path

from flowsteer.study.run.workflow import Workflow

study = Workflow(workflow)
PYTHON = sys.executable if study.engine.same_python else "python"
SCRIPT = Path(workflow.basedir) / "workflow_scripts/job.py"


# A profile's `runtime` limits each job. Snakemake would otherwise share it among all the jobs in the queue.
resource_scopes:
    runtime="local",


localrules:
    tables,
    figures,
    metrics,
    claims,
    report,


rule all:
    input:
        study.targets,


for target in study.rules:

    rule:
        name:
            target
        input:
            study.targets,


include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/sample.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"


onstart:
    study.start()


onsuccess:
    study.finish(whole=True)


onerror:
    study.finish(whole=False)
