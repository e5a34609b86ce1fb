"""How the strength of an approximate guidance changes with time.

The first four schedules are those of Feng et al. (2025). `score` and `variance` are ours: theirs are 1 / (t + 0.1) - 1
and its square, which changes sign at t = 0.9.
"""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from flowsteer.errors import unknown

Schedule = Callable[[Tensor], Tensor]
ScheduleName = Literal["constant", "linear", "cosine", "exponential", "score", "variance"]

SCHEDULES: dict[ScheduleName, Schedule] = {
    "constant": torch.ones_like,
    "linear": lambda t: 1 - t,
    "cosine": lambda t: torch.cos(math.pi * t / 2),
    "exponential": lambda t: (torch.exp(-t) - math.exp(-1)) / (1 - math.exp(-1)),
    # (1 - t) / t turns a score into a velocity; 0.1 keeps it finite at the start.
    "score": lambda t: (1 - t) / (t + 0.1),
    "variance": lambda t: ((1 - t) / (t + 0.1)).square(),
}


def strength(scale: float, schedule: ScheduleName) -> Schedule:
    if schedule not in SCHEDULES:
        raise unknown("schedule", schedule, SCHEDULES)
    return lambda t: scale * SCHEDULES[schedule](t)
