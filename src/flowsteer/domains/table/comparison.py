"""Compares generated rows with held-out rows under the same conditions, after both have become valid rows."""

from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from flowsteer.domains.shared.case import Scores
from flowsteer.domains.table.conditions import groups_of
from flowsteer.domains.table.prepared import table_in
from flowsteer.metrics.conditional import (
    area_under_curve,
    classifier_verdicts,
    conditional_mmd,
    conditional_w2,
    members,
)
from flowsteer.metrics.mmd import spread
from flowsteer.metrics.neighbours import copied_share, nearest
from flowsteer.randomness import generator

NEIGHBOURS = 15
TRAINING_ROWS_AT_ONCE = 16_384
MOST_TRAINING_ROWS = 100_000


class Comparison:
    """Row i of whatever is compared has the condition of held-out row i. Rows are given as their codes."""

    def __init__(self, data: Path, split: str, count: int) -> None:
        table = table_in(data)
        self.coordinates, self.conditions = table.schema.coordinates, table.schema.conditions
        self.held_out, self.given = table.codes(split, count)
        self.train, self.train_given = table.codes("train", MOST_TRAINING_ROWS)
        self.real, self.asked = (
            self.coordinates.features(self.held_out),
            self.conditions.coordinates.features(self.given),
        )
        groups = groups_of(self.conditions.columns, torch.cat([self.given, self.train_given]).numpy())
        self.groups, self.train_groups = torch.from_numpy(groups).split([len(self.given), len(self.train_given)])
        self.numbers = self._numbers(self.given)

    def codes(self, samples: Tensor) -> Tensor:
        return torch.from_numpy(self.coordinates.decode(samples)[0])

    def mmd(self, codes: Tensor) -> float:
        return conditional_mmd(self.coordinates.features(codes), self.real, self.groups, self.numbers)

    def scores(self, codes: Tensor, *, trained_on: bool = False) -> Scores:
        """`trained_on` says that the rows are training rows, whose nearest neighbours are themselves."""
        points = self.coordinates.features(codes)
        distances, neighbours = self._nearest(points, skip=int(trained_on))
        verdicts, judged = classifier_verdicts(points, self.real, self.asked), self._conditions_near(neighbours)

        def metrics(rows: Tensor) -> dict[str, float]:
            compared = points[rows], self.real[rows], self.groups[rows], self.numbers[rows]
            found = {
                "w2": conditional_w2(*compared),
                "mmd": conditional_mmd(*compared),
                "classifier_auc": area_under_curve(verdicts[rows]),
                "spread": spread(points[rows], self.real[rows]),
                "memorised": copied_share(distances[rows]),
                "nearest_ratio": float(distances[rows, 0].mean()) / self._usual_distance,
            }
            return found | ({"adherence": self._adherence(judged[rows], self.asked[rows])} if judged.shape[1] else {})

        return Scores.of_points(metrics, len(points))

    def training_rows(self, draw: int) -> Tensor:
        """The floor: training rows with the held-out rows' classes and with numbers near theirs."""
        order = torch.randperm(len(self.train), generator=generator("floor", draw))
        chosen = torch.empty(len(self.real), dtype=torch.long)
        for wanted in members(self.groups):
            pool = order[self.train_groups[order] == self.groups[wanted[0]]]
            if not len(pool):  # a combination of classes that training lacks
                agreeing = (self.train_given[order] == self.given[wanted[0]]).sum(1)
                pool = order[agreeing == agreeing.max()]
            pool = pool[: 4 * len(wanted) + 64].repeat(-(-len(wanted) // len(pool)))
            if self.numbers.shape[1]:
                pool = pool[_matched(self.numbers[wanted], self._numbers(self.train_given[pool]))]
            chosen[wanted] = pool[: len(wanted)]
        return self.train[chosen]

    def shuffled_rows(self, draw: int) -> Tensor:
        """Training rows that know nothing of the condition."""
        order = torch.randperm(len(self.train), generator=generator("shuffled", draw))
        return self.train[order[torch.arange(len(self.real)) % len(order)]]

    def gaussian_rows(self, draw: int) -> Tensor:
        """Draws from a Gaussian in the flow's coordinates, whose mean is linear in the condition's features."""
        slopes, root = self._gaussian
        noise = torch.randn(len(self.real), len(root), generator=generator("gaussian", draw), dtype=torch.float64)
        return self.codes(self._inputs(self.given) @ slopes + noise @ root.T)

    @cached_property
    def _gaussian(self) -> tuple[Tensor, Tensor]:
        points = self.coordinates.encode(self.train, generator("gaussian")).double()
        inputs = self._inputs(self.train_given)
        slopes = torch.linalg.lstsq(inputs, points, driver="gelsd").solution
        variances, axes = torch.linalg.eigh(torch.atleast_2d((points - inputs @ slopes).T.cov()))
        return slopes, axes * variances.clamp_min(0).sqrt()

    def _inputs(self, given: Tensor) -> Tensor:
        return torch.nn.functional.pad(self.conditions.coordinates.features(given), (0, 1), value=1.0).double()

    def _numbers(self, given: Tensor) -> Tensor:
        coordinates = self.conditions.coordinates
        own = zip(coordinates.columns, coordinates.slices, strict=True)
        return coordinates.features(given)[
            :, [at.start for column, at in own if not column.levels and column.ranked > 1]
        ]

    def _nearest(self, points: Tensor, skip: int = 0) -> tuple[Tensor, Tensor]:
        """The distances to the two nearest training rows, and the NEIGHBOURS nearest rows, after `skip` of them."""
        blocks = map(self.coordinates.features, self.train.split(TRAINING_ROWS_AT_ONCE))
        rows = nearest(points, blocks, NEIGHBOURS + skip)[1][:, skip:]
        # Measured again, as the search's inner products do not give exactly 0 for equal rows.
        exact = [(self.coordinates.features(self.train[each]) - points).norm(dim=1) for each in rows.T[:2]]
        return torch.stack(exact, 1).sort(1).values, rows

    @cached_property
    def _usual_distance(self) -> float:
        return float(self._nearest(self.real)[0][:, 0].mean()) or 1.0

    def _conditions_near(self, neighbours: Tensor) -> Tensor:
        """The mean condition of each point's nearest training rows."""
        features = self.conditions.coordinates.features(self.train_given[neighbours.flatten()])
        return features.unflatten(0, neighbours.shape).mean(1)

    def _adherence(self, judged: Tensor, asked: Tensor) -> float:
        """Their correlation, averaged over the condition's columns."""
        a, b = judged - judged.mean(0), asked - asked.mean(0)
        return fmean(
            float(torch.cosine_similarity(a[:, own].flatten(), b[:, own].flatten(), dim=0))
            for own in self.conditions.coordinates.slices
            if own.stop > own.start
        )


def _matched(wanted: Tensor, offered: Tensor) -> Tensor:
    """For each wanted point in turn, the nearest offered one that is still free."""
    free, chosen = np.zeros(len(offered), np.float32), []
    for part in wanted.split(512):
        for distances in torch.cdist(part, offered).numpy():
            chosen.append(int((distances + free).argmin()))
            free[chosen[-1]] = np.inf
    return torch.tensor(chosen)


@lru_cache(maxsize=2)
def comparison(data: Path, split: str, count: int) -> Comparison:
    return Comparison(data, split, count)
