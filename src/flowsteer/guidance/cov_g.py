"""cov-G: c = -scale s(t) grad_x J(x + (1 - t) u(x, t)), through the network. Source: Feng et al. (2025)."""

from torch import Tensor

from flowsteer.energy import Energy
from flowsteer.fields import Field
from flowsteer.guidance.pullback import pull_back
from flowsteer.guidance.schedules import strength


def cov_g(field: Field, energy: Energy, *, scale: float = 1.0, schedule: str = "linear") -> Field:
    gain = strength(scale, schedule)

    def guided(x: Tensor, t: Tensor) -> Tensor:
        velocity, slope = pull_back(field, x, t, lambda predicted: energy.value_and_gradient(predicted)[1])
        return velocity - gain(t) * slope

    return guided
