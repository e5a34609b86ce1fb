"""A row's samples. Each set is its own file, named by what made it, so that any job can reuse it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.shared.case import Case, Outputs
from flowsteer.pieces.code import Offers
from flowsteer.pieces.own import confirm_files, start_afresh
from flowsteer.projection import Constraint
from flowsteer.randomness import seed_globals
from flowsteer.sampling import Diverged
from flowsteer.steering import Steering, costs
from flowsteer.storage.arrays import read_arrays, write_arrays
from flowsteer.storage.contents import digest
from flowsteer.storage.files import Damaged, read_json, write_json
from flowsteer.study.artifacts import RULES, Made
from flowsteer.study.rows import Draw, SampleSpec
from flowsteer.study.run.failures import failure_of
from flowsteer.study.run.provenance import environment

Stored = tuple[dict[str, np.ndarray], dict[str, Any]]
RUNAWAY_SHARE = 0.01
_WARM: set[type] = set()


@dataclass(frozen=True)
class Chosen:
    """What tuning adds to a draw's settings. `named` has the same as tables call them."""

    guiding: dict[str, Any] = field(default_factory=dict)
    projecting: dict[str, Any] = field(default_factory=dict)
    named: dict[str, Any] = field(default_factory=dict)
    edge: list[str] = field(default_factory=list)
    failure: str = ""

    @classmethod
    def of(cls, spec: SampleSpec) -> "Chosen":
        return (
            cls(**read_json(spec.tuned.job / RULES["tune"].output)[spec.tuned.key]["chosen"]) if spec.tuned else cls()
        )

    def settle(self, draw: Draw) -> Draw:
        return replace(
            draw, guiding={**draw.guiding, **self.guiding}, projecting={**draw.projecting, **self.projecting}
        )


