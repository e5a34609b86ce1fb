"""Chooses settings on validation data. Trials are stored like any other samples, so no search repeats one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path

from flowsteer.runtime import progress
from flowsteer.storage.files import write_json
from flowsteer.study.artifacts import RULES, Made
from flowsteer.study.rows import Axis, Draw, Search, Tuning
from flowsteer.study.run.failures import failure_of
from flowsteer.study.run.samples import Chosen, Samples, described
from flowsteer.study.run.scoring import Judge
from flowsteer.study.search import Range, minimise

# A trial is first scored on a quarter of the samples, where that is at least this many.
FEWEST_TO_SCREEN = 16


@dataclass
class Trial:
    """One that was `dropped` after a quarter of its samples has only a `rough` loss."""

    chosen: Chosen
    loss: float = math.inf
    rough: float = math.inf
    dropped: bool = False
    failure: str = ""


@dataclass
class Tuner:
    """A trial that raises loses, as one that diverges does. If all of a search raise, so has the row."""

    folder: Path
    tuning: Tuning
    trials: list[Trial] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)

    def solve(self) -> Chosen:
        chosen = Chosen()
        for search in self.tuning.searches:
            best = min(self._search(search, chosen), key=lambda each: (each.loss, bool(each.failure)))
            if best.failure:
                return Chosen(failure=best.failure)
            chosen = best.chosen
        axes = {axis.name: axis for search in self.tuning.searches for axis in search.axes}
        return replace(chosen, edge=[name for name in chosen.named if self._at_edge(axes[name], chosen.named[name])])

    def _search(self, search: Search, start: Chosen) -> list[Trial]:
        trials: list[Trial] = []

        def loss(values: Sequence[object]) -> float:
            best = min(trials, key=lambda each: each.loss, default=None)
            trials.append(self._try(search, _with(start, search.axes, values), best))
            return trials[-1].loss

        if ranges := [axis.range for axis in search.axes if axis.range]:
            minimise(loss, ranges, [start.named.get(axis.name) for axis in search.axes], search.trials)
        else:
            for values in product(*(axis.values for axis in search.axes)):
                loss(values)
        self.trials += trials
        return trials

    def _try(self, search: Search, chosen: Chosen, best: Trial | None) -> Trial:
        trial, draw, count = Trial(chosen), chosen.settle(search.draw), self.tuning.count

        def work() -> None:
            if search.trials and self._is_worth_screening(draw):
                trial.rough = self._loss(draw, count // 4)
                # How far the best trial's own loss moved between the two sizes measures what a quarter cannot tell.
                trial.dropped = best is not None and trial.rough > best.rough + abs(best.rough - best.loss)
                if not trial.dropped:
                    self._samples(draw, count).go_on_from(self._samples(draw, count // 4))
            trial.loss = math.inf if trial.dropped else self._loss(draw, count)

        trial.failure = failure_of(work, self.folder, f"The trial {described(draw)}")
        return trial

    def _is_worth_screening(self, draw: Draw) -> bool:
        """It is not where the validation data has hardly more than a quarter of the samples to match."""
        sizes = (
            draw.steered.sampler(self._samples(draw, count).case).size()
            for count in (self.tuning.count // 4, self.tuning.count)
        )
        return 2 * FEWEST_TO_SCREEN <= 2 * next(sizes) <= next(sizes)

    def _samples(self, draw: Draw, count: int) -> Samples:
        return Samples(self.folder.parents[1], draw, "validation", count)

    def _loss(self, draw: Draw, count: int) -> float:
        samples, judge = self._samples(draw, count), Judge(self.folder.parents[1], self.tuning.scoring)
        loss = judge.criterion(samples)
        self.files |= {file for file in (*samples.paths, judge.path(samples, "json")) if file.exists()}
        return loss

    def _at_edge(self, axis: Axis, value: object) -> bool:
        """Nothing was tried beyond it, although something could lie there."""
        tried = {
            each.chosen.named.get(axis.name)
            for each in self.trials
            if isinstance(each.chosen.named.get(axis.name), int | float)
        }
        natural = axis.range or Range(0, 0)
        return value in tried and len(tried) > 1 and value in {min(tried), max(tried)} - {natural.least, natural.most}  # type: ignore[type-var]


def tune_block(folder: Path, tunings: Mapping[str, Tuning]) -> Made:
    tuners, choices = {key: Tuner(folder, tuning) for key, tuning in tunings.items()}, {}
    for key, tuner in progress(list(tuners.items()), "rows tuned"):
        chosen = tuner.solve()
        trials = [
            each.chosen.named | {"criterion": each.loss if each.loss < math.inf else None} for each in tuner.trials
        ]
        choices[key] = {
            "chosen": asdict(chosen),
            "trials": trials,
            "dropped": sum(each.dropped for each in tuner.trials),
        }
    write_json(folder / RULES["tune"].output, choices)
    failed = any(trial.failure for tuner in tuners.values() for trial in tuner.trials)
    return Made(shared={file for tuner in tuners.values() for file in tuner.files}, failed=failed)


def _with(chosen: Chosen, axes: Sequence[Axis], values: Sequence[object]) -> Chosen:
    for axis, value in zip(axes, values, strict=True):
        group = {axis.group: getattr(chosen, axis.group) | {axis.setting: value}}
        chosen = replace(chosen, named=chosen.named | {axis.name: value}, **group)
    return chosen
