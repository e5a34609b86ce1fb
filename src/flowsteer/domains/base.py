"""What a domain is. Its folder holds recipe.py, with one `Domain`, and preset.yaml. Nothing here imports torch.

A recipe names code inside `with deferred_imports():` and binds its arguments with `functools.partial`. The plan hashes
that, and a job calls it. A path that the planner returns stands for a finished artifact, or for a user's file.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar

from flowsteer.domains.setup import Helper, Setup
from flowsteer.errors import InputError
from flowsteer.pieces.catalogue import Piece
from flowsteer.pieces.code import Code
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.values import Schema, Settings, Strict, validate
from flowsteer.sizing.loads import Effort, Load
from flowsteer.sizing.sizer import Size, Sizer

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case, Sampler, Scorer, Writer

Arguments = ParamSpec("Arguments")
Options = TypeVar("Options", bound=Strict)
Provider = Callable[..., object]
Offered = TypeVar("Offered", bound=Callable[..., Provider | None])
Lister = Callable[[Path], list[Path]]
Rule = Literal["data", "potential", "train", "features"]

COSTS = (
    Metric("network_calls", "calls"),
    Metric("backward_calls", "backward calls"),
    Metric("seconds", "seconds"),
    Metric("runaways", "runaways"),
    Metric("violation_rate", "violations"),
    Metric("limited_rate", "limited"),
    Metric("ascent_rate", "ascents"),
    Metric("mean_energy", "mean energy", "lower"),
    Metric("energy_gap", "energy gap", "lower"),
    Metric("effective_size", "least effective size"),
    Metric("distinct_ancestors", "distinct ancestors"),
)


@dataclass(frozen=True)
class Work:
    """The size of a job, for the scheduler. One whose `seconds` are counted and not guessed has a `gpu_gb`."""

    seconds: float = 10
    gpus: int = 0
    processes: int = 1
    threads: int = 1
    memory_gb: float = 4
    bytes: int = 0
    gpu_gb: float = 0
    micro_batch: int = 0

    def sized(self, size: Size | None) -> "Work":
        return replace(self, **size._asdict()) if size else self


@dataclass(frozen=True)
class Fit:
    """What a user's piece is tried on: samples of this `shape`, or those of this `task`, where either is known."""

    shape: tuple[int, ...] | None = None
    task: Code | None = None
    conditional: bool = False


class Planner(Protocol):
    sizer: Sizer

    def add(
        self,
        rule: Rule,
        name: str,
        work: Work,
        function: Callable[Concatenate[Path, Arguments], object],
        /,
        *none: Arguments.args,
        **arguments: Arguments.kwargs,
    ) -> Path:
        """The folder that `function(folder, **arguments)` fills."""

    def file(self, given: str | Path, members: Lister = ...) -> Path:
        """A user's file or folder, known by the content of the `members` that its reader reads."""

    def public_file(self, name: str, declared: str, how_to_get: str) -> Path:
        """A file under data_dir, known by what it is declared to be, so that planning needs none of it."""

    def model(self, name: str) -> str:
        """A pretrained model that a job will load by its Hugging Face name or its address, for `flowsteer fetch`."""

    def checked(self, piece: Piece, fit: Fit, settings: Settings, files: list[str]) -> Code:
        """The code of a piece. A user's has been held to its contract, and is known by all that it reads."""

    def learned(self, piece: Piece) -> Settings:
        """What the contract of a user's piece found out, once it has been `checked`."""


class PublicArchive(Strict):
    """A zip. `name` is its place under data_dir."""

    name: str
    url: str
    md5: str | None = None


class PublicFile(Strict):
    """`name` is its place under data_dir. Without a `url`, `how` tells a person how to get it.

    It is fetched from its `url` or else its `mirror`, or is the member of an `archive` that has its base name.
    """

    name: str
    url: str | None = None
    mirror: str | None = None
    archive: PublicArchive | None = None
    sha256: str | None = None
    how: str = ""


class Public(Strict):
    """`expect` maps a prepared JSON file to values in it, each at a dotted path; [low, high] is a range.

    With `prepared_as`, it shares that other set's prepared data, and adds files that only later jobs read.
    """

    files: dict[str, PublicFile]
    expect: dict[str, dict[str, int | list[int]]] = {}
    prepared_as: str | None = None


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    settings: Settings
    public: Public | None = None

    @property
    def owner(self) -> str:
        return f"the data set {self.name}"

    @property
    def public_name(self) -> str:
        """What its public files are known by."""
        return (self.public and self.public.prepared_as) or str(self.settings.get("public"))

    def read(self, schema: type[Schema], *, rest: bool = False) -> Schema:
        """With `rest`, keys that the schema does not know are left for the job that prepares the data."""
        given = {key: value for key, value in self.settings.items() if not rest or key in schema.model_fields}
        return validate(schema, given, self.owner)


@dataclass(frozen=True)
class Choice:
    """All that decides which data and models a row needs."""

    planner: Planner
    setup: Setup
    dataset: Dataset
    coupling: Piece
    coupling_settings: Settings = field(default_factory=dict)
    seed: int = 0


def offer(method: Offered) -> Offered:
    """Marks a need that a guidance may name. The method returns what provides it, or None where it cannot be had.

    A provider is a function whose positional parameters name other offers, or what the sampler is given.
    """
    vars(method)["is_offer"] = True
    return method


