"""Scores generated cells by CFGen's protocol: decode with the held-out cells' totals, draw counts, project, compare."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from flowsteer.domains.cells.comparison import ROWS_AT_ONCE, SHOWN, Comparison, chunks, comparison
from flowsteer.domains.cells.latents import counts_of, restore
from flowsteer.domains.cells.prepared import as_sparse
from flowsteer.domains.cells.realism import MOST_CELLS, Realism
from flowsteer.domains.cells.scvi_baseline import open_scvi, scvi_counts
from flowsteer.domains.cells.space import TARGET_TOTAL
from flowsteer.domains.shared.case import REFERENCE_DRAWS, Baselines, Outputs, Scorer, Scores, network_in
from flowsteer.domains.shared.flow_scores import Paths, path_scores
from flowsteer.metrics.mmd import mmd
from flowsteer.randomness import generator, seed_of

MOST_MARKERS = 45
BASELINE_DRAWS = 5
COUNT_DRAWS = 3

CountModel = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class CellScorer(Scorer):
    """The baselines need no `model`, and an embedding no `autoencoder`. `checks` are those of `Realism` to make."""

    data: Path
    model: Path | None = None
    autoencoder: Path | None = None
    paths: Callable[[], Paths] | None = None
    tuned_by_w2: bool = False
    learned: bool = False
    checks: Sequence[str] = ()
    scvi: Path | None = None

    def criterion(self, outputs: Outputs) -> float:
        against = self._against
        points = torch.cat([against.project(counts) for counts in self._generated(outputs)])
        return against.w2(points) if self.tuned_by_w2 else against.by_type(mmd, points, against.neutral)

    def score(self, outputs: Outputs) -> Scores:
        return self.of_cells(self._generated(outputs)) | path_scores(self.paths, outputs, outputs["labels"])

    def of_cells(self, parts: Iterable[np.ndarray]) -> Scores:
        """Cell i has the type of held-out cell i."""
        points, seen = self._observe(parts, self.checks)
        return self._against.scores(points) | seen

    def wanted(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The types and totals of the cells to generate, some at a time."""
        cells, split = self._against.cells, self.case.split
        return ((cells.labels(split)[rows], cells.totals(split)[rows]) for rows in chunks(self._against.rows))

    def baselines(self) -> Baselines:
        """The floor; a Gaussian a type, fitted to the training cells; real cells under shuffled labels; and counts."""
        against = self._against
        names = {
            "labels": against.cells.classes,
            "columns": [against.cells.symbols[at] for at in _marker_columns(against)],
        }
        shown = self._observe(self._real(self.case.split, against.rows))[1] | Scores(
            {}, {"shown": against.real[:SHOWN, :2], "shown_labels": against.labels[:SHOWN]}, names
        )
        for draw in range(REFERENCE_DRAWS):
            rows = against.training_rows(draw)
            scores = against.scores(against.train[rows], real=True)
            if self.checks and draw < COUNT_DRAWS:
                scores |= self._observe(self._real("train", against.spaces[0].rows("train")[rows]), self.checks)[1]
            yield "reference", scores | shown
        for draw in range(BASELINE_DRAWS):
            yield "gaussian", against.scores(_gaussian(against, draw))
        for draw in range(BASELINE_DRAWS):
            order = torch.randperm(len(against.labels), generator=generator("shuffled", draw))
            yield "shuffled", against.scores(against.train[against.training_rows(draw)[order]], real=True)
        for name, counts in self._count_models():
            for draw in range(COUNT_DRAWS):
                chance = np.random.default_rng(seed_of(name, draw))
                yield name, self.of_cells(counts(labels, totals, chance) for labels, totals in self.wanted())

    def _count_models(self) -> Iterator[tuple[str, CountModel]]:
        if self._against.cells.has_counts:
            shares = _type_shares(self._against)
            yield "poisson", lambda labels, totals, chance: chance.poisson(shares[labels] * totals[:, None])
        if self.scvi:
            yield "scvi", partial(scvi_counts, open_scvi(self.scvi, self._against.cells))

    @property
    def _against(self) -> Comparison:
        return comparison(self.data, self.case.split, self.case.count)

    @cached_property
    def _realism(self) -> Realism:
        against, cells = self._against, self._against.cells
        real = sparse.vstack([as_sparse(part) for part in self._real(self.case.split, against.rows[:MOST_CELLS])])
        markers = [[cells.genes.index(gene) for gene in cells.markers[name]] for name in cells.classes]
        # Genes that were chosen on the test cells would vary more in those than in any other real cells.
        return Realism(real, against.labels[:MOST_CELLS].numpy(), against.spaces[1].genes, markers)

    def _real(self, split: str, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (self._against.cells.dense(split, some) for some in chunks(rows))

    def _generated(self, outputs: Outputs) -> Iterator[np.ndarray]:
        against, chance = self._against, np.random.default_rng(seed_of("counts", self.case.key))
        latents = restore(outputs["samples"], network_in(self.model))
        for part, rows in zip(latents.split(ROWS_AT_ONCE), chunks(against.rows), strict=True):
            if self.autoencoder:
                totals = against.cells.totals(self.case.split)[rows]
                yield counts_of(part, totals, network_in(self.autoencoder), chance, learned=self.learned)
            else:
                yield part.numpy()

    def _observe(self, parts: Iterable[np.ndarray], checks: Sequence[str] = ()) -> tuple[Tensor, Scores]:
        """The cells' components; and the checks, with each type's mean log expression of the marker genes."""
        against = self._against
        columns, points, markers, checked = _marker_columns(against), [], [], list[sparse.csr_matrix]()
        for counts in parts:
            points.append(against.project(counts))
            if columns:
                markers.append(
                    np.log1p(counts[:, columns] * TARGET_TOTAL / np.maximum(counts.sum(1, keepdims=True), 1))
                )
            if checks and len(checked) * ROWS_AT_ONCE < MOST_CELLS:
                checked.append(as_sparse(counts))
        seen = self._realism.scores(sparse.vstack(checked)[:MOST_CELLS], checks) if checks else Scores({})
        if columns:
            membership = np.eye(len(against.cells.classes))[against.labels.numpy()].T
            heatmap = membership @ np.concatenate(markers) / np.maximum(membership.sum(1, keepdims=True), 1)
            seen |= Scores({}, {"heatmap": heatmap})
        return torch.cat(points), seen


def _marker_columns(against: Comparison) -> list[int]:
    markers = against.cells.markers
    each = max(1, MOST_MARKERS // max(1, len(markers)))
    return [
        against.cells.genes.index(gene)
        for gene in dict.fromkeys(gene for genes in markers.values() for gene in genes[:each])
    ]


def _type_shares(against: Comparison) -> np.ndarray:
    """Each gene's share of all the counts of a type's training cells."""
    space, sums = against.spaces[0], np.zeros((len(against.cells.classes), len(against.cells.genes)))
    for label, own in enumerate(sums):
        for rows in chunks(space.rows("train")[space.labels("train") == label]):
            own += against.cells.dense("train", rows).sum(0)
    return sums / sums.sum(1, keepdims=True)


def _gaussian(against: Comparison, draw: int) -> Tensor:
    points, chance = torch.empty_like(against.real), np.random.default_rng(draw)
    for label in against.labels.unique():
        own, wanted = against.train[against.train_labels == label].double().numpy(), against.labels == label
        drawn = chance.multivariate_normal(
            own.mean(0), np.atleast_2d(np.cov(own.T)), int(wanted.sum()), method="eigh", check_valid="ignore"
        )
        points[wanted] = torch.from_numpy(drawn).float()
    return points
