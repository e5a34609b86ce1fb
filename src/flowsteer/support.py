"""The points that Monte Carlo guidance averages over."""

from typing import NamedTuple

from torch import Tensor


class Support(NamedTuple):
    """Data of shape (1, N, ...), or (B, N, ...) where each sample has its own; under OT, with its noise."""

    points: Tensor
    starts: Tensor | None = None