@dataclass(frozen=True)
class Domain(ABC, Generic[Options]):
    """Plans the rows of one choice. Each method plans only what it needs, so a model that no row uses is not trained.

    Attributes:
        options_schema: that of the domain's `options`.
        metrics: what its scorer reports. Any other metric is computed from `Scores.compared`, if it is `comparable`.
        helpers: the roles that it reads under `helpers`.
        baselines: the names of its rows without a flow.
        always: the offers that its sampler reads, whatever the guidance needs.
        problem_options: the options that pose another problem, and so have baselines of their own.
        only_for: options that matter only to a guidance with some need.
        for_paired: options that matter only under a coupling that pairs noise with data.
        alike: whether all samples share one field and one energy.
        replaced_by: options that do not apply where the data set has some key.
        counts: the fewest and the most samples that a row can be scored on.
        solvers: the only solvers that it can sample with, if it cannot take all.
        energy_metrics: what a user's `energy` adds to the tables. `energy_gap` also tunes the rows that steer by it.
        when_steered: laid over the preset if a user gives an `energy` and no `grids`.
        exports: whether every run leaves its best row's samples in generated/.
    """

    options_schema: ClassVar[type[Strict]]
    metrics: ClassVar[tuple[Metric, ...]]
    comparable: ClassVar[bool] = True
    helpers: ClassVar[tuple[str, ...]] = ()
    baselines: ClassVar[tuple[str, ...]] = ("reference",)
    always: ClassVar[tuple[str, ...]] = ("field",)
    problem_options: ClassVar[tuple[str, ...]] = ()
    only_for: ClassVar[Mapping[str, str]] = {}
    for_paired: ClassVar[tuple[str, ...]] = ()
    alike: ClassVar[bool] = False
    replaced_by: ClassVar[Mapping[str, str]] = {}
    counts: ClassVar[tuple[int, int]] = (1, 10_000_000)
    solvers: ClassVar[tuple[str, ...]] = ()
    energy_metrics: ClassVar[tuple[str, ...]] = ("mean_energy",)
    when_steered: ClassVar[Settings] = {}
    exports: ClassVar[bool] = False

    choice: Choice
    options: Options

    @abstractmethod
    def sampler(self) -> Callable[["Case"], "Sampler"]: ...

    @abstractmethod
    def judge(self) -> Callable[["Case"], "Scorer"]:
        """The scorer of the baselines, which depends on no seed and no coupling."""

    def scorer(self) -> Callable[["Case"], "Scorer"]:
        """The scorer of a row, which may know the row's models too."""
        return self.judge()

    def writer(self) -> Callable[..., "Writer"] | None:
        """What gives a row's samples to users. It should plan no artifact that the row does not need anyway."""
        return None

    def sampling_loads(self, effort: Effort, count: int) -> list[Load]:
        """What `count` samples ask of a GPU. Where that cannot be told before the data is read, there are none."""
        return []

    def scoring_loads(self, count: int, *, real: bool = False) -> list[Load]:
        """The same for scoring samples, or `real` data in their place."""
        return []

    def pairing_offers(self) -> set[str]:
        """Which of `condition` and `potential` a coupling may need here."""
        return set()

    def takes_samplers(self) -> bool:
        """Whether `field` is a flow's velocity, along which a method may take its own steps."""
        return True

    def unlike_diffusion(self) -> str:
        """Why the flow is not known to start from a Gaussian source under the independent coupling, if it is not."""
        coupling = self.choice.coupling
        return "" if coupling.facts.control else f"the coupling here is {coupling.name}"

    def fit(self) -> Fit:
        return Fit()

    def model_fit(self) -> Fit:
        """What a user's model is tried on. It must not depend on that model."""
        return self.fit()

    def provider(self, need: str) -> Provider | None:
        """That of one of its offers."""
        return getattr(self, need)()

    def withheld(self, need: str) -> str:
        """What a method with this need would lack because of something that the user brought, if anything."""
        return ""

    def row_scorer(self) -> Callable[["Case"], "Scorer"]:
        """`scorer`, with whatever the experiment adds to it."""
        return self.scorer()

    def stated_coupling(self) -> str | None:
        """What a user's model says that it was trained under."""
        return None

    def is_changed(self) -> bool:
        """Whether the user brought something that the preset's methods were not chosen for."""
        return bool(self.setup.model or self.setup.energy)

    @classmethod
    @cache
    def offer_names(cls) -> list[str]:
        return [name for name in dir(cls) if getattr(getattr(cls, name, None), "is_offer", False)]

    @property
    def setup(self) -> Setup:
        return self.choice.setup

    @property
    def dataset(self) -> Dataset:
        return self.choice.dataset

    @property
    def planner(self) -> Planner:
        return self.choice.planner

    def checked(self, piece: Piece, settings: Settings | None = None, fit: Fit | None = None) -> Code:
        if not piece.own:
            return piece.code
        return self.planner.checked(piece, fit or self.fit(), settings or {}, self.setup.files)

    def work(self, seconds: float, **overrides: Any) -> Work:
        compute = self.setup.compute
        return replace(Work(seconds, compute.gpus, 1, compute.threads, compute.memory_gb), **overrides)

    def helper(self, role: str) -> Helper:
        if role not in self.setup.helpers:
            raise InputError(f"These rows need a model under helpers.{role}.")
        return self.setup.helpers[role]

    def helper_settings(self, role: str, schema: type[Schema]) -> Schema:
        return validate(schema, self.setup.helpers.get(role, Helper()).settings, f"helpers.{role}.settings")
