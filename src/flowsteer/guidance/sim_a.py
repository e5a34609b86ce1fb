"""sim-A: c = scale s(t) H^T (r_t^2 H H^T + sigma^2 I)^-1 (y - H x^). Source: Feng et al. (2025)."""

from torch import Tensor

from flowsteer.fields import Field, end_point
from flowsteer.guidance.schedules import strength
from flowsteer.measurement import Measurement


def sim_a(
    field: Field, measurement: Measurement, *, scale: float = 1.0, schedule: str = "linear", spread: float = 1.0
) -> Field:
    gain = strength(scale, schedule)

    def guided(x: Tensor, t: Tensor) -> Tensor:
        velocity = field(x, t)
        return velocity + gain(t) * measurement.posterior_slope(end_point(x, t, velocity), t, spread)

    return guided
