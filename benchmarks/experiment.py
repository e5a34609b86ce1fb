"""Two studies through the workflow, each against a plain script. Both sides run on one core."""

import csv
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

from benchmarks import plain_mixture
from benchmarks import plain_toy as plain
from benchmarks.harness import Row
from benchmarks.workflow import run_experiment, timed

HELPER = {
    "network": {"activation": "selu", "octaves": 0},
    "train": {"steps": plain.HELPER_STEPS, "batch": plain.BATCH, "ot_batch": None, "lr": plain.LR, "decay": "constant"},
}
SAME_GRID = {
    "like": "toy",
    "datasets": ["eight_gaussians"],
    "guidance": ["none", "gradient", "cov_a", "cov_g", "mc", "sim_mc", "learned", "ceg", "contrastive", "resample"],
    "seeds": list(plain.SEEDS),
    "grids": None,
    "network": {"width": plain.WIDTH, "activation": "selu", "frequencies": 0, "octaves": 0},
    "train": {"steps": plain.TRAINING_STEPS, "batch": plain.BATCH, "lr": plain.LR, "decay": "constant", "warmup": 0},
    "helpers": {"correction": HELPER, "log_partition": HELPER},
    "methods": {"mc": {"points": plain.POINTS}, "contrastive": {"points": plain.POINTS}},
    "sample": {"count": plain.COUNT, "steps": plain.STEPS},
    "tuning": {"trials": 0},
    "figures": None,
}
TUNED_MIXTURE = {
    "like": "gmm40",
    "datasets": ["gmm40_spatial"],
    "couplings": list(plain_mixture.COUPLINGS),
    "guidance": ["none", "cfg"],
    "projections": ["none"],
    **dict.fromkeys(["grids", "figures", "tables", "claims"]),
}
# The script trains for as long as our preset does, and then for twice as long, until its W2 is within this of ours.
LADDER, NEARLY = (1200, 2400, 4800, 9600), 1.05


def rows() -> Iterator[Row]:
    os.environ["OMP_NUM_THREADS"] = "1"
    yield _mixture()
    yield _toy()


def _toy() -> Row:
    ours, found = _study(SAME_GRID)
    theirs, printed = timed(["benchmarks.plain_toy"])
    # The two draw different numbers, so rows agree only up to sampling noise, which is about 0.02.
    gap = median(abs(found[name] - value) for name, value in json.loads(printed).items() if name in found)
    if gap > 0.04:
        raise RuntimeError(f"The two grids' W2 differ by {gap} in the median.")
    return Row("the `toy` grid: 100 rows, 3 seeds, wall clock", "a plain script", ours, theirs, 7)


def _mixture() -> Row:
    ours, found = _study(TUNED_MIXTURE)
    tuned = [f"{coupling} cfg none" for coupling in plain_mixture.COUPLINGS]
    goal = fmean(found[name] for name in tuned)
    for steps in LADDER:
        theirs, printed = timed(["benchmarks.plain_mixture", str(steps)])
        reached = fmean(json.loads(printed)[name] for name in tuned)
        print(f"{steps} steps: W2 {reached:.3f} in {theirs:.0f} s, against our {goal:.3f}", file=sys.stderr)
        if reached <= NEARLY * goal:
            break
    peer = f"a script on torchcfm and POT, at W2 {reached:.3f} after {steps:,} steps"
    return Row(f"tuned `gmm40`: 3 couplings, 3 seeds, to W2 {goal:.3f}, wall clock", peer, ours, theirs, 8)


def _study(experiment: dict) -> tuple[float, dict[str, float]]:
    """Its seconds, and each row's mean W2."""
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        seconds = run_experiment(Path(folder), experiment)
        with (Path(folder) / "results/quick/metrics.csv").open() as file:
            for row in (row for row in csv.DictReader(file) if row["metric"] == "w2"):
                name = " ".join(row[name] for name in ("coupling", "guidance", "projection"))
                found[name].append(float(row["value"]))
    return seconds, {name: fmean(values) for name, values in found.items()}
