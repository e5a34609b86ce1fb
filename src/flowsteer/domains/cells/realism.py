"""What a biologist would check in generated counts, gene by gene, which 30 principal components cannot show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from flowsteer.domains.cells.space import TARGET_TOTAL
from flowsteer.domains.shared.case import Scores
from flowsteer.metrics.conditional import area_under_curve

MOST_CELLS = 2000
ABUNDANT_GENES = 50
CORRELATED_GENES = 100
TREES = 100


@dataclass(frozen=True)
class Expression:
    """The number of genes that each cell has counts of, and its log expression of each set of genes."""

    detected: np.ndarray
    variable: np.ndarray
    abundant: np.ndarray
    correlated: np.ndarray
    markers: np.ndarray


class Realism:
    """Cell i of whatever is checked has the type of real cell i. `markers` holds each type's genes."""

    def __init__(
        self, real: sparse.csr_matrix, labels: np.ndarray, variable: np.ndarray, markers: Sequence[Sequence[int]]
    ) -> None:
        self.labels, self.marked = labels, np.repeat(np.arange(len(markers)), list(map(len, markers)))
        by_abundance = np.argsort(-np.ravel(real.sum(0)), kind="stable")
        correlated = by_abundance[np.isin(by_abundance, variable)][:CORRELATED_GENES]
        self.genes = variable, by_abundance[:ABUNDANT_GENES], correlated, np.concatenate(markers)
        self.real = self._expression(real)

    def scores(self, counts: sparse.csr_matrix, names: Collection[str]) -> Scores:
        cells = self._expression(counts)
        votes = _votes(cells.variable, self.real.variable) if "forest_auc" in names else None
        return Scores.of_points(partial(self._checks, cells, votes, names), len(self.labels))

    def _expression(self, counts: sparse.csr_matrix) -> Expression:
        scale = (TARGET_TOTAL / np.maximum(np.asarray(counts.sum(1)), 1)).astype(np.float32)
        sets = [np.log1p(counts[:, genes].toarray().astype(np.float32) * scale) for genes in self.genes]
        return Expression(np.diff(counts.indptr), *sets)

    def _checks(
        self, cells: Expression, votes: Tensor | None, names: Collection[str], chosen: Tensor
    ) -> dict[str, float]:
        """Those that these cells leave undefined, as markers are by a single type, are left out."""
        rows, real = chosen.numpy(), self.real
        labels = self.labels[rows]
        with np.errstate(divide="ignore", invalid="ignore"):
            spreads = [np.linalg.norm(_within(each.abundant[rows], labels), axis=0) for each in (cells, real)]
            pairs = [_correlations(_within(each.correlated[rows], labels)) for each in (cells, real)]
            leads = [_lead(each.markers[rows], labels[:, None] == self.marked) for each in (cells, real)]
            found = {
                "forest_auc": np.nan if votes is None else area_under_curve(votes[rows]),
                "dispersion": np.median(spreads[0][spreads[1] > 0] / spreads[1][spreads[1] > 0]),
                "detected": cells.detected[rows].sum() / real.detected[rows].sum(),
                "correlations": np.corrcoef(np.stack(pairs))[0, 1],
                "marker_contrast": leads[0] / leads[1],
            }
        return {name: float(found[name]) for name in names if np.isfinite(found[name])}


def _votes(cells: np.ndarray, real: np.ndarray) -> Tensor:
    """Of the trees that never saw a cell, the share that take it for real. Each side has a column."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(TREES, oob_score=True, random_state=0)
    forest.fit(np.concatenate([cells, real]), np.repeat([0, 1], len(real)))
    return torch.from_numpy(forest.oob_decision_function_[:, 1].reshape(2, -1).T)


def _within(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Less each type's mean."""
    _, types, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, types, values)
    return values - (sums / sizes[:, None])[types]


def _correlations(centred: np.ndarray) -> np.ndarray:
    """Of every pair of columns. A constant one is correlated with none."""
    units = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return (units.T @ units)[np.triu_indices(centred.shape[1], 1)]


def _lead(markers: np.ndarray, own: np.ndarray) -> np.floating:
    """The sum over the markers of their mean in their own type, less that in the other cells."""
    return np.nansum((markers * own).sum(0) / own.sum(0) - (markers * ~own).sum(0) / (~own).sum(0))
