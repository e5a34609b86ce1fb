"""The shape of a config. docs/config.md describes each key."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from flowsteer.domains.registry import domain_named
from flowsteer.domains.setup import Setup
from flowsteer.pieces.values import Count, Keys, Literals, Names, Real, Strict, Whole, as_list

Tier = Literal["smoke", "quick", "desk", "paper"]
Where = dict[str, Literals]


def _seeds(given: object) -> list[object]:
    if not isinstance(given, list) and given != 0:
        raise ValueError(f"Seeds are a list. Write [{given}] for that one seed, or [0, 1, 2] for three.")
    return as_list(given)


class Tuning(Strict):
    count: Count = 1024
    trials: Whole = Field(default=10, ge=0, le=1000)
    seeds: Literal["first", "each"] = "first"
    joint: bool = False


class Selection(Strict):
    """Which rows a table or a figure shows."""

    caption: str
    grid: Keys = []
    where: Where = {}


class TableLayout(Selection):
    rows: Names
    columns: Keys = []
    metrics: Names
    across: str | None = None
    published: str | None = None
    choices: bool = True


class FigureLayout(Selection):
    kind: Literal["lines", "curves", "scatter", "landscape", "images", "heatmap", "cost"]
    rows: Keys = []
    columns: Keys = []
    lines: Keys = []
    x: str = ""
    y: str = ""

    @model_validator(mode="after")
    def _has_its_axes(self) -> Self:
        for axis in {"lines": "xy", "cost": "xy", "curves": "y"}.get(self.kind, ""):
            if not getattr(self, axis):
                raise ValueError(f"A figure of this kind needs `{axis}`.")
        return self


class Claim(Strict):
    """That an effect lies in a region.

    Args:
        paper: whose claim it is, if not the user's.
        metric: of a list, the first that the tier measures.
        grid, where: the rows that the claim is about.
        treatment, control: what tells the two sides apart. Without a control, the effect is the metric itself.
        relative: each difference is divided by its control's mean, so that tasks of any scale pool.
        above, below: the region.
    """

    claim: str
    paper: str = ""
    metric: Names
    grid: Keys = []
    where: Where = {}
    treatment: Where = {}
    control: Where | None = None
    relative: bool = False
    above: Real | None = None
    below: Real | None = None

    @model_validator(mode="after")
    def _has_a_region(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("A claim needs `above` or `below`: the region that its effect is said to lie in.")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError("No effect can lie both above and below these bounds.")
        return self


class Grid(Setup):
    """Rows to run: the cross of the five lists, and of whatever is swept."""

    domain: str
    datasets: Names
    couplings: Names = ["independent"]
    guidance: Names = ["none"]
    projections: Names = ["none"]
    seeds: Annotated[list[Annotated[Whole, Field(ge=0)]], BeforeValidator(_seeds), Field(min_length=1)] = [0, 1, 2]
    options: dict[str, Any] = {}
    methods: dict[str, dict[str, Any]] = {}
    sweep: Where = {}
    tuning: Tuning = Tuning()
    recommend: bool = True
    caption: str = ""

    @model_validator(mode="after")
    def _shows_its_energy(self) -> Self:
        """The first metric names the best row, which an energy's gap should, but its mean alone should not."""
        added = domain_named(self.domain).energy_metrics if self.energy else ()
        if added and not set(added) & set(self.metrics):
            at = int("energy_gap" not in added)
            self.metrics[at:at] = added
        return self


class Experiment(Grid):
    like: str | None = None
    dataset: dict[str, Any] | str | None = None
    title: str = ""
    default: bool = True
    per_dataset: dict[str, dict[str, Any]] = {}
    grids: dict[str, dict[str, Any]] = {}
    tables: dict[str, TableLayout] = {}
    figures: dict[str, FigureLayout] = {}
    claims: list[Claim] = []


class Config(Strict):
    tier: Tier = "quick"
    results_dir: str = Field(default="results", min_length=1)
    data_dir: str = "data"
    run: Names | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    gpu_count: Count = 8
    gpu_memory_gb: Real | None = Field(default=None, gt=0)
    compile: bool = False
    checkpoint_seconds: Real = Field(default=300, ge=0)
    on_code_change: Literal["stop", "retrain", "keep"] | None = None
    datasets: dict[str, dict[str, Any]] = {}
    experiments: dict[str, dict[str, Any]] = {}
