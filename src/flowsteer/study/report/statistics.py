"""Intervals over seeds and test points. Methods share both, so differences are taken within a seed and a part."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.95
RESAMPLES = 2000
# As shares of the better value: a loss up to the first is "about as good", and one up to the second does not matter.
ALIKE, NEGLIGIBLE = 0.05, 0.01
POWER, MOST_SEEDS = 0.8, 100


@dataclass(frozen=True)
class Run:
    """One seed's value, with its errors over parts of the test points (see flowsteer.metrics.resampling)."""

    value: float
    errors: Sequence[float] = ()

    def plus(self, other: "Run", times: float = 1) -> "Run":
        errors = [own + times * others for own, others in zip_longest(self.errors, other.errors, fillvalue=0.0)]
        return Run(self.value + times * other.value, errors)


Runs = Mapping[int, Run]


@dataclass(frozen=True)
class Estimate:
    """A mean over `count` seeds, with their standard deviation.

    `shared` is the standard error that more seeds would not shrink, as judged from that many `parts` of the points.
    """

    mean: float
    deviation: float
    count: int
    shared: float = 0.0
    parts: int = 0

    def half_width(self, level: float = LEVEL) -> float:
        """One seed gives no interval, or one that is about its own trained model alone."""
        return self.reach((1 + level) / 2) if self.count > 1 or self.parts else math.inf

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        return self.mean - self.half_width(level), self.mean + self.half_width(level)

    def reach(self, *quantiles: float) -> float:
        """Each source of error keeps its own t (Banerjee, 1961), since pooled degrees of freedom cover too seldom."""
        sources = (self.deviation / math.sqrt(self.count), self.count), (self.shared, self.parts)
        return math.hypot(*(error * sum(stdtrit(count - 1, quantiles)) for error, count in sources if count > 1))


def estimate(runs: Iterable[Run]) -> Estimate:
    """The test points add what the errors of different seeds have in common (Obuchowski and Rockette, 1995)."""
    runs = list(runs)
    count, parts = len(runs), list(zip_longest(*(run.errors for run in runs), fillvalue=0.0))
    mean = math.fsum(run.value for run in runs) / count
    deviation = math.sqrt(math.fsum((run.value - mean) ** 2 for run in runs) / max(1, count - 1))
    own = sum(error**2 for part in parts for error in part)
    common = (sum(sum(part) ** 2 for part in parts) - own) / (count * (count - 1)) if count > 1 else own
    return Estimate(mean, deviation, count, math.sqrt(max(0, common)), len(parts))


def differences(treatment: Runs, control: Runs) -> Runs:
    """Treatment less control, within each seed that both have."""
    return {seed: run.plus(control[seed], -1) for seed, run in treatment.items() if seed in control}


def paired(treatment: Runs, control: Runs) -> Estimate | None:
    return estimate(gaps.values()) if (gaps := differences(treatment, control)) else None


def relative(gaps: Runs, control: Runs) -> Runs:
    """The gaps as shares of the control's mean. By the delta method, their spread includes that mean's own."""
    if not gaps or not (base := math.fsum(control[seed].value for seed in gaps) / len(gaps)):
        return {}
    share = math.fsum(gap.value for gap in gaps.values()) / len(gaps) / abs(base)
    return {seed: Run(share).plus(gap, 1 / abs(base)).plus(control[seed], -share / base) for seed, gap in gaps.items()}


def average(runs: Sequence[Run]) -> Run:
    total = Run(0)
    for run in runs:
        total = total.plus(run, 1 / len(runs))
    return total


def is_negligible(gap: Estimate, size: float) -> bool:
    """Whether all of its interval is too small to matter beside a value of this size."""
    return abs(gap.mean) + gap.half_width() <= NEGLIGIBLE * abs(size)


def seeds_to_settle(gap: Estimate, edge: float = 0, level: float = LEVEL) -> int | None:
    """With how many seeds an interval would probably leave out the `edge`, if all else is as it seems."""

    def is_enough(seeds: int) -> bool:
        return replace(gap, count=seeds).reach((1 + level) / 2, POWER) < abs(gap.mean - edge)

    return next(filter(is_enough, range(gap.count + 1, MOST_SEEDS + 1)), None) if gap.count > 1 else None


def remedy(gap: Estimate, edge: float = 0, level: float = LEVEL) -> str:
    """What would tell it from the `edge`."""
    if gap.count < 2:
        return "It takes more seeds to settle that."
    if seeds := seeds_to_settle(gap, edge, level):
        return f"About {seeds} seeds would settle that."
    if seeds_to_settle(replace(gap, shared=0), edge, level):
        return "Only a larger test set would settle that."
    return "More seeds are unlikely to settle that."


def standings(candidates: Sequence[Runs], direction: int) -> tuple[list[int], list[int]]:
    """The best mean and those after it that are as good, in order; and the others that may be, too noisy to say.

    As good is a candidate that cannot be told from the best, and cannot be much worse either. None is that while
    a better one is not.
    """
    means = [estimate(each.values()).mean for each in candidates]
    order = sorted(range(len(candidates)), key=lambda at: -direction * means[at])
    as_good, unsure = order[:1], list[int]()
    for place, at in enumerate(order[1:], 1):
        gap, size = paired(candidates[at], candidates[order[0]]) or Estimate(0, 0, 1), abs(means[order[0]])
        if abs(gap.mean) <= gap.half_width() or is_negligible(gap, size):
            is_close = abs(gap.mean) + gap.half_width() <= 2 * ALIKE * size
            (as_good if is_close and len(as_good) == place else unsure).append(at)
    return as_good, unsure


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half along the last axis."""
    cut = values.shape[-1] // 4
    return np.sort(values, -1)[..., cut : values.shape[-1] - cut].mean(-1)


def stratified_bootstrap(
    tasks: Sequence[Sequence[float]], statistic: Callable[[np.ndarray], np.ndarray] = interquartile_mean
) -> tuple[float, float, float]:
    """A statistic over all runs of all tasks, and its interval from resampling the seeds within each task."""
    chance = np.random.default_rng(0)
    resampled = np.concatenate([chance.choice(runs, (RESAMPLES, len(runs))) for runs in tasks], 1)
    low, high = np.quantile(statistic(resampled), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(statistic(np.concatenate(tasks))), float(low), float(high)
