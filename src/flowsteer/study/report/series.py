"""Scored rows, grouped over their seeds."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from flowsteer.pieces.catalogue import control
from flowsteer.storage.files import read_json
from flowsteer.study.report.statistics import Estimate, Run, Runs, estimate
from flowsteer.study.rows import NAMES, SCORES, BaselineScores, ScoredRow, matches


@dataclass(frozen=True)
class Series:
    """One row over its seeds."""

    records: list[ScoredRow]

    @property
    def first(self) -> ScoredRow:
        return self.records[0]

    @property
    def keys(self) -> dict[str, Any]:
        return self.first.keys

    @property
    def problem(self) -> dict[str, Any]:
        return {name: self.keys[name] for name in ("dataset", *self.first.context)}

    def values(self, metric: str) -> dict[int, float]:
        return {each.seed: each.metrics[metric] for each in self.records if metric in each.metrics}

    def runs(self, metric: str) -> Runs:
        measured = (each for each in self.records if metric in each.metrics)
        return {each.seed: Run(each.metrics[metric], each.errors.get(metric, ())) for each in measured}

    def estimate(self, metric: str) -> Estimate:
        return estimate(self.runs(metric).values())

    def count(self, status: str) -> int:
        return sum(each.status == status for each in self.records)

    def faults(self, metric: str) -> int:
        return sum(each.status != "ok" or metric in each.undefined for each in self.records)

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(self.keys[kind] for kind in NAMES[1:])

    @property
    def is_plain(self) -> bool:
        """It has no guidance and no projection."""
        return all(self.keys[kind] == control(kind).name for kind in NAMES[2:])

    @property
    def passes(self) -> float:
        """Through a network, forward and backward, for one sample."""
        return sum(fmean(self.values(name).values() or [0]) for name in ("network_calls", "backward_calls"))

    def poses(self, other: "Series") -> bool:
        """Whether this baseline belongs to the other row's problem."""
        return all(other.keys.get(name) == value for name, value in self.problem.items())


def read_scored(scores: Sequence[Path], baselines: Sequence[BaselineScores]) -> list[ScoredRow]:
    rows = [ScoredRow(**row) for folder in scores for row in read_json(folder / SCORES)["rows"]]
    for each in baselines:
        for row in read_json(each.folder / SCORES)["rows"]:
            keys = each.label.keys | {"guidance": row.pop("name")}
            rows.append(ScoredRow(**(vars(each.label) | row | {"keys": keys}), status="ok"))
    return rows


def group(records: Iterable[ScoredRow]) -> list[Series]:
    grouped: dict[str, list[ScoredRow]] = {}
    for record in records:
        grouped.setdefault(json.dumps(record.keys, sort_keys=True), []).append(record)
    return [Series(members) for members in grouped.values()]


def select(
    series: Sequence[Series], grids: Sequence[str], where: Mapping[str, Sequence[Any]]
) -> tuple[list[Series], list[Series]]:
    """The chosen rows, and the baselines of their problems."""
    inside = [each for each in series if not grids or set(grids) & set(each.first.grids)]
    rows = [each for each in inside if not each.first.baseline and matches(each.keys, where)]
    return rows, [each for each in inside if each.first.baseline and any(map(each.poses, rows))]


def show(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe(keys: Mapping[str, Any], names: Iterable[str]) -> str:
    """For example "cov_a, es, delta = 1"."""
    words = {(kind, control(kind).name): control(kind).facts.control for kind in NAMES[2:]}
    return ", ".join(
        words.get((name, keys[name]), keys[name]) if name in NAMES else f"{name} = {show(keys[name])}"
        for name in names
        if name in keys
    )


def in_order(series: Sequence[Series], names: Sequence[str]) -> list[Series]:
    """Sorted by these keys: first the rows without one, then numbers rising, then words as they first come."""
    words = {name: list(dict.fromkeys(each.keys.get(name) for each in series)) for name in names}

    def place(name: str, value: Any) -> tuple[int, float]:
        if value is None or isinstance(value, int | float):
            return (value is not None, value or 0)
        return (2, words[name].index(value))

    return sorted(series, key=lambda each: [place(name, each.keys.get(name)) for name in names])


def varying(series: Sequence[Series]) -> list[str]:
    """The keys that tell these rows apart."""
    names = dict.fromkeys(name for each in series for name in each.keys)
    return [name for name in names if len({show(each.keys[name]) for each in series if name in each.keys}) > 1]
