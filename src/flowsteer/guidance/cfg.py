"""Classifier-free guidance on every channel: v = v_u + w(t) (v_c - v_u). Source: Ho and Salimans (2022).

The ramps raise the weight towards the data and keep its mean over time at w.
"""

import math

import torch
from torch import Tensor

from flowsteer.errors import unknown
from flowsteer.fields import Field

RAMPS = {"constant": torch.ones_like, "linear": lambda t: 2 * t, "cosine": lambda t: 1 - torch.cos(math.pi * t)}


def cfg(field: Field, unconditional: Field, *, w: float = 2.0, ramp: str = "constant") -> Field:
    if ramp not in RAMPS:
        raise unknown("ramp", ramp, RAMPS)
    if w == 1:
        return field

    def guided(x: Tensor, t: Tensor) -> Tensor:
        conditional = field(x, t)
        return conditional + (w - 1) * RAMPS[ramp](t) * (conditional - unconditional(x, t))

    return guided
