"""From counts to generated cells: the `quick` autoencoder and flow against scVI, which trains until it is as good.

FLOWSTEER_BENCH_CELLS names a file of counts whose types are in `cell_type`. Without it, scanpy's 700 cells are used.
Neither side is charged for imports, for reading and splitting the file, or for being judged. If scVI is given up
while it still improves, the ratio is only a lower bound.
"""

import math
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scvi  # noqa: F401 (imported before its clock starts)
import torch
from lightning.pytorch import Callback

from benchmarks.harness import Row, best_of
from flowsteer.domains.cells import autoencoding, scvi_baseline
from flowsteer.domains.cells.comparison import Comparison, chunks, comparison
from flowsteer.domains.cells.latents import counts_of, restore, training_set
from flowsteer.domains.cells.prepare import prepare
from flowsteer.domains.cells.recipe import CHECKS
from flowsteer.domains.cells.scorer import CellScorer
from flowsteer.domains.shared.case import Case, Scores, network_in
from flowsteer.domains.shared.jobs import flow
from flowsteer.domains.shared.pairing import Pairing
from flowsteer.pieces.catalogue import find
from flowsteer.sampling import sample
from flowsteer.settings import Optimiser, Training
from flowsteer.study.config.presets import presets

PRESET = presets()["cells"]
MEASURES = ("forest_auc", "mmd")
SHOWN = ("mmd", "accuracy", *(each.name for each in CHECKS))
# scVI is judged each time that its epochs have grown by this factor, and given up at this multiple of our time.
GROWTH, PATIENCE = 1.3, 15


@dataclass(frozen=True)
class Attempt:
    name: str
    seconds: float
    scores: Scores

    def shortfall(self, ours: "Attempt") -> float:
        """On its worse measure, in standard errors of our score."""
        errors = ours.scores.all_errors()
        gaps = {name: self.scores.metrics[name] - ours.scores.metrics[name] for name in MEASURES}
        return max(gap / math.hypot(*errors[name]) for name, gap in gaps.items())


def attempt(name: str, scorer: CellScorer, trained: float, cells: Iterable[np.ndarray]) -> Attempt:
    generating, parts = best_of(lambda: list(cells), 1)
    made = Attempt(name, trained + generating, scorer.of_cells(parts))
    shown = ", ".join(f"{each} {made.scores.metrics[each]:.3g}" for each in SHOWN)
    print(f"{name}: {made.seconds:.1f} s, {shown}", file=sys.stderr, flush=True)
    return made


def train_ours(folder: Path, data: Path) -> None:
    def network(given: dict[str, Any]) -> dict[str, Any]:
        return given | {"kind": find("network", given["kind"]).code}

    helper, pairing = PRESET["helpers"]["autoencoder"], Pairing(find("coupling", "independent").code, {}, False)
    autoencoding.fit(folder / "autoencoder", data, network(helper["network"]), Optimiser(**helper["train"]), 0)
    latents = partial(training_set, data, folder / "autoencoder")
    flow.fit(folder / "flow", latents, pairing, network(PRESET["network"]), Training(**PRESET["train"]), 0)


@torch.no_grad()
def our_cells(folder: Path, scorer: CellScorer) -> Iterator[np.ndarray]:
    field, chance = network_in(folder / "flow"), np.random.default_rng(0)
    for labels, totals in scorer.wanted():
        noise = torch.from_numpy(chance.standard_normal((len(labels), *field.about["architecture"]["shape"]), "f"))
        latents = sample(partial(field, condition=torch.from_numpy(labels)), noise, steps=PRESET["sample"]["steps"])
        yield counts_of(restore(latents, field), totals, network_in(folder / "autoencoder"), chance)


@torch.no_grad()
def their_cells(module: Any, scorer: CellScorer, against: Comparison, source: str) -> Iterator[np.ndarray]:
    """The posterior is that of training cells of the same types. Such cells are not new, but are scVI's best."""
    chance, like = np.random.default_rng(0), against.spaces[0].rows("train")[against.training_rows(0)]
    for (labels, totals), rows in zip(scorer.wanted(), chunks(like), strict=True):
        latents = None
        if source == "posterior":
            counts = torch.from_numpy(against.cells.dense("train", rows))
            latents = module.inference(counts, torch.from_numpy(labels)[:, None])["z"]
        yield scvi_baseline.scvi_counts(module, labels, totals, chance, latents)


class Race(Callback):
    """Stops scVI once it is within a standard error of us on both measures. Its clock stands while it is judged."""

    def __init__(self, scorer: CellScorer, against: Comparison, ours: Attempt) -> None:
        self.scorer, self.against, self.ours, self.attempts = scorer, against, ours, list[Attempt]()
        self.started, self.due, self.epochs = time.process_time(), 5.0, 0

    def on_train_epoch_end(self, trainer: Any, plan: Any) -> None:
        self.epochs = epochs = trainer.current_epoch + 1
        trained = time.process_time() - self.started
        last = trained > PATIENCE * self.ours.seconds or epochs == trainer.max_epochs
        if epochs < self.due and not last:
            return
        plan.module.eval()
        for source in ("prior", "posterior"):
            cells = their_cells(plan.module, self.scorer, self.against, source)
            self.attempts.append(attempt(f"scVI, {epochs} epochs, from its {source}", self.scorer, trained, cells))
        plan.module.train()
        trainer.should_stop = last or self.best().shortfall(self.ours) <= 1
        self.started, self.due = time.process_time() - trained, epochs * GROWTH

    def best(self) -> Attempt:
        return min(self.attempts, key=lambda each: each.shortfall(self.ours))


def rows() -> Iterator[Row]:
    os.environ["FLOWSTEER_DEVICE"] = "cpu"
    path = os.environ.get("FLOWSTEER_BENCH_CELLS")
    source: dict[str, Any] = {"path": path, "label": "cell_type"} if path else {"builtin": "pbmc68k_reduced"}
    with tempfile.TemporaryDirectory() as name, redirect_stdout(sys.stderr):
        folder, case = Path(name), Case(0, "test", PRESET["sample"]["count"])
        prepare(data := folder / "data", **source)
        scorer = CellScorer(case, data, checks=[each.name for each in CHECKS])
        against = comparison(data, case.split, case.count)
        ours = attempt("ours", scorer, best_of(partial(train_ours, folder, data), 1)[0], our_cells(folder, scorer))
        race = Race(scorer, against, ours)
        scvi_baseline.trained(against.cells, None, callbacks=[race])
        theirs, size = (
            race.best(),
            f"{len(against.cells.labels('train')):,} cells of {len(against.cells.genes):,} genes",
        )
    peer = theirs.name + ("" if theirs.shortfall(ours) <= 1 else f" (its best of {race.epochs}, and worse than ours)")
    yield Row(f"counts: training on {size}, and generating", peer, ours.seconds, theirs.seconds, 3)
