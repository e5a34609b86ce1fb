import re
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from running import one_row, study_of

from flowsteer.study.artifacts import slug
from flowsteer.study.config.presets import presets
from flowsteer.study.plan.preview import preview

ROOT = Path(__file__).parents[1]


def pins(lines, python):
    wanted = [Requirement(line) for line in lines if line and not line.startswith(("#", "-"))]
    applying = [each for each in wanted if not each.marker or each.marker.evaluate({"python_version": python})]
    return {canonicalize_name(each.name): str(each.specifier).removeprefix("==") for each in applying}


def test_the_whole_paper_study_dry_runs_without_data_or_torch(study):
    (study.folder / "barred").mkdir()
    (study.folder / "barred" / "torch.py").write_text("raise SystemExit('planning imported torch')")
    study.environment = {"PYTHONPATH": f"{study.folder / 'barred'}:{ROOT / 'src'}"}
    printed = study.run({"tier": "paper"}, "--dry-run")
    counts = {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", printed, re.MULTILINE)}
    assert counts["tables"] == counts["figures"] == len(presets())
    assert 500 < counts["total"] <= 3300


def test_a_run_without_its_data_stops_before_any_job(study):
    printed = study.run({"tier": "paper", "run": ["cells"], "experiments": {"cells": {"seeds": [0]}}}, status=2)
    assert "pbmc3k_train.h5ad: Run `flowsteer fetch`" in printed
    assert not list(study.folder.glob("results/paper/artifacts/*/*/spec.json"))


def test_each_named_target_is_a_table_or_figure_of_the_paper_tier():
    config, names = study_of({"tier": "paper"}), []
    for name in presets():
        experiment = config.resolve(name).experiment
        made = {f"{kind}/{name}_{slug(label)}" for kind in ("tables", "figures") for label in getattr(experiment, kind)}
        for target, files in presets()[name].get("targets", {}).items():
            assert files and set(files) <= made | {f"tables/{name}"}, target
            names.append(target)
    assert len(names) == len(set(names))
    assert {"lyapunov", "transport"} == {name.partition("_")[0] for name in names}


def test_the_preview_adds_up_the_declared_pace(tmp_path):
    compute = {"gpus": 1, "train_devices": 4, "step_seconds": 3.6, "sample_bytes": 10**6}
    given = one_row(seeds=[0, 1], train={"steps": 60_000}, sample={"count": 1500}, compute=compute)
    given["experiments"]["twin"] = {"like": "mine"}
    text = preview(study_of(given | {"results_dir": str(tmp_path)}), ["mine", "twin"])
    rows = {tuple(line.split()[:2]): line.split()[2:] for line in text.splitlines()}
    assert rows["mine", "train"] == ["0", "2", "120", "0", "0"]
    assert rows["mine", "sample"][-1] == "3.1"
    assert ("twin", "train") not in rows
    assert "longest job takes about 15 hours" in text
    assert not any(tmp_path.iterdir())


def test_the_workflow_passes_snakemakes_lint(study):
    command = [sys.executable, "-m", "snakemake", "--lint", "--snakefile", str(ROOT / "Snakefile")]
    subprocess.run(command, cwd=study.folder, check=True)


def test_the_pins_cover_the_dependencies_and_conda_repeats_them():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [line for file in sorted(ROOT.glob("envs/requirements*.txt")) for line in file.read_text().splitlines()]
    declared = [
        *project["dependencies"],
        *(line for extra in project["optional-dependencies"].values() for line in extra),
    ]
    for python in ("3.11", "3.13"):
        pinned = pins(lines, python)
        for each in map(Requirement, declared):
            assert pinned[canonicalize_name(each.name)] in each.specifier, each
    conda = yaml.safe_load((ROOT / "envs/flowsteer.yaml").read_text())["dependencies"]
    for_jobs = pins((ROOT / "envs/requirements.txt").read_text().splitlines(), "3.11")
    assert "python=3.11" in conda
    assert pins(conda[-1]["pip"], "3.11") == {
        name: version for name, version in for_jobs.items() if not name.startswith(("snakemake", "tabulate"))
    }