@dataclass(frozen=True)
class Samples:
    root: Path
    draw: Draw
    split: str
    count: int
    shards: int = 1

    @cached_property
    def name(self) -> str:
        return f"{self.draw.key}-{digest([self.draw.guiding, self.draw.projecting, self.split, self.count])}"

    @property
    def case(self) -> Case:
        return Case(self.draw.steered.seed, self.split, self.count)

    @property
    def forgiven(self) -> int:
        return int(RUNAWAY_SHARE * self.count)

    @property
    def paths(self) -> list[Path]:
        folder = self.root / "samples" / self.name[:2]
        return [folder / f"{self.name}.{shard + 1}of{self.shards}.safetensors" for shard in range(self.shards)]

    def make(self, shard: int = 0) -> None:
        """Shards take whole batches, so their number changes no sample."""
        if (path := self.paths[shard]).exists():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                steered = self.draw.steered
                batches = torch.arange(steered.sampler(self.case).size()).split(steered.solving.batch)
                self._sample(
                    batches[len(batches) * shard // self.shards : len(batches) * (shard + 1) // self.shards], path
                )
        for leftover in path.parent.glob(f"{path.stem}.*"):
            if leftover != path:
                leftover.unlink(missing_ok=True)

    def go_on_from(self, fewer: "Samples") -> None:
        """Takes over a smaller count's samples as a first piece, where they are its own first batches."""
        path, steered = self.paths[0], self.draw.steered
        sampler = steered.sampler(fewer.case)
        if not sampler.nested or sampler.size() % steered.solving.batch or path.exists():
            return
        arrays, facts = fewer._shard(0)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not (facts["diverged"] or path.exists() or _pieces(path)):
                write_arrays(_piece(path, 1), arrays, facts)

    def read(self) -> tuple[Outputs | None, dict[str, Any]]:
        """The outputs with their costs beside them, or None if the row diverged; and the facts of their making."""
        arrays, facts = _join([self._shard(shard) for shard in range(self.shards)])
        if facts["diverged"] or facts["accounts"].get("runaways", 0) > self.forgiven:
            return None, facts
        facts["costs"] = costs(facts["accounts"])
        outputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return outputs | {name: torch.tensor(value) for name, value in facts["costs"].items()}, facts

    def steering(self) -> Steering:
        return replace(steering_of(self.draw), forgiven=self.forgiven, watched=self.split != "validation")

    def generate(self, steering: Steering, rows: Tensor) -> Outputs:
        # Own code may draw from the global generators, and must not be moved by what ran before it.
        seed_globals(*self.case.key, int(rows[0]))
        offers = Offers(self.draw.steered.offers, steering=steering, case=self.case, rows=rows, key=self.case.key)
        return self.draw.steered.sampler(self.case).generate(steering, offers, rows)

    def _shard(self, shard: int) -> Stored:
        """One that is lost or damaged is drawn again."""
        with suppress(FileNotFoundError, Damaged):
            return read_arrays(self.paths[shard])
        self.paths[shard].unlink(missing_ok=True)
        self.make(shard)
        return read_arrays(self.paths[shard])

    def _sample(self, batches: Sequence[Tensor], path: Path) -> None:
        saved, fresh, timer = list[Stored](), list[Stored](), runtime.CheckpointTimer()
        with suppress(Damaged):
            for piece in _pieces(path):
                saved.append(read_arrays(piece))
        self._warm_up()
        start_afresh()
        for rows in runtime.progress(batches[sum(facts["batches"] for _, facts in saved) :], "batches"):
            fresh.append(self._batch(rows))
            if fresh[-1][1]["diverged"]:
                break
            if timer.due():
                confirm_files()
                saved.append(_join(fresh))
                write_arrays(_piece(path, len(saved)), *saved[-1])
                fresh = []
        arrays, facts = _join(saved + fresh)
        confirm_files()
        made = environment(str(runtime.device()), self.draw.steered.solving.precision)
        write_arrays(path, arrays, facts | {"made": made})

    def _warm_up(self) -> None:
        """A process's first calls are slow, and the first row's seconds should not pay for them."""
        if (kind := type(self.draw.steered.sampler(self.case))) not in _WARM:
            _WARM.add(kind)
            with suppress(Exception):
                one_step = self.draw.steered.solving.model_copy(update={"steps": 1, "solver": "euler"})
                self.generate(replace(self.steering(), solving=one_step, solver=None), torch.arange(1))

    def _batch(self, rows: Tensor) -> Stored:
        steering = self.steering()
        try:
            outputs = self.generate(steering, rows)
        except Diverged:
            return {}, {"diverged": True, "batches": 1, "accounts": {}}
        if len(steering.trail["trail"]) or rows[0] == 0:
            outputs = steering.trail | outputs
        arrays = {name: tensor.cpu().numpy() for name, tensor in outputs.items()}
        return arrays, {"diverged": False, "batches": 1, "accounts": steering.accounts()}


def steering_of(draw: Draw) -> Steering:
    steered = draw.steered
    constraint = Constraint(steered.projection.load(), **draw.projecting)
    guidance = partial(steered.guidance, **draw.guiding)
    return Steering(guidance, constraint, steered.solving, steered.solver.load(), runtime.device())


def samples_for(root: Path, spec: SampleSpec, shards: int) -> Samples:
    """Tuning draws its trials in one piece."""
    whole = spec.tuned and spec.split == "validation"
    return Samples(root, Chosen.of(spec).settle(spec.draw), spec.split, spec.count, 1 if whole else shards)


def described(draw: Draw) -> str:
    settings = (f"{name} = {value}" for name, value in {**draw.guiding, **draw.projecting}.items())
    return ", ".join([draw.steered.guidance.name, draw.steered.projection.name, *settings])


def sample_block(folder: Path, wanted: Sequence[SampleSpec], shard: int, shards: int) -> Made:
    files, failures = [], {}
    for spec in runtime.progress(wanted, "rows sampled"):
        if Chosen.of(spec).failure:
            continue
        samples = samples_for(folder.parents[1], spec, shards)
        if failure := failure_of(partial(samples.make, shard), folder, described(samples.draw)):
            failures[samples.name] = failure
        else:
            files.append(samples.paths[shard])
    write_json(folder / RULES["sample"].output, {"samples": [file.name for file in files], "failures": failures})
    return Made(shared=files, failed=bool(failures))


def _piece(path: Path, number: int) -> Path:
    return path.with_suffix(f".piece{number:06}")


def _pieces(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.stem}.piece*"))


def _join(parts: list[Stored]) -> Stored:
    accounts: Counter[str] = Counter()
    for _, facts in parts:
        accounts.update(facts["accounts"])
    joined = {
        "diverged": any(facts["diverged"] for _, facts in parts),
        "batches": sum(facts["batches"] for _, facts in parts),
    }
    joined |= {"accounts": dict(accounts)} | next(
        ({"made": facts["made"]} for _, facts in parts if "made" in facts), {}
    )
    found: dict[str, list[np.ndarray]] = {}
    for arrays, _ in [] if joined["diverged"] else parts:
        for name, array in arrays.items():
            found.setdefault(name, []).append(array)
    if "trail" in found:
        # An adaptive solver gives each batch its own times, so then only the first batch's trail is kept.
        times = found["trail_times"]
        alike = accumulate((np.array_equal(each, times[0]) for each in times), min)
        found |= {"trail": found["trail"][: sum(alike)], "trail_times": times[:1]}
    return {name: np.concatenate(each) for name, each in found.items()}, joined
