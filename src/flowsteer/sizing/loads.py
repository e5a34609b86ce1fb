"""What a job asks of its GPU, as a recipe says it, and what counting that gives."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from flowsteer.pieces.values import Settings
from flowsteer.settings import Optimiser, Precision, Solving

# The rest of a card is left to CUDA itself, to fragments, and to what a coupling keeps there.
USABLE = 0.8
# The environment tells a job what card to fit into, so that no hash does.
CARD_GB = "FLOWSTEER_CARD_GB"
# Passes are measured on these two batches, and a straight line gives any other.
PROBED = (2, 4)
Kind = Literal["flow_step", "student_step", "call", "pullback", "value", "value_gradient", "decode", "dinov2"]


@dataclass(frozen=True)
class Pass:
    """One use of a network on one batch. `network` is an architecture, with its class's entry under `kind`."""

    kind: Kind
    network: Settings
    precision: Precision = "float32"

    @cached_property
    def key(self) -> str:
        settings = " ".join(f"{name}={value}" for name, value in sorted(self.network.items()))
        return f"{self.kind} {'bf16' if self.precision == 'bf16' else 'float32'} {settings}"


class Load(NamedTuple):
    """`samples` go through a pass, `batch` at a time."""

    through: Pass
    samples: float
    batch: int


class Effort(NamedTuple):
    """How a row draws one sample: `repeats` times side by side, by `calls` of its flow, `backward` with a gradient."""

    solving: Solving
    repeats: int
    calls: float
    backward: float
    needs: Sequence[str]
    settings: Settings

    @property
    def passes(self) -> float:
        return self.repeats * (self.calls + 2 * self.backward)


class Count(NamedTuple):
    """Operations of two kinds, the bytes that all other kernels move, the kernels, and the most bytes held at once."""

    matmul: float = 0
    convolution: float = 0
    moved: float = 0
    launches: float = 0
    peak: float = 0


class Counted(NamedTuple):
    """A pass at any batch. `weights` are the network's bytes, which no `peak` includes."""

    weights: int
    fixed: Count
    each: Count

    def at(self, batch: int) -> Count:
        return Count(*(fixed + batch * each for fixed, each in zip(self.fixed, self.each, strict=True)))


def line_through(values: Iterable[float]) -> tuple[float, float]:
    """From the values at the `PROBED` batches: the part that is fixed, and the part of each sample."""
    small, large = values
    each = (large - small) / (PROBED[1] - PROBED[0])
    return small - PROBED[0] * each, each


def training_state(weights: int, optimiser: Optimiser, devices: int) -> int:
    """The bytes of the weights, their gradients, Adam's moments, the average, and the buckets that devices exchange."""
    return weights * (4 + bool(optimiser.ema) + (devices > 1))


def largest_piece(share: int, fixed: float, each: float, card_gb: float) -> int:
    """The `micro_batch` that cuts a device's `share` of a batch into the fewest even pieces that fit the card."""
    most = max(1, int((USABLE * card_gb * 1e9 - fixed) // max(each, 1)))
    return math.ceil(share / math.ceil(share / most))
