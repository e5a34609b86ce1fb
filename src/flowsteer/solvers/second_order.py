"""The two-stage Runge-Kutta methods."""

from torch import Tensor

from flowsteer.fields import Field, on_host, time_on
from flowsteer.pieces.facts import piece
from flowsteer.sampling import Span


@piece(title="midpoint", calls=2)
def midpoint(field: Field, x: Tensor, span: Span) -> Tensor:
    def slope(x: Tensor, velocity: Tensor, t: Tensor, after: Tensor) -> Tensor:
        return field(x.add(velocity, alpha=span.size / 2), time_on(x.device, (on_host(t) + on_host(after)) / 2))

    return span.march(field, x, slope)


@piece(title="Heun", calls=2)
def heun(field: Field, x: Tensor, span: Span) -> Tensor:
    def slope(x: Tensor, velocity: Tensor, t: Tensor, after: Tensor) -> Tensor:
        return (velocity + field(x.add(velocity, alpha=span.size), after)) / 2

    return span.march(field, x, slope)
