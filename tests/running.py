"""Plans and runs a study's jobs in the test's own process, which spares the seconds that Snakemake takes to start."""

import copy
import io
import os
import sys
import tempfile
import textwrap
import time
import traceback
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import torch
import yaml

from flowsteer.domains.shared.case import network_in, tensors_in
from flowsteer.errors import InputError
from flowsteer.pieces import own, probe
from flowsteer.storage.arrays import read_arrays
from flowsteer.study import job
from flowsteer.study.config.experiments import Study
from flowsteer.study.config.reading import Typed
from flowsteer.study.plan.plan import Plan
from flowsteer.study.run import scoring
from flowsteer.study.run.ending import end_of_run
from flowsteer.study.run.starting import freeze_jobs

TIMINGS = ("seconds", "wait")


def one_row(**settings):
    """A config with one flow and one row, whose jobs checkpoint whenever they can."""
    experiment = {
        "like": "gmm40",
        "dataset": {"name": "small", "size": 400},
        "couplings": ["global_ot"],
        "guidance": ["none"],
        "grids": {"main": {"sweep": None}, "best_w": None, "random_classes": None},
        "tables": None,
        "figures": None,
    }
    return {"tier": "smoke", "checkpoint_seconds": 0, "experiments": {"mine": experiment | settings}}


def small_toy(**settings):
    """A config with one unconditional flow and two rows, which runs in a fraction of a second."""
    experiment = {
        "like": "toy",
        "dataset": {"name": "small", "task": "moons", "size": 256},
        "couplings": ["independent"],
        "guidance": ["none", "gradient"],
        "projections": ["none"],
        "seeds": [0],
        "network": {"width": 8, "depth": 1},
        "train": {"steps": 5, "batch": 16, "pairs": 16, "warmup": 0},
        "sample": {"count": 16, "steps": 2},
        "tuning": {"count": 16, "trials": 0},
        **dict.fromkeys(["grids", "tables", "figures", "claims"]),
    }
    return {"tier": "smoke", "experiments": {"mine": experiment | settings}}


def study_of(config):
    return Study(Typed(config))


@contextmanager
def quick_probes():
    """Own pieces are tried in forks of this process, which has imported torch already."""
    attempt = probe._try

    def on_one_thread(request):
        # A fork lacks the OpenMP threads that earlier tests started, and would wait for them for ever.
        torch.set_num_threads(1)
        return attempt(request)

    with (
        mock.patch.object(probe.Probe, "__call__", staticmethod(probe.try_in_a_fork)),
        mock.patch.object(probe, "_try", on_one_thread),
    ):
        yield


def frozen(config, folder):
    """The folders of the config's jobs, parents first, ready to run without Snakemake."""
    plan = Plan(study_of(config | {"results_dir": str(folder / "results")}))
    with quick_probes():
        jobs = plan.store.unfinished(plan.targets(plan.study.selected()))
    freeze_jobs(plan, jobs)
    return [each.path for each in jobs]


def make(*folders):
    for folder in folders:
        try:
            with mock.patch.dict(os.environ), mock.patch.object(sys, "path", list(sys.path)):
                job.run(folder)
        finally:
            # A job has a process to itself, and so inherits none of this.
            network_in.cache_clear()
            tensors_in.cache_clear()
            scoring._SCORERS.clear()
            if own.has_own_code():
                own.watch(lambda *_: None)


def planned(study, config):
    """The plan of a config, or of its text, as read from the study's folder; and the jobs that it has to run."""
    text = config if isinstance(config, str) else yaml.safe_dump({"tier": "smoke", **config}, sort_keys=False)
    (file := study.folder / "study.yaml").write_text(text, encoding="utf-8")
    with chdir(study.folder), quick_probes():
        plan = Plan(Study.read([file], [f"results_dir='{study.results.parent}'"]))
        return plan, plan.store.unfinished(plan.targets(plan.study.selected()))


def run_here(study, config, status=0, before=lambda job: None):
    """Runs all that waits for no failed job, and returns what was printed. `before` is called ahead of each job."""
    plan, jobs = planned(study, config)
    printed, undone = io.StringIO(), set()
    with chdir(study.folder), redirect_stdout(printed), redirect_stderr(printed):
        freeze_jobs(plan, jobs)
        for each in jobs:
            if undone.intersection(each.parents):
                undone.add(each)
                continue
            before(each)
            try:
                make(each.path)
            except (Exception, SystemExit) as error:
                print(error if isinstance(error, InputError) else traceback.format_exc())
                undone.add(each)
        found = end_of_run(plan, plan.study.selected(), jobs, whole=not undone, interrupted=False)
    assert found in (status if isinstance(status, tuple) else [status]), printed.getvalue()
    return printed.getvalue()


def numbers(study):
    """metrics.csv, less the timings."""
    rows = [row for row in study.rows() if not any(word in row["metric"] for word in TIMINGS)]
    assert any(row["metric"] == "w2" and row["guidance"] == "none" for row in rows)
    return rows


def tensors(study):
    """The bytes of every weight, potential and sample."""
    root = study.results / "artifacts"
    files = [*root.glob("train/*/*.safetensors"), *root.glob("samples/*/[!.]*.safetensors")]
    found = {
        (str(file.relative_to(root)), name): array.tobytes()
        for file in files
        for name, array in read_arrays(file)[0].items()
    }
    assert any(path.endswith("weights.safetensors") for path, _ in found)
    return found


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def values(study, **wanted):
    """metrics.csv by row and metric, less the timings."""
    names = ("experiment", "dataset", "coupling", "guidance", "projection", "settings", "seed", "metric")
    rows = [row for row in study.rows(**wanted) if not any(word in row["metric"] for word in TIMINGS)]
    assert rows
    return {tuple(row[name] for name in names): row["value"] for row in rows}


def write(study, files):
    for name, text in files.items():
        (study.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (study.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")


def from_scratch(study, config):
    """The numbers that the same files give in an empty store."""
    other = copy.copy(study)
    with tempfile.TemporaryDirectory() as folder:
        other.results = Path(folder) / "smoke"
        run_here(other, config)
        return values(other)
