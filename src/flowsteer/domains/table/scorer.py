"""Scores generated rows, and pictures them in the held-out rows' first two principal components."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flowsteer.domains.shared.case import Baselines, Outputs, Scorer, Scores
from flowsteer.domains.shared.flow_scores import Paths, path_scores
from flowsteer.domains.table.comparison import Comparison, comparison
from flowsteer.metrics.conditional import members

SHOWN = 1000
BASELINE_DRAWS = 5


@dataclass(frozen=True)
class TableScorer(Scorer):
    data: Path
    paths: Callable[[], Paths] | None = None

    def criterion(self, outputs: Outputs) -> float:
        """Not W2, which rewards the shrunken samples that strong guidance gives."""
        return self._against.mmd(self._against.codes(outputs["samples"]))

    def score(self, outputs: Outputs) -> Scores:
        against = self._against
        along_paths = path_scores(self.paths, outputs, against.conditions.encode(against.given))
        return self._scores(against.codes(outputs["samples"])) | along_paths

    def baselines(self) -> Baselines:
        against = self._against
        for draw in range(BASELINE_DRAWS):
            yield "reference", self._scores(against.training_rows(draw), True) | self._pictured(against.real)
            yield "gaussian", self._scores(against.gaussian_rows(draw))
            yield "shuffled", self._scores(against.shuffled_rows(draw), True)

    @property
    def _against(self) -> Comparison:
        return comparison(self.data, self.case.split, self.case.count)

    def _scores(self, codes: Tensor, trained_on: bool = False) -> Scores:
        against = self._against
        points = against.coordinates.features(codes)

        def compared() -> list[tuple[Tensor, Tensor]]:
            return [(points[rows], against.real[rows]) for rows in members(against.groups) if len(rows) > 1]

        return against.scores(codes, trained_on=trained_on) | Scores({}, compared=compared) | self._pictured(points)

    def _pictured(self, points: Tensor) -> Scores:
        labels, names = self._colours
        return Scores({}, {"shown": points[:SHOWN] @ self._axes, "shown_labels": labels[:SHOWN]}, {"labels": names})

    @cached_property
    def _axes(self) -> Tensor:
        real = self._against.real.double()
        axes = torch.linalg.eigh(torch.atleast_2d(real.T.cov()))[1].flip(1)[:, [0, min(1, real.shape[1] - 1)]]
        # An eigenvector's sign may differ between the machines that score two rows.
        return (axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()).float()

    @cached_property
    def _colours(self) -> tuple[np.ndarray, list[str]]:
        """By the first condition column: its classes, or its thirds."""
        columns, given = self._against.conditions.columns, self._against.given.numpy()
        if not columns:
            return np.zeros(len(given), int), []
        column = columns[0]
        if column.levels:
            return given[:, 0], [f"{column.name}: {level}" for level in column.levels]
        edges = column.edges()
        thirds = (3 * (edges[:-1] + edges[1:]) / 2).astype(int)
        return thirds[given[:, 0]], [f"{column.name}: {third} third" for third in ("lowest", "middle", "highest")]
