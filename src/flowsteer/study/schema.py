"""The shape of a config. docs/config.md describes each key."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from flowsteer.errors import InputError, unknown

MOST_OT_BATCH = 16_384


def as_list(value: Any) -> Any:
    """One value stands for a list of one, and a repeat counts once."""
    values = value if isinstance(value, list | tuple) else [value]
    return [each for at, each in enumerate(values) if each not in values[:at]]


def whole(value: Any) -> Any:
    """YAML leaves 2e4 as text, which is a count all the same."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


Count = Annotated[int, BeforeValidator(whole), Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Names = Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
Keys = Annotated[list[str], BeforeValidator(as_list)]
Values = Annotated[list[Any], BeforeValidator(as_list), Field(min_length=1)]
Precision = Literal["float32", "bf16"]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return given


Schema = TypeVar("Schema", bound=Strict)


def validate(schema: type[Schema], given: Any, where: str) -> Schema:
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(filter(None, [where, *map(str, first["loc"])])) or "the config"
        if first["type"] == "value_error":
            raise InputError(f"In {place}: {first['ctx']['error']}") from error
        found = "" if first["type"] == "missing" else f", not {first['input']!r}"
        raise InputError(f"In {place}: {first['msg']}{found}.") from error


class Training(Strict):
    steps: Count = 1000
    batch: Count = 256
    lr: float = Field(default=1e-3, gt=0)
    decay: Literal["constant", "cosine"] = "constant"
    warmup: int = Field(default=0, ge=0)
    ema: Share = 0.0
    beta2: Share = 0.999
    weight_decay: float = Field(default=0.0, ge=0)
    clip: float | None = Field(default=None, gt=0)
    precision: Precision = "float32"
    micro_batch: Count | None = None
    ot_batch: Annotated[int, Field(gt=0, le=MOST_OT_BATCH)] | None = None
    label_dropout: Share = 0.0
    time: Literal["uniform", "logit_normal"] = "uniform"
    pairs: Annotated[int, Field(ge=2)] = 2048

    @model_validator(mode="after")
    def _batches_fit(self) -> Self:
        if self.ot_batch and max(self.ot_batch, self.batch) % min(self.ot_batch, self.batch):
            raise ValueError(f"ot_batch ({self.ot_batch}) must be a multiple or a divisor of batch ({self.batch}).")
        return self


class Helper(Strict):
    """A model beside the flow: an autoencoder, a classifier, a value model, a learned guidance."""

    network: dict[str, Any] = {}
    train: Training = Training()
    settings: dict[str, Any] = {}


class Sampling(Strict):
    count: Count = 1024
    steps: Count = 32
    solver: Literal["euler", "midpoint", "heun", "dopri5"] = "euler"
    until: float = Field(default=1.0, gt=0)
    tolerance: float = Field(default=1e-5, gt=0)
    precision: Precision = "float32"
    batch: Count = 4096
    trail_samples: int = Field(default=64, ge=0)
    trail_times: int = Field(default=17, ge=2)
    block: Literal["seed", "model", "guidance", "row"] = "model"
    shards: Count = 1


class Tuning(Strict):
    count: Count = 1024
    seeds: Literal["first", "each"] = "first"
    joint: bool = False


class Compute(Strict):
    """What jobs ask of a cluster, and the rough pace behind their time limits. None of it changes a result."""

    gpus: int = Field(default=0, ge=0, le=1)
    train_devices: Count = 1
    threads: Count = 1
    memory_gb: float = Field(default=4, gt=0)
    data_seconds: float = 10
    step_seconds: float = 0.005
    call_seconds: float = 2e-6
    score_seconds: float = 2e-4
    sample_bytes: int = 8
    data_bytes: int = 0
    model_bytes: int = 0


class Selection(Strict):
    """Which rows a table or a figure shows."""

    caption: str
    grid: Keys = []
    where: dict[str, Values] = {}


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
    x: str | None = None
    y: str | None = None


class Grid(Strict):
    """Rows to run: the cross of the five lists, and of whatever is swept."""

    domain: str
    datasets: Names
    couplings: Names = ["independent"]
    guidance: Names = ["none"]
    projections: Names = ["none"]
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(as_list), Field(min_length=1)] = [0, 1, 2]
    network: dict[str, Any] = {}
    train: Training = Training()
    helpers: dict[str, Helper] = {}
    sample: Sampling = Sampling()
    options: dict[str, Any] = {}
    methods: dict[str, dict[str, Any]] = {}
    sweep: dict[str, Values] = {}
    tune: dict[str, Values] = {}
    tuning: Tuning = Tuning()
    compute: Compute = Compute()
    caption: str = ""
    metrics: Names = ["w2"]


class Experiment(Grid):
    like: str | None = None
    dataset: dict[str, Any] | str | None = None
    title: str = ""
    default: bool = True
    grids: dict[str, dict[str, Any]] = {}
    tables: dict[str, TableLayout] = {}
    figures: dict[str, FigureLayout] = {}


class Config(Strict):
    tier: Literal["smoke", "quick", "desk", "paper"] = "quick"
    results_dir: str = "results"
    data_dir: str = "data"
    run: Names | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    compile: bool = False
    checkpoint_seconds: float = Field(default=300, ge=0)
    on_code_change: Literal["stop", "retrain", "keep"] | None = None
    datasets: dict[str, dict[str, Any]] = {}
    experiments: dict[str, dict[str, Any]] = {}
