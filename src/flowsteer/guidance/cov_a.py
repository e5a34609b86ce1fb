"""cov-A: c = -scale s(t) (grad J)(x^) at the predicted end point x^ = x + (1 - t) u, with no backward pass through u.

Source: Feng et al. (2025).
"""

from torch import Tensor

from flowsteer.energy import Energy
from flowsteer.fields import Field, end_point
from flowsteer.guidance.schedules import strength


def cov_a(field: Field, energy: Energy, *, scale: float = 1.0, schedule: str = "linear") -> Field:
    gain = strength(scale, schedule)

    def guided(x: Tensor, t: Tensor) -> Tensor:
        velocity = field(x, t)
        return velocity - gain(t) * energy.value_and_gradient(end_point(x, t, velocity))[1]

    return guided
