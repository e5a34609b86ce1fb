"""Adaptive projected guidance, on the predicted data P = x + (1 - t) v. Source: Sadat et al. (2025).

D = P_c - P_u gathers momentum, is cut to a largest norm, and keeps only `eta` of its part along P_c.
The result is P_c + (w - 1) D, turned back into a velocity.
"""

import math
from typing import Annotated

import torch
from torch import Tensor

from flowsteer.fields import Field, dot, end_point, on_host, velocity_of, widened
from flowsteer.pieces.facts import GuidanceWeight, Positive, Setting, piece


@piece(title="APG", source=("sadat2025eliminating",), calls=2)
def apg(
    field: Field,
    unconditional: Field,
    *,
    w: GuidanceWeight = 2.0,
    eta: float = 0.0,
    largest_rms: Positive = 0.25,
    momentum: Annotated[float, Setting(stateful=True)] = 0.0,
) -> Field:
    """`largest_rms` bounds D per coordinate, to suit any dimension. Momentum carries over calls until t = 0."""
    if w == 1:
        return field
    carried: Tensor | float = 0.0

    def guided(x: Tensor, t: Tensor) -> Tensor:
        nonlocal carried
        conditional = widened(velocity_of(field, x, t))
        left = (1 - t).clamp_min(1e-4)
        difference = left * (conditional - velocity_of(unconditional, x, t))
        if momentum:
            carried = difference = difference + (momentum * carried if on_host(t) > 0 else 0)
        largest = largest_rms * math.sqrt(x[0].numel())
        difference = difference * torch.clamp_max(largest / (dot(difference, difference).sqrt() + 1e-12), 1)
        predicted = end_point(x, t, conditional)
        along = dot(difference, predicted) / (dot(predicted, predicted) + 1e-12) * predicted
        return (conditional + (w - 1) * (difference - (1 - eta) * along) / left).to(x.dtype)

    return guided
