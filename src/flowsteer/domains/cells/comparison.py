"""Compares cells with held-out cells, type by type, in CFGen's space of 30 principal components."""

from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from flowsteer.domains.cells.sampler import cells_in, held_out_rows
from flowsteer.domains.cells.space import Space
from flowsteer.domains.shared.case import Distance, Scores
from flowsteer.errors import InputError
from flowsteer.metrics.mmd import cfgen_mmd, mmd, spread
from flowsteer.metrics.neighbours import copied_share, nearest
from flowsteer.metrics.wasserstein import wasserstein2

SHOWN = 2000
NEIGHBOURS = 15
ROWS_AT_ONCE = 512


class Comparison:
    """Cell i of whatever is compared has the type of held-out cell `rows[i]`.

    A cell has two sets of coordinates, side by side. CFGen's components are fitted to the very cells that are compared
    with, so even real cells differ from those there. The unbiased MMD and the spread therefore use the components of
    the validation cells, to which test cells are as new as any others.
    """

    def __init__(self, data: Path, split: str, count: int) -> None:
        self.cells, self.spaces = cells_in(data), (Space(data, split), Space(data, "validation"))
        self.rows = held_out_rows(data, split, count)
        self.labels = torch.from_numpy(self.cells.labels(split)[self.rows]).long()
        self.real = torch.cat([self.project(self.cells.dense(split, rows)) for rows in chunks(self.rows)])
        self.train = torch.from_numpy(np.concatenate([space.real("train") for space in self.spaces], 1))
        self.train_labels = torch.from_numpy(self.spaces[0].labels("train")).long()
        components = self.spaces[0].real("train").shape[1]
        self.cfgen, self.neutral = slice(components), slice(components, None)
        self.types = [label for label, cells in enumerate(self.labels.bincount().tolist()) if cells > 1]
        if not self.types:
            raise InputError(f"No cell type has two {split} cells to compare with. Raise sample.count.")

    def project(self, counts: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate([space.project(counts) for space in self.spaces], 1))

    def by_type(self, distance: Distance, points: Tensor, columns: slice) -> float:
        return fmean(distance(*pair) for pair in self.pairs(points, columns))

    def pairs(self, points: Tensor, columns: slice) -> list[tuple[Tensor, Tensor]]:
        masks = (self.labels == label for label in self.types)
        return [(points[mask, columns], self.real[mask, columns]) for mask in masks]

    def w2(self, points: Tensor) -> float:
        return self.by_type(wasserstein2, points, self.cfgen)

    def scores(self, points: Tensor, *, real: bool = False) -> Scores:
        """`real` says that the points are training cells, whose nearest neighbours are themselves."""
        distances, neighbours = (each[:, real:] for each in self._neighbours(points))
        votes = torch.zeros(len(points), len(self.cells.classes)).scatter_add_(
            1, self.train_labels[neighbours], torch.ones(neighbours.shape)
        )
        # Votes are damped by the type's size, or the judge would never name a rare one.
        right = (votes / self.train_labels.bincount(minlength=votes.shape[1]).clamp_min(1).sqrt()).argmax(
            1
        ) == self.labels
        cfgens = Scores.of_pairs({"w2": wasserstein2, "cfgen_mmd": cfgen_mmd}, self.pairs(points, self.cfgen))
        unbiased = Scores.of_pairs({"mmd": mmd, "spread": spread}, self.pairs(points, self.neutral))
        accuracy = Scores.mean_of([Scores.of_means(accuracy=right[self.labels == label]) for label in self.types])
        metrics = {
            "memorised": copied_share(distances),
            "nearest_ratio": float(distances[:, 0].median()) / self._usual_distance,
        }
        arrays = {"shown": points[:SHOWN, :2], "shown_labels": self.labels[:SHOWN]}
        rest = Scores(metrics, arrays, compared=lambda: self.pairs(points, self.neutral))
        return cfgens | unbiased | accuracy | rest

    def _neighbours(self, points: Tensor) -> tuple[Tensor, Tensor]:
        return nearest(points[:, self.cfgen], [self.train[:, self.cfgen]], NEIGHBOURS + 1)

    @cached_property
    def _usual_distance(self) -> float:
        """From a training cell to the nearest other one, for the same mix of types."""
        return max(float(self._neighbours(self.train[self.training_rows(0)])[0][:, 1].median()), 1e-12)

    def training_rows(self, seed: int) -> Tensor:
        """Training cells of the held-out cells' types, without repeats where there are enough."""
        chance, rows = np.random.default_rng(seed), torch.empty_like(self.labels)
        for label in self.labels.unique():
            pool, wanted = (self.train_labels == label).nonzero()[:, 0].numpy(), self.labels == label
            rows[wanted] = torch.from_numpy(
                chance.choice(pool, int(wanted.sum()), replace=int(wanted.sum()) > len(pool))
            )
        return rows


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))


@lru_cache(maxsize=2)
def comparison(data: Path, split: str, count: int) -> Comparison:
    return Comparison(data, split, count)
