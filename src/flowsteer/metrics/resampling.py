"""How far a score would move on other test points, judged from its values on parts of those at hand.

The result is a score's `errors`: one number a part, whose squares add up to its variance. All rows of a problem use
the same parts, so the errors of a difference are the differences of the errors. Source: Wolter (2007), chapters 2 and
4, on random groups and the jackknife.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

# A prime, so that points which take their classes in turn still give every part each class.
PARTS = 7
FEWEST_IN_A_FOLD = 64
Errors = dict[str, list[float]]


def errors_of(scores: Callable[[Tensor], Mapping[str, float]], count: int) -> Errors:
    """`scores` is given the numbers of some of `count` points.

    Many points are scored a fold at a time, which costs no more than scoring all. Few are scored without each fold.
    """
    folds = torch.arange(count) % PARTS
    masks = [folds == fold for fold in range(min(PARTS, count))]
    parts = [(mask if count >= PARTS * FEWEST_IN_A_FOLD else ~mask).nonzero()[:, 0] for mask in masks]
    return errors_from([scores(part) for part in parts], [len(part) / count for part in parts]) if count > 2 else {}


def errors_from(scores: Sequence[Mapping[str, float]], shares: Sequence[float]) -> Errors:
    """From the scores of parts that hold these shares of the points."""
    errors = {}
    for name in scores[0]:
        values = [each.get(name, math.nan) for each in scores]
        if math.isfinite(mean := sum(values) / len(values)):
            scaled = zip(values, (math.sqrt(share / (1 - share) / len(values)) for share in shares), strict=True)
            errors[name] = [(value - mean) * scale for value, scale in scaled] + [0.0] * (PARTS - len(values))
    return errors


def errors_of_mean(each: Sequence[Errors]) -> Errors:
    """Of the mean of scores that come from separate points, such as those of classes."""
    names = dict.fromkeys(name for errors in each for name in errors)
    stacked = {name: torch.tensor([errors[name] for errors in each if name in errors]) for name in names}
    return {name: (errors.sum(0) / len(each)).tolist() for name, errors in stacked.items()}
