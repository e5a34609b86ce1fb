"""Any edit to any input of a small study either changes a result's hash or leaves its numbers alone.

The edited study is made in an empty store. Every file there that has a name of the first study's has to equal it.
"""

import copy
import shutil
from contextlib import chdir
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_code import source
from running import TIMINGS, make, planned, small_toy, write

from flowsteer.domains.setup import Sampling
from flowsteer.settings import Training
from flowsteer.storage.arrays import read_arrays
from flowsteer.study.artifacts import is_finished
from flowsteer.study.config.schema import Tuning
from flowsteer.study.run.starting import freeze_jobs

HELPER = "from helpers.{kind} import K\ndef amount(): return K * float(open('{kind}.txt').read())"
KINDS = ("task", "energy", "coupling", "guidance", "projection", "metric")
FILES = {
    **{f"{kind}.py": source(kind, HELPER.format(kind=kind)) for kind in KINDS},
    **{f"helpers/{kind}.py": "K = 1" for kind in KINDS},
    **{f"{kind}.txt": "1" for kind in KINDS},
    "scores.csv": "x,y,score\n" + "".join(f"{x},{y},{x * x}\n" for x, y in np.random.default_rng(0).random((20, 2))),
}
CONFIG = small_toy(
    dataset=None,
    datasets=["own"],
    couplings=["coupling.py:piece"],
    guidance=["guidance.py:piece", "gradient"],
    projections=["projection.py:piece"],
    tune={"scale": [0.5, 2]},
    metrics=["w2", "metric.py:piece"],
    helpers={"potential": {"network": {"width": 4, "depth": 1}, "train": {"steps": 2, "batch": 8}}},
) | {
    "datasets": {
        "own": {"task": "task.py:piece", "energy": "energy.py:piece", "scores": "scores.csv", "size": 64},
    }
}
SECTIONS = {
    "train": {
        **{"steps": 6, "batch": 8, "ot_batch": 4, "lr": 0.1, "warmup": 3, "decay": "constant", "beta2": 0.5},
        **{"weight_decay": 0.5, "clip": 0.01, "ema": 0.5, "time": "logit_normal", "label_dropout": 0.5},
        **{"precision": "bf16", "micro_batch": 3, "pairs": 8, "optimiser": "muon"},
    },
    "sample": {
        **{"count": 12, "batch": 5, "steps": 3, "solver": "heun", "until": 0.5, "tolerance": 0.1, "precision": "bf16"},
        **{"trail_samples": 16, "trail_times": 2, "block": "row", "shards": 2},
    },
    "tuning": {"count": 8, "seeds": "each", "joint": True, "trials": 3},
    "compute": {"threads": 2, "memory_gb": 1, "step_seconds": 1},
    "network": {"width": 4, "activation": "relu"},
    "options": {"initial": "tilted"},
    "sweep": {"delta": [3]},
    "tune": {"scale": [0.1, 3]},
    "methods": {"gradient": {"schedule": "constant"}},
    "per_dataset": {"own": {"train": {"steps": 2}}},
}
MINE = ("experiments", "mine")
# The keys of a setting or the name of a file, and its new value or text.
EDITS = [
    *(((*MINE, section, key), value) for section, edits in SECTIONS.items() for key, value in edits.items()),
    ((*MINE, "seeds"), [1, 0]),
    ((*MINE, "projections"), ["es"]),
    ((*MINE, "helpers", "potential", "train", "steps"), 9),
    (("datasets", "own", "size"), 32),
    (("datasets", "own", "energy"), "radius"),
    (("datasets", "own", "task"), "s_curve"),
    (("datasets", "own", "scores"), None),
    (("checkpoint_seconds",), 0),
    *((f"helpers/{kind}.py", "K = 2") for kind in KINDS),
    *((f"{kind}.txt", "3") for kind in KINDS),
    *((f"{kind}.py", FILES[f"{kind}.py"].replace("K *", "1 + K *")) for kind in KINDS),
    ("scores.csv", FILES["scores.csv"].replace(",0.", ",1.", 5)),
]


def edited(study, edits):
    config = copy.deepcopy(CONFIG)
    write(study, FILES | {name: text for name, text in edits if isinstance(name, str)})
    for (*above, key), value in (edit for edit in edits if isinstance(edit[0], tuple)):
        reduce(lambda layer, name: layer.setdefault(name, {}), above, config)[key] = value
    return config


def results_of(study, edits, known=None):
    """The numbers in each stored file, made in an empty store. No job runs that could make none of the `known`."""
    shutil.rmtree(study.results, ignore_errors=True)
    (plan, jobs), skipped = planned(study, edited(study, edits)), set()
    folders = {Path(name).parent.name for name in known or ()}
    for job in jobs:
        is_new_model = known and job.stage in ("data", "train") and job.path.name not in folders
        if job.stage == "report" or is_new_model or skipped.intersection(job.parents):
            skipped.add(job)
    with chdir(study.folder):
        freeze_jobs(plan, jobs := [job for job in jobs if job not in skipped])
        make(*(job.path for job in jobs))
    assert all(is_finished(job.path) for job in jobs)
    found = {}
    for file in plan.store.root.glob("*/*/*.safetensors"):
        arrays, facts = read_arrays(file)
        metrics = {name: value for name, value in facts.get("metrics", {}).items() if not any(map(name.count, TIMINGS))}
        found[str(file.relative_to(plan.store.root))] = (
            repr(metrics),
            {name: each.tobytes() for name, each in arrays.items()},
        )
    for file in [*plan.store.root.glob("scores/*/*.json"), *plan.store.root.glob("tune/*/choices.json")]:
        found[str(file.relative_to(plan.store.root))] = file.read_text()
    return found


@pytest.fixture(scope="module")
def first(shared_study):
    return results_of(shared_study, [])


def stale(study, first, edits):
    """The files that keep their name under the edits, and would have other numbers."""
    now = results_of(study, edits, first)
    return [name for name in now.keys() & first.keys() if now[name] != first[name]]


def test_every_setting_of_training_sampling_and_tuning_is_among_the_edits():
    for name, schema in {"train": Training, "sample": Sampling, "tuning": Tuning}.items():
        assert SECTIONS[name].keys() == schema.model_fields.keys()


def test_an_input_that_is_in_no_hash_would_be_caught(study):
    unseen = [("guidance.py", source("guidance", "def amount(): return os.stat('unseen').st_size")), ("unseen", "1")]
    found = stale(study, results_of(study, unseen), [*unseen, ("unseen", "123")])
    assert {name.partition("/")[0] for name in found} == {"samples", "scores"}


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[0] if isinstance(edit[0], str) else ".".join(edit[0]))
def test_an_edit_changes_the_hash_or_leaves_the_numbers(shared_study, first, edit):
    assert not stale(shared_study, first, [edit])


@settings(max_examples=8)
@given(st.lists(st.sampled_from(EDITS), min_size=2, max_size=4))
def test_so_do_several_edits_together(shared_study, first, edits):
    assert not stale(shared_study, first, edits)
