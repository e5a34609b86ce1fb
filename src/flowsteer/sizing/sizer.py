"""Turns a job's loads into seconds and memory on one kind of card.

counts.json holds the counts of the presets' passes, so that a run is planned without torch.
scripts/count_passes.py writes it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flowsteer.settings import Optimiser
from flowsteer.sizing.loads import USABLE, Count, Counted, Load, Pass, largest_piece, training_state
from flowsteer.sizing.paces import Paces
from flowsteer.storage.files import read_json

COUNTS = Path(__file__).with_name("counts.json")
# What a GPU multiplies in, under each `precision`.
ARITHMETIC = {"strict": "float32", "float32": "tf32", "bf16": "bf16"}
# How often clipping, AdamW and the average read or write something of the weights' size in a step.
UPDATE_TRAFFIC = 13


class Size(NamedTuple):
    """`gpu_gb` is the card that a job needs, and `micro_batch` is 0 for a job that trains nothing."""

    seconds: float
    gpu_gb: float
    micro_batch: int = 0


@cache
def shipped_counts() -> dict[str, Counted]:
    counts = read_json(COUNTS).items()
    return {key: Counted(weights, Count(*fixed), Count(*each)) for key, (weights, fixed, each) in counts}


@dataclass
class Sizer:
    """A pass that is not among the `known` is given to `count`. Without that, its job has no size."""

    paces: Paces
    card_gb: float
    count: Callable[[Pass], Counted] | None = None
    known: dict[str, Counted] = field(default_factory=lambda: dict(shipped_counts()))

    def of_training(self, step: Pass, train: Optimiser, devices: int) -> Size | None:
        """The exchange of gradients is taken to hide behind the backward pass."""
        if (counted := self._counted(step)) is None:
            return None
        share = math.ceil(train.batch / devices)
        held = training_state(counted.weights, train, devices)
        piece = train.micro_batch or largest_piece(share, held + counted.fixed.peak, counted.each.peak, self.card_gb)
        piece = min(piece, share)
        seconds = share / piece * self.seconds(step, counted.at(piece))
        seconds += UPDATE_TRAFFIC * counted.weights / self.paces.bytes_a_second
        return Size(train.steps * seconds, _card_for(held + counted.at(piece).peak), piece)

    def of_loads(self, loads: Sequence[Load]) -> Size | None:
        """All their networks stay on the card."""
        seconds, peak, weights = 0.0, 0.0, {}
        for through, samples, batch in loads:
            if (counted := self._counted(through)) is None:
                return None
            count, weights[through.key] = counted.at(batch), counted.weights
            seconds, peak = seconds + samples / batch * self.seconds(through, count), max(peak, count.peak)
        return Size(seconds, _card_for(sum(weights.values()) + peak)) if loads else None

    def seconds(self, through: Pass, count: Count) -> float:
        """The host launches kernels while the card works, so the slower of the two sets the pace."""
        paces, arithmetic = self.paces, ARITHMETIC[through.precision]
        working = count.matmul / getattr(paces.matmul, arithmetic) + count.moved / paces.bytes_a_second
        working += count.convolution / getattr(paces.convolution, arithmetic)
        return max(working, count.launches * paces.launch_seconds)

    def _counted(self, wanted: Pass) -> Counted | None:
        if wanted.key not in self.known and self.count:
            self.known[wanted.key] = self.count(wanted)
        return self.known.get(wanted.key)


def _card_for(held: float) -> float:
    return held / USABLE / 1e9
