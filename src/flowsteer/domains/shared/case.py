"""What a domain does inside jobs: its sampler, scorer and writer. The recipe binds every field but the `case`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.metrics.resampling import Errors, errors_of, errors_of_mean
from flowsteer.pieces.code import Code
from flowsteer.randomness import seed_of
from flowsteer.storage.arrays import read_arrays
from flowsteer.storage.weights import load_network

if TYPE_CHECKING:
    from flowsteer.pieces.code import Offers
    from flowsteer.steering import Steering

Outputs = dict[str, Tensor]
Distance = Callable[[Tensor, Tensor], float]
ADOPTED = "model.json"
POINTS = "points.safetensors"
REFERENCE_DRAWS = 20


@dataclass(frozen=True)
class Case:
    """`count` samples for a `split`, validation or test."""

    seed: int
    split: str
    count: int

    @property
    def key(self) -> tuple[object, ...]:
        """Names the sampling noise, which all methods share."""
        return (self.seed, "sampling", self.split)

    def target_generator(self) -> torch.Generator:
        """For real points that a task draws. Each seed has its own, so an interval over seeds covers their luck."""
        return torch.Generator().manual_seed(seed_of("target", self.split) + self.seed)


@dataclass(frozen=True)
class Scores:
    """
    Args:
        arrays: feed the figures: `shown` (2D points, or uint8 images), `shown_labels`, `trail`, curves of shape (2, T),
            and a `heatmap`.
        names: of the labels and of the heat map's columns. The reference gives them.
        compared: gives pairs (samples, real), one a class. Any further metric is averaged over them.
        errors: each gives the errors of some metrics (see flowsteer.metrics.resampling), for points that seeds share.
    """

    metrics: dict[str, float]
    arrays: dict[str, Any] = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)
    compared: Callable[[], Iterable[tuple[Tensor, Tensor]]] | None = None
    errors: tuple[Callable[[], Errors], ...] = ()

    @classmethod
    def of_points(cls, metrics: Callable[[Tensor], dict[str, float]], count: int) -> "Scores":
        """`metrics` is given the numbers of some or all of `count` points."""
        return cls(metrics(torch.arange(count)), errors=(partial(errors_of, metrics, count),))

    @classmethod
    def of_means(cls, **values: Tensor) -> "Scores":
        """Each metric has one value a point."""
        count = len(next(iter(values.values())))
        return cls.of_points(
            lambda rows: {name: float(each[rows].double().mean()) for name, each in values.items()}, count
        )

    @classmethod
    def of_pairs(cls, distances: Mapping[str, Distance], pairs: Iterable[tuple[Tensor, Tensor]]) -> "Scores":
        """The mean of each distance over pairs (samples, real). Each call gets its own copy of the points."""

        def between(pair: tuple[Tensor, Tensor], rows: Tensor) -> dict[str, float]:
            return {name: of(*(side[rows[rows < len(side)]] for side in pair)) for name, of in distances.items()}

        return cls.mean_of([cls.of_points(partial(between, pair), max(map(len, pair))) for pair in pairs])

    @classmethod
    def mean_of(cls, classes: Sequence["Scores"]) -> "Scores":
        metrics = {name: fmean(each.metrics[name] for each in classes) for name in classes[0].metrics}
        return cls(metrics, errors=(lambda: errors_of_mean([each.all_errors() for each in classes]),))

    def all_errors(self) -> Errors:
        return {name: errors for source in self.errors for name, errors in source().items()}

    def __or__(self, other: "Scores") -> "Scores":
        joined = self.metrics | other.metrics, self.arrays | other.arrays, self.names | other.names
        return Scores(*joined, self.compared or other.compared, self.errors + other.errors)


Baselines = Iterator[tuple[str, Scores]]


@dataclass(frozen=True)
class Sampler(ABC):
    """It is `nested` if the samples of a smaller count are the first of a larger one's."""

    nested: ClassVar[bool] = False
    case: Case

    def size(self) -> int:
        """How many samples there are. It is fewer than the count where each needs a real one."""
        return self.case.count

    @abstractmethod
    def generate(self, steering: "Steering", offers: "Offers", rows: Tensor) -> Outputs:
        """The samples with these numbers, one row each. `offers` is given `steering`, `case`, `rows` and `key`."""


@dataclass(frozen=True)
class Scorer(ABC):
    """One serves all rows of its case in a job, so it may cache what it compares them with."""

    case: Case

    @abstractmethod
    def score(self, outputs: Outputs) -> Scores: ...

    @abstractmethod
    def criterion(self, outputs: Outputs) -> float:
        """What tuning minimises."""

    @abstractmethod
    def baselines(self) -> Baselines:
        """Rows without a flow, such as `reference`. A name that comes again is another draw."""

    def at_seed(self, seed: int) -> Self:
        return replace(self, case=replace(self.case, seed=seed))


@dataclass(frozen=True, kw_only=True)
class Writer(ABC):
    """Turns a row's samples into what the domain's users expect. It reads artifacts alone, never a user's data.

    A block is the sampler's outputs for some samples, with their numbers under `rows`. Blocks come in order, are drawn
    on demand, and hold `case.count` samples in all.

    Attributes:
        asked: the condition that a user gives, by column. It may leave columns open.
        about: what names the row, for a file that can hold a note.
        suffix: that of the file which a run leaves in generated/, if its domain `exports`.
        keeps_scored: that file holds the scored samples, whose conditions the sampler chose, instead of new ones.
    """

    suffix: ClassVar[str]
    keeps_scored: ClassVar[bool] = False

    case: Case
    asked: Mapping[str, object] = field(default_factory=dict)
    about: Mapping[str, object] = field(default_factory=dict)

    def columns(self) -> Sequence[str]:
        """Those that a condition may name."""
        return ()

    def given(self, rows: Tensor) -> Mapping[str, object]:
        """Offers, such as `condition`, in place of the held-out data's. A row's depend on its number and `case.key`."""
        return {}

    @abstractmethod
    def write(self, path: Path, blocks: Iterable[Outputs]) -> None:
        """Refuses an unfit path before it draws a block. The file appears only when it is whole."""

    @abstractmethod
    def collect(self, blocks: Iterable[Outputs]) -> object:
        """The same in memory."""


@lru_cache(maxsize=8)
def network_in(folder: Path) -> Any:
    """A trained network, or a user's model. The latter's code is named late, so that no edit to it retrains a flow."""
    if (folder / ADOPTED).exists():
        return Code("flowsteer.domains.shared.adopted", "open_adopted")(folder)
    return load_network(folder, runtime.device())


@lru_cache(maxsize=8)
def tensors_in(path: Path) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in read_arrays(path)[0].items()}
