"""A row on its way from the plan to a table. It is one method with its settings, on one model and one seed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from flowsteer.pieces.code import Code
from flowsteer.pieces.values import Settings
from flowsteer.settings import Solving
from flowsteer.study.search import Range

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case, Sampler, Scorer, Writer

NAMES = ("dataset", "coupling", "guidance", "projection")
SCORES = "scores.json"
Status = Literal["ok", "diverged", "failed", "missing"]


@dataclass(frozen=True)
class Steered:
    """A model under a guidance and a projection, whatever their settings. `offers` provide what those two need."""

    sampler: Callable[["Case"], "Sampler"]
    offers: Mapping[str, Callable[..., object]]
    guidance: Code
    projection: Code
    solver: Code
    solving: Solving
    seed: int
    hashed: ClassVar = "once"


@dataclass(frozen=True)
class Draw:
    """All that decides a row's samples. `key` is the hash of `steered`, and of the code that samples."""

    key: str
    steered: Steered
    guiding: Settings
    projecting: Settings
    hashed: ClassVar = "once"


@dataclass(frozen=True)
class Scoring:
    """`further` are metrics beyond the scorer's own. `key` is the hash of both, and of the code that scores."""

    key: str
    scorer: Callable[["Case"], "Scorer"]
    further: Mapping[str, Code]
    hashed: ClassVar = "once"


@dataclass(frozen=True)
class Axis:
    """The `values` to try for a `setting` of the guidance or the projection, or its `range`. Tables call it `name`."""

    group: Literal["guiding", "projecting"]
    setting: str
    name: str
    values: Sequence[object]
    range: Range | None = None


@dataclass(frozen=True)
class Search:
    """On `draw`, every combination of the axes' values is tried, or else `trials` points in their ranges."""

    draw: Draw
    axes: Sequence[Axis]
    trials: int = 0
    hashed: ClassVar = "once"

    @property
    def size(self) -> int:
        return self.trials or prod(len(axis.values) for axis in self.axes)


@dataclass(frozen=True)
class Tuning:
    """Each search starts from the choices of the one before, and is scored on `count` validation samples."""

    searches: Sequence[Search]
    count: int
    scoring: Scoring


@dataclass(frozen=True)
class Tuned:
    """The job that settles a row's other settings, and their key in its choices."""

    job: Path
    key: str


@dataclass(frozen=True)
class SampleSpec:
    draw: Draw
    count: int
    tuned: Tuned | None = None
    split: str = "test"


@dataclass(frozen=True, kw_only=True)
class RowLabel:
    """
    Args:
        keys: the four names, and the settings that tell this row from others.
        context: those keys that pose the problem, such as the steps. Rows are compared within one context.
        baseline: a row without a flow, such as `reference`; its seeds are independent draws.
        kept: it uses a model from older code.
    """

    keys: dict[str, Any]
    context: list[str]
    seed: int
    grids: list[str]
    baseline: bool = False
    kept: bool = False
    hashed: ClassVar = "as it is"


@dataclass(frozen=True)
class RowSpec:
    """By its `validation` samples, a row competes for the recommendation."""

    label: RowLabel
    samples: SampleSpec
    scoring: Scoring
    writer: Callable[..., "Writer"] | None = None
    validation: SampleSpec | None = None


@dataclass(frozen=True, kw_only=True)
class ScoredRow(RowLabel):
    """
    Args:
        status: `missing` where its job has not run, and `failed` where that raised; `failure` then says what.
        count: how many samples were asked for.
        validation: the metrics on validation data, for the seeds that choose the recommendation.
        errors: how the metrics vary over parts of the scored points; see flowsteer.metrics.resampling.
        undefined: the metrics that came out as NaN or infinite.
        chosen, edge: what tuning chose, and which of it lay at the edge of its grid.
        files: under the folder of artifacts: its `job`, `arrays`, `samples`, `parts` and `log`; and how it was `made`.
    """

    status: Status
    metrics: dict[str, float] = field(default_factory=dict)
    count: int = 0
    validation: dict[str, float] = field(default_factory=dict)
    errors: dict[str, list[float]] = field(default_factory=dict)
    undefined: list[str] = field(default_factory=list)
    chosen: dict[str, Any] = field(default_factory=dict)
    edge: list[str] = field(default_factory=list)
    failure: str = ""
    files: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.keys.items() if name not in NAMES} | self.chosen


def matches(keys: Mapping[str, Any], where: Mapping[str, Sequence[object]]) -> bool:
    """A row without a setting passes any test of it: the unguided row has no scale to disagree about."""
    return all(keys[name] in wanted for name, wanted in where.items() if name in keys)


def on_side(keys: Mapping[str, Any], side: Mapping[str, Sequence[object]]) -> bool:
    """Whether a row is a claim's treatment, or its control. For that it needs every key."""
    return all(keys.get(name) in wanted for name, wanted in side.items())


@dataclass(frozen=True)
class BaselineScores:
    """The folder of a problem's baselines, which experiments share, and their label in this one."""

    label: RowLabel
    folder: Path
