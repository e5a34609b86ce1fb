"""Compares samples with real points that were drawn for the same conditions: sample i goes with real point i.

A condition is a `group`, which points must share to be compared, and standardised `numbers`, which should be near.
"""

import math

import numpy as np
import torch
from torch import Tensor

from flowsteer.metrics.mmd import ROWS_AT_ONCE, gaussian_kernels, kernel_widths
from flowsteer.metrics.wasserstein import wasserstein2

CONDITION_WIDTH = 0.5


def conditional_w2(samples: Tensor, real: Tensor, groups: Tensor, numbers: Tensor) -> float:
    """W2 with no transport between groups. One standard deviation in a number costs as much as the real radius."""
    tags = numbers * real.var(0).sum().sqrt()
    a, b = torch.cat([samples, tags], 1), torch.cat([real, tags], 1)
    return math.sqrt(sum(len(rows) * wasserstein2(a[rows], b[rows]) ** 2 for rows in members(groups)) / len(real))


def conditional_mmd(samples: Tensor, real: Tensor, groups: Tensor, numbers: Tensor) -> float:
    """The unbiased squared MMD under the kernel of `mmd`, with each pair weighted by how alike its conditions are.

    A sample is not compared with its own real point, whose condition is more alike than chance would have it.
    """
    widths, centre = kernel_widths(real), real.mean(0)
    total = weight = 0.0
    for rows in members(groups):
        x, y, tags = samples[rows] - centre, real[rows] - centre, numbers[rows]
        for part in torch.arange(len(rows)).split(ROWS_AT_ONCE):
            alike = gaussian_kernels(tags[part], tags, [CONDITION_WIDTH])
            alike[torch.arange(len(part)), part] = 0
            of_x, of_y, across = (gaussian_kernels(a[part], b, widths) for a, b in ((x, x), (y, y), (x, y)))
            total += float(of_x.add_(of_y).sub_(across, alpha=2).mul_(alike).sum())
            weight += float(alike.sum())
    return total / weight / len(widths) if weight else math.nan


def classifier_verdicts(samples: Tensor, real: Tensor, conditions: Tensor) -> Tensor:
    """How real each sample, and its real point, looks to boosted trees that have seen neither: (N, 2).

    Source: Lopez-Paz and Oquab (2017). Each half of the pairs is judged by trees that were fitted to the other.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    sides = [torch.cat([side, conditions], 1).numpy() for side in (samples, real)]
    halves = [np.concatenate([side[half::2] for side in sides]) for half in (0, 1)]
    leaf = min(20, 1 + len(real) // 10)  # or few points would allow no split, and always give 0.5
    trees = HistGradientBoostingClassifier(
        max_iter=50, learning_rate=0.2, min_samples_leaf=leaf, max_bins=64, early_stopping=False, random_state=0
    )
    verdicts = np.empty((len(real), 2))
    for half, seen in enumerate(reversed(halves)):
        trees.fit(seen, np.arange(len(seen)) >= len(seen) // 2)
        verdicts[half::2] = trees.decision_function(halves[half]).reshape(2, -1).T
    return torch.from_numpy(verdicts)


def area_under_curve(verdicts: Tensor) -> float:
    """How often a real point looks more real than a sample: 0.5 is chance, and 1 is always."""
    samples, real = verdicts[:, 0].sort().values, verdicts[:, 1].contiguous()
    below, not_above = (torch.searchsorted(samples, real, right=right).sum() for right in (False, True))
    return int(below + not_above) / (2 * len(real) ** 2)


def members(groups: Tensor) -> tuple[Tensor, ...]:
    """The rows of each group, in order."""
    return groups.argsort(stable=True).split(groups.unique(return_counts=True)[1].tolist())
