"""How to train and how to sample. The same frozen records go from the config to the trainer and the solver."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from flowsteer.pieces.values import Count, Fraction, Real, Strict, Whole

MOST_OT_BATCH = 16_384
Precision = Literal["strict", "float32", "bf16"]
Batch = Annotated[Count, Field(le=1_000_000)]


class Optimiser(Strict):
    """How weights move, and their exponential moving average."""

    added: ClassVar = {"optimiser": "adamw"}

    optimiser: Literal["adamw", "muon"] = "adamw"
    steps: Count = 1000
    batch: Batch = 256
    lr: Real = Field(default=1e-3, gt=0)
    decay: Literal["constant", "cosine"] = "constant"
    warmup: Whole = Field(default=0, ge=0)
    ema: Fraction = 0.0
    beta2: Fraction = 0.999
    weight_decay: Real = Field(default=0.0, ge=0)
    clip: Real | None = Field(default=None, gt=0)
    precision: Precision = "float32"
    micro_batch: Batch | None = None

    @staticmethod
    def within(training: "Optimiser") -> "Optimiser":
        """Less whatever a subclass adds."""
        return Optimiser.model_construct(**{name: getattr(training, name) for name in Optimiser.model_fields})

    def rate(self, step: int) -> float:
        rise = min(1.0, (step + 1) / (self.warmup + 1))
        return self.lr * rise * ((1 + math.cos(math.pi * step / self.steps)) / 2 if self.decay == "cosine" else 1)


class Training(Optimiser):
    """For a model that learns from noise paired with data."""

    ot_batch: Annotated[Count, Field(le=MOST_OT_BATCH)] | None = None
    label_dropout: Fraction = 0.0
    time: Literal["uniform", "logit_normal"] = "uniform"
    pairs: Annotated[Batch, Field(ge=2)] = 2048

    @model_validator(mode="after")
    def _batches_fit(self) -> Self:
        if self.ot_batch and max(self.ot_batch, self.batch) % min(self.ot_batch, self.batch):
            raise ValueError(f"ot_batch ({self.ot_batch}) must be a multiple or a divisor of batch ({self.batch}).")
        return self


class Solving(Strict):
    """All that decides a sample, apart from the methods. `solver` is a name: see flowsteer.solvers."""

    steps: Annotated[Count, Field(le=100_000)] = 32
    solver: str = "euler"
    until: Real = Field(default=1.0, gt=0)
    tolerance: Real = Field(default=1e-5, gt=0)
    precision: Precision = "float32"
    batch: Batch = 4096
    trail_samples: Whole = Field(default=64, ge=0)
    trail_times: Whole = Field(default=17, ge=2, le=100_001)
