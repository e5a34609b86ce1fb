"""Verdicts on claims, by a rule that is fixed in advance.

A claim says that an effect lies in a region. It is supported if the effect's interval lies inside the region, and
contradicted if it lies outside. The intervals are widened for the number of claims, as Benjamini and Yekutieli (2005)
do: the level is 1 - 0.05 k / m, with m the claims that ran, and k the most of them that it decides.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from flowsteer.study.config.schema import Claim
from flowsteer.study.report.series import Series, select
from flowsteer.study.report.statistics import (
    Estimate,
    Runs,
    average,
    differences,
    estimate,
    is_negligible,
    relative,
    remedy,
)
from flowsteer.study.rows import NAMES, on_side

ALPHA = 0.05


@dataclass(frozen=True)
class Effect:
    """
    Args:
        faults: how many runs should have been part of it, and gave no value.
        size: the control's own, in the effect's units.
    """

    estimate: Estimate
    faults: int
    metric: str
    size: float


@dataclass(frozen=True)
class Judged:
    claim: Claim
    experiment: str
    effect: Effect | None
    metric_title: str = ""

    @property
    def edges(self) -> tuple[float, float]:
        above, below = self.claim.above, self.claim.below
        return -math.inf if above is None else above, math.inf if below is None else below

    def verdict(self, level: float) -> str:
        if self.effect is None:
            return "not run"
        # Leaving out the runs without a value would flatter their side.
        if self.effect.faults:
            return "inconclusive"
        (low, high), (above, below) = self.effect.estimate.interval(level), self.edges
        if above < low and high < below:
            return "supported"
        return "contradicted" if high <= above or low >= below else "inconclusive"

    def remark(self, level: float) -> str:
        """What a reader needs to know beside the verdict."""
        if self.effect is None:
            return ""
        found, is_open = self.effect.estimate, self.verdict(level) == "inconclusive"
        if self.effect.faults:
            return f"Runs without a value: {self.effect.faults}."
        if found.count == 1 and not is_open:
            return "It is about one trained model a side."
        if 0 in self.edges and is_negligible(found, self.effect.size):
            return "The effect is too small to matter."
        return remedy(found, min(self.edges, key=lambda edge: abs(edge - found.mean)), level) if is_open else ""


def measure(claim: Claim, series: Sequence[Series]) -> Effect | None:
    """For each seed, the mean paired difference over all rows that the claim is about."""
    rows = select(series, claim.grid, claim.where)[0]
    metric = next((name for name in claim.metric if any(each.values(name) for each in rows)), "")
    controls = [each for each in rows if claim.control is not None and on_side(each.keys, claim.control)]
    effects: list[Runs] = []
    faults, sizes = 0, list[float]()
    for treated in (each for each in rows if on_side(each.keys, claim.treatment)):
        if claim.control is None:
            faults += treated.faults(metric)
            effects.append(treated.runs(metric))
        for control in (each for each in controls if _comparable(treated, each, claim)):
            faults += treated.faults(metric) + control.faults(metric)
            gaps = differences(treated.runs(metric), base := control.runs(metric))
            effects.append(relative(gaps, base) if claim.relative else gaps)
            sizes += [1 if claim.relative else abs(run.value) for run in base.values()]
    seeds = sorted({seed for each in effects for seed in each})
    by_seed = [average([each[seed] for each in effects if seed in each]) for seed in seeds]
    return Effect(estimate(by_seed), faults, metric, fmean(sizes or [0])) if by_seed else None


def _comparable(treated: Series, control: Series, claim: Claim) -> bool:
    """The sides agree in every key that both have, apart from those that the claim contrasts."""
    shared = treated.keys.keys() & control.keys.keys() | {*NAMES, *treated.problem, *control.problem}
    compared = shared - {*claim.treatment, *(claim.control or ()), "tuned"}
    return treated is not control and all(treated.keys.get(name) == control.keys.get(name) for name in compared)


def adjusted_level(judged: Sequence[Judged]) -> float:
    """`judged` are the claims that ran."""
    for decided in range(len(judged), 1, -1):
        level = 1 - ALPHA * decided / len(judged)
        if sum(each.verdict(level) in ("supported", "contradicted") for each in judged) >= decided:
            return level
    return 1 - ALPHA / max(1, len(judged))
