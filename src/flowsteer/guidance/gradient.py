"""Gradient guidance: c = -scale s(t) grad J(x_t). With J = -log p(y | x) it is classifier guidance.

Source: Lyapunov Guidance, Algorithm 1; Dhariwal and Nichol (2021).
"""

from torch import Tensor

from flowsteer.energy import Energy
from flowsteer.fields import Field
from flowsteer.guidance.schedules import strength


def gradient(field: Field, energy: Energy, *, scale: float = 1.0, schedule: str = "linear") -> Field:
    gain = strength(scale, schedule)

    def guided(x: Tensor, t: Tensor) -> Tensor:
        return field(x, t) - gain(t) * energy.value_and_gradient(x)[1]

    return guided
