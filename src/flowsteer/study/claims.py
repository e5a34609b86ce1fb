"""Verdicts on the papers' claims, by a rule that presets/claims.yaml declares in advance.

A claim says that an effect lies in a region. It is supported if the effect's interval lies inside the region, and
contradicted if it lies outside. The intervals are widened for the number of claims, as Benjamini and Yekutieli (2005)
do: the level is 1 - 0.05 k / m, with k the most claims of m that can be decided at that level.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from flowsteer.study.records import NAMES, Series, matches
from flowsteer.study.schema import as_list
from flowsteer.study.statistics import Estimate, estimate

ALPHA = 0.05


@dataclass(frozen=True)
class Claim:
    """
    Args:
        metric: of a list, the first that the tier measures.
        where: the rows that the claim is about.
        treatment, control: what tells the two sides apart. Without a control, the effect is the metric itself.
        relative: each difference is divided by its control's mean, so that tasks of any scale pool.
        above, below: the region that the effect is said to lie in.
    """

    claim: str
    paper: str
    experiment: str
    metric: str | list[str]
    grid: str | list[str] | None = None
    where: Mapping[str, Any] | None = None
    treatment: Mapping[str, Any] | None = None
    control: Mapping[str, Any] | None = None
    relative: bool = False
    above: float = -math.inf
    below: float = math.inf


def measure(claim: Claim, series: Sequence[Series]) -> dict[str, Any] | None:
    """The effect: for each seed, the mean paired difference over all rows that the claim is about."""
    grids = set(as_list(claim.grid)) if claim.grid else None
    where = {name: as_list(values) for name, values in (claim.where or {}).items()}
    rows = [
        each
        for each in series
        if not each.first.baseline and matches(each.keys, where) and (not grids or grids & set(each.first.grids))
    ]
    metric = next((name for name in as_list(claim.metric) if any(each.values(name) for each in rows)), "")
    by_seed: dict[int, list[float]] = {}
    faults = 0
    for treated in _side(rows, claim.treatment):
        values = treated.values(metric)
        if claim.control is None:
            faults += treated.faults
            for seed, value in values.items():
                by_seed.setdefault(seed, []).append(value)
            continue
        for control in (each for each in _side(rows, claim.control) if _comparable(treated, each, claim)):
            faults += treated.faults + control.faults
            base = control.values(metric)
            unit = abs(fmean(base.values())) if claim.relative and base else 1.0
            for seed in values.keys() & base.keys() if unit else ():
                by_seed.setdefault(seed, []).append((values[seed] - base[seed]) / unit)
    if not by_seed:
        return None
    return {
        "estimate": asdict(estimate([fmean(each) for each in by_seed.values()])),
        "faults": faults,
        "metric": metric,
    }


def _side(rows: Sequence[Series], wanted: Mapping[str, Any] | None) -> list[Series]:
    return [
        each for each in rows if all(each.keys.get(name) in as_list(values) for name, values in (wanted or {}).items())
    ]


def _comparable(treated: Series, control: Series, claim: Claim) -> bool:
    """The sides agree in every key that both have, apart from those that the claim contrasts."""
    contrasted = {*(claim.treatment or {}), *(claim.control or {}), "tuned"}
    shared = (
        treated.keys.keys() & control.keys.keys() | set(NAMES) | {*treated.problem, *control.problem}
    ) - contrasted
    return treated is not control and all(treated.keys.get(name) == control.keys.get(name) for name in shared)


def verdict(claim: Claim, effect: Mapping[str, Any] | None, level: float) -> str:
    if effect is None:
        return "not run"
    low, high = Estimate(**effect["estimate"]).interval(level)
    # Leaving diverged or missing runs out would flatter their side.
    if effect["faults"]:
        return "inconclusive"
    if claim.above < low and high < claim.below:
        return "supported"
    return "contradicted" if high <= claim.above or low >= claim.below else "inconclusive"


def adjusted_level(judged: Sequence[tuple[Claim, Mapping[str, Any] | None]]) -> float:
    """Claims that were not run count among the m, so that running fewer cannot make a verdict easier."""
    for decided in range(len(judged), 1, -1):
        level = 1 - ALPHA * decided / len(judged)
        if sum(verdict(claim, effect, level) in ("supported", "contradicted") for claim, effect in judged) >= decided:
            return level
    return 1 - ALPHA / max(1, len(judged))
