"""What to use, by how much, and how sure: one answer for each problem of an experiment.

The rows are ranked on validation data, so the margins that are then measured on test data flatter no one.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from flowsteer.pieces.catalogue import control
from flowsteer.pieces.facts import Metric
from flowsteer.study.report.best import best_row, ranked
from flowsteer.study.report.ledger import About, FullTable
from flowsteer.study.report.names import title, under_heading
from flowsteer.study.report.series import Series, describe, show
from flowsteer.study.report.statistics import ALIKE, Estimate, is_negligible, paired, remedy, seeds_to_settle
from flowsteer.study.report.table_cells import number, rounded
from flowsteer.study.rows import NAMES

ANSWER_COLUMNS = (
    *("experiment", "dataset", "problem", "coupling", "guidance", "projection", "settings", "metric", "value"),
    *("runner_up", "margin", "low", "high", "decided", "seeds_needed"),
)
CHEAPER = 0.75
FAR_FROM_FLOOR = 3


@dataclass(frozen=True)
class Answer:
    """
    Args:
        main: the problem is one of the experiment's first grid.
        keys, settings: those of the row to use. `use` and `runner_up` name rows in words.
        warnings: those of the `reasons` that even a brief summary has to give.
        margin, low, high: by how much it is better than the runner-up, with the 95% interval.
        decided: it surely beats the runner-up and plain sampling, by enough to matter, and no row surely beats it.
        seeds_needed: how many seeds in all would probably settle an open margin.
    """

    dataset: str
    problem: str
    main: bool
    keys: Mapping[str, object]
    settings: Mapping[str, object]
    use: str
    metric: str
    value: float
    reasons: Sequence[str] = field(default_factory=list)
    warnings: Sequence[str] = field(default_factory=list)
    command: str = ""
    runner_up: str = ""
    margin: float | None = None
    low: float | None = None
    high: float | None = None
    decided: bool = False
    seeds_needed: int | None = None


def answers(about: About, series: Sequence[Series], grids: Mapping[str, FullTable]) -> list[Answer]:
    """Rows compete if they pose one problem, and were scored on as many samples by the same first metric."""
    contests: dict[tuple[str, int, str], list[Series]] = {}
    for name, grid in (pair for pair in grids.items() if pair[1].recommend):
        for row in (row for row in series if name in row.first.grids and row.first.validation):
            rows = contests.setdefault((repr(row.problem), row.first.count, grid.metrics[0]), [])
            rows += [row] * (row not in rows)
    found, first = [], about.metrics[next(iter(grids.values())).metrics[0]]
    default = best_row([each for row in series for each in row.records], first, {})
    for (*_, name), rows in contests.items():
        baselines = [each for each in series if each.first.baseline and _serves(each, rows[0])]
        if order := ranked(rows, about.metrics[name]):
            main = any(next(iter(grids)) in row.first.grids for row in rows)
            found.append(Contest(about, about.metrics[name], order, baselines, order[0] == default).answer(main=main))
    return found


@dataclass(frozen=True)
class Contest:
    about: About
    metric: Metric
    ranked: Sequence[Series]
    baselines: Sequence[Series]
    is_default: bool

    @property
    def best(self) -> Series:
        return self.ranked[0]

    def answer(self, *, main: bool) -> Answer:
        best = self.best
        second = next((row for row in self.ranked if row.methods != best.methods and not self._is_twin(row)), None)
        gap, numbers = self._lead(best, second) if second else None, {}
        overtaken = [row for row in self.ranked if self._surely_better(row, best)]
        if second and gap:
            numbers = rounded(dict(zip(("margin", "low", "high"), (gap.mean, *gap.interval()), strict=True)))
        plain, doubts = self._plain(), list(self._doubts())
        rivals = [row for row in (second, plain) if row and not self._is_twin(row)]
        decided = bool(second) and all(self._surely_better(best, row) for row in rivals) and not overtaken
        reasons = [*self._margins(second, plain, overtaken), *self._costs(), *doubts]
        return Answer(
            dataset=best.keys["dataset"],
            problem=describe(best.keys, best.first.context),
            main=main,
            keys=best.keys,
            settings=best.first.settings,
            use=self._words(best),
            metric=self.metric.name,
            value=float(f"{self._mean(best):.6g}"),
            reasons=reasons,
            warnings=doubts,
            command=self._command(),
            runner_up=self._words(second) if second else "",
            decided=decided,
            seeds_needed=seeds_to_settle(gap) if gap and gap.interval()[0] <= 0 and not self._is_slight(gap) else None,
            **numbers,
        )

    def _plain(self) -> Series | None:
        plain = [row for row in self.ranked if row.is_plain]
        return min(plain, key=lambda row: row.keys["coupling"] != control("coupling").name, default=None)

    def _margins(self, second: Series | None, plain: Series | None, overtaken: Sequence[Series]) -> Iterator[str]:
        score = f"Its {self.metric.title} is {number(self._mean(self.best))}"
        yield f"{score}, where {self.metric.better} is better."
        if second:
            yield self._against(second, f"the runner-up, {self._words(second)}")
        if plain and plain is not self.best and plain is not second:
            yield self._against(plain, self._words(plain))
        for row in overtaken[:1] if second not in overtaken else ():
            yield f"On the test data, {self._words(row)} did better, so the validation data may be too small to choose."

    def _against(self, other: Series, name: str) -> str:
        gap = self._lead(self.best, other)
        (low, high), size = gap.interval(), f"{number(abs(gap.mean), gap.half_width())}"
        if gap.count < 2:
            place = "ahead of" if gap.mean > 0 else "behind"
            return f"It is {place} {name}, by {size}. One seed cannot tell if that is real."
        if self._is_slight(gap):
            return f"It differs from {name}, by {size}, which is too little to matter."
        if low > 0:
            return f"It beats {name}, by {size}."
        if high < 0:
            return (
                f"On the test data it is behind {name}, by {size}, so the validation data may be too small to choose."
            )
        lead = number(gap.mean, gap.half_width(), signed=True)
        return f"It cannot be told from {name}: its lead is {lead}. {remedy(gap)}"

    def _costs(self) -> Iterator[str]:
        cost, tolerance = self.best.passes, ALIKE * abs(self._mean(self.best))
        yield f"A sample costs {cost:,.4g} passes through a network, forward or backward."
        cheaper = [row for row in self.ranked if 0 < row.passes <= CHEAPER * cost]
        for row in sorted(
            (row for row in cheaper if self._lead(self.best, row).mean <= tolerance), key=lambda row: row.passes
        )[:1]:
            yield f"About as good for {row.passes:,.4g} passes: {self._words(row)}, at {number(self._mean(row))}."

    def _doubts(self) -> Iterator[str]:
        value = self._mean(self.best)
        for baseline in (each for each in self.baselines if each.values(self.metric.name)):
            name, theirs = baseline.keys["guidance"], self._mean(baseline)
            if name != "reference" and self.metric.sign * (value - theirs) <= 0:
                yield f"Nothing here beats the baseline `{name}`, which needs no flow: {number(theirs)}."
            # A floor that chance alone could have brought near 0, as that of an unbiased distance, is no yardstick.
            is_floor = (
                name == "reference" and self.metric.sign < 0 and min(baseline.values(self.metric.name).values()) > 0
            )
            if is_floor and value > FAR_FROM_FLOOR * theirs:
                yield (
                    f"Even this is {value / theirs:.1f} times the {self.metric.title} of real data against itself, so "
                    "the model may be too undertrained, or sampled in too few steps, to judge the methods by."
                )

    def _command(self) -> str:
        keys = (f"{name}={show(value)}" for name, value in self.best.keys.items())
        tier = ["--config", f"tier={self.about.tier}"] * (self.about.tier != "quick")
        words = ["flowsteer", "generate", self.about.name, "--count", "1000", "--out", "samples", *tier]
        return shlex.join(words + ["--row", *keys] * (not self.is_default))

    def _words(self, row: Series) -> str:
        """For example "cov-A (scale = 0.3) with the exponential projection on the Global Transport flow"."""
        plain = {kind: row.keys[kind] == control(kind).name for kind in NAMES[1:]}
        settings = {name: value for name, value in row.first.settings.items() if name not in (*row.problem, "tuned")}
        called = {kind: under_heading(title(self.about, kind, row.keys[kind]), kind) for kind in NAMES[1:]}
        method = "plain sampling" if plain["guidance"] else title(self.about, "guidance", row.keys["guidance"])
        method += "" if plain["projection"] else f" with the {called['projection']} projection"
        method += f" ({', '.join(f'{name} = {show(value)}' for name, value in settings.items())})" if settings else ""
        several = len({each.keys["coupling"] for each in self.ranked}) > 1
        return method + (f" on the {called['coupling']} flow" if several or not plain["coupling"] else "")

    def _mean(self, row: Series) -> float:
        return row.estimate(self.metric.name).mean

    def _lead(self, row: Series, other: Series) -> Estimate:
        gap = paired(row.runs(self.metric.name), other.runs(self.metric.name)) or Estimate(0, 0, 1)
        return replace(gap, mean=self.metric.sign * gap.mean)

    def _is_twin(self, row: Series) -> bool:
        """A guidance at its neutral value gives the very samples of plain sampling."""
        return row.values(self.metric.name) == self.best.values(self.metric.name)

    def _is_slight(self, gap: Estimate) -> bool:
        return is_negligible(gap, self._mean(self.best))

    def _surely_better(self, row: Series, other: Series) -> bool:
        gap = self._lead(row, other)
        return gap.count > 1 and gap.interval()[0] > 0 and not self._is_slight(gap)


def _serves(baseline: Series, row: Series) -> bool:
    return baseline.poses(row) and baseline.keys["count"] == row.first.count
