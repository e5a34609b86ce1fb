"""Lyapunov projections: correct a velocity f so that V falls. Source: Lyapunov Guidance, Algorithm 1.

With g = grad V, every variant is written in the unit direction n = g / |g| and the demanded speed a = delta V / |g|,
or a = margin / |g| for `as`. That is the paper's formula divided through by |g|, and it neither overflows nor divides
by zero.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

import torch
from torch import Tensor

from flowsteer.energy import Energy, require_energy
from flowsteer.fields import Field, dot, flat, per_sample, velocity_of
from flowsteer.pieces.facts import Positive, Setting, piece

Variant = Callable[[Tensor, Tensor, Tensor], Tensor]
Rate = Annotated[float | Literal["prescribed"], Setting(at_least=0, search=(0.01, 100), shown=True)]
Margin = Annotated[float, Setting(at_least=0)]
SPEED_MULTIPLE = 4.0
SOURCE = ("lyapunov_guidance",)
SHORTEST_TIME_LEFT = 0.01


@piece(name="none", title="no projection", control="no projection", rated=False)
def unprojected(velocity: Tensor, direction: Tensor, speed: Tensor) -> Tensor:
    return velocity


@piece(title="exponential projection", source=SOURCE)
def es(velocity: Tensor, direction: Tensor, speed: Tensor) -> Tensor:
    """The nearest velocity with g.f <= -delta V."""
    return velocity - direction * (dot(velocity, direction) + speed).clamp_min(0)


@piece(name="as", title="asymptotic projection", source=SOURCE, rated=False)
def asymptotic(velocity: Tensor, direction: Tensor, speed: Tensor, *, margin: Margin = 0.0) -> Tensor:
    """The nearest velocity with g.f <= -margin. The paper has no margin, and its authors' code has 0.05.

    The margin reaches it inside `speed`, as the rate reaches the others.
    """
    return es(velocity, direction, speed)


@piece(title="component-wise projection", source=SOURCE)
def cs(velocity: Tensor, direction: Tensor, speed: Tensor) -> Tensor:
    """The paper's component-wise form, as its authors' code reads it. It guarantees nothing."""
    return velocity - direction * (direction * velocity + speed).clamp_min(0)


@piece(title="strict component-wise projection", source=SOURCE)
def cs_strict(velocity: Tensor, direction: Tensor, speed: Tensor) -> Tensor:
    """Each coordinate does at least its share of the descent, so none ascends and g.f <= -delta V."""
    share = speed * direction
    return torch.where(direction.sign() * (velocity + share) > 0, -share, velocity)


def project(
    velocity: Tensor, gradient: Tensor, value: Tensor, *, variant: str | Variant, delta: float, margin: float = 0.0
) -> Tensor:
    """The bare formula, without a speed limit. `gradient` is grad V and `value` is V, of shape (B,).

    >>> project(torch.tensor([[1.0, 1.0]]), torch.tensor([[1.0, 0.0]]), torch.tensor([2.0]), variant="es", delta=1)
    tensor([[-2.,  1.]])
    """
    if not all(isinstance(given, Tensor) and given.is_floating_point() for given in (velocity, gradient, value)):
        raise ValueError("velocity, gradient and value must be floating-point tensors.")
    if velocity.ndim == 0 or gradient.shape != velocity.shape or value.shape != velocity.shape[:1]:
        shapes = ", ".join(str(tuple(given.shape)) for given in (velocity, gradient, value))
        raise ValueError(f"velocity and gradient need one shape (B, ...) and value the shape (B,), not {shapes}.")
    if (value < 0).any():
        raise ValueError("value must not be negative: it is the energy less its floor, max(J - floor, 0).")
    _check_size("delta", delta)
    _check_size("margin", margin)
    correction = _variant(variant)
    rate = 0.0 if correction is asymptotic else delta
    return _correct(correction, velocity, *_direction_and_speed(gradient, value, rate, margin))


class Demand(NamedTuple):
    """What a projection asks of the velocity at one state."""

    value: Tensor
    direction: Tensor
    speed: Tensor
    limited: Tensor


@dataclass(frozen=True)
class Descent:
    """How fast V has to fall. See `projected` for the arguments."""

    energy: Energy
    delta: float | str = 1.0
    speed_limit: float | None = None
    free: Tensor | None = None
    margin: float = 0.0

    def __post_init__(self) -> None:
        require_energy(self.energy)
        if self.delta != "prescribed":
            _check_size("delta", self.delta, " or 'prescribed'")
        _check_size("margin", self.margin)
        if self.speed_limit is not None and not self.speed_limit > 0:
            raise ValueError(f"speed_limit must be positive, not {self.speed_limit!r}.")

    def __call__(self, x: Tensor, t: Tensor) -> Demand:
        energy, gradient = self.energy.value_and_gradient(x)
        value = self.energy.above_floor(energy)
        # V is flat below the floor, whatever J does there.
        gradient = torch.where(per_sample(value > 0, x), gradient, 0)
        if self.free is not None:
            gradient = gradient * self.free
        rate = 2 / (1 - t).clamp_min(SHORTEST_TIME_LEFT) if isinstance(self.delta, str) else self.delta
        direction, speed = _direction_and_speed(gradient, self.energy.above_local_floor(energy, x), rate, self.margin)
        return Demand(value, direction, speed.clamp_max(self.limit(x)), speed.flatten() > self.limit(x))

    def limit(self, x: Tensor) -> float:
        return self.speed_limit or SPEED_MULTIPLE * math.sqrt(2 * math.prod(x.shape[1:]))

    def under(self, variant: Variant) -> "Descent":
        """`as` takes no rate."""
        return replace(self, delta=0.0) if variant is asymptotic else self


def projected(
    field: Field,
    energy: Energy,
    *,
    variant: str | Variant = "es",
    delta: float | str = 1.0,
    speed_limit: float | None = None,
    free: Tensor | None = None,
    margin: float = 0.0,
) -> Field:
    """Wrap a guided field so that V falls along it.

    Args:
        variant: a name, or a function `(velocity, direction, speed) -> velocity`.
        delta: the rate, or "prescribed" for 2 / (1 - t), which brings V to its floor at t = 1.
        speed_limit: the most speed, in data units, that the rate may demand; unbounded, it explodes wherever V is flat.
            The default is 4 sqrt(2 D), four times the typical speed from unit noise to standardised data.
        free: a mask that is zero on coordinates that must not move.
        margin: a fall of V in unit time that is demanded besides delta V. It is all that `as` demands.
    """
    correction = _variant(variant)
    descent = Descent(energy, delta, speed_limit, free, margin).under(correction)
    if correction is unprojected:
        return field

    def corrected(x: Tensor, t: Tensor) -> Tensor:
        demand = descent(x, t)
        return _correct(correction, velocity_of(field, x, t), demand.direction, demand.speed)

    return corrected


class Constraint:
    """A projection as a study sets it. Here `speed_limit` is in units of the typical speed from noise to data."""

    def __init__(
        self,
        variant: str | Callable[..., Tensor] = unprojected,
        *,
        delta: Rate = 1.0,
        speed_limit: Positive = SPEED_MULTIPLE,
        **own: float | str | None,
    ) -> None:
        correction = _variant(variant)
        # A user's variant keeps a setting of this name to itself.
        self.margin = float(own.pop("margin", None) or 0) if correction is asymptotic else 0.0
        self.variant = partial(correction, **own) if own else correction
        self.delta, self.speed_limit = delta, speed_limit


def _variant(variant: str | Variant) -> Variant:
    if callable(variant):
        return variant
    from flowsteer.pieces.catalogue import find_ours

    return find_ours("projection", variant)


def _check_size(name: str, given: object, otherwise: str = "") -> None:
    if isinstance(given, str) or given is None or not 0 <= float(given) < math.inf:  # type: ignore[arg-type]
        raise ValueError(f"{name} must be a finite number of at least 0{otherwise}, not {given!r}.")


def _direction_and_speed(gradient: Tensor, value: Tensor, rate: float | Tensor, margin: float) -> tuple[Tensor, Tensor]:
    working = torch.promote_types(gradient.dtype, torch.float32)
    rows = flat(gradient).to(working)
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    peak = rows.abs().amax(1, keepdim=True)
    sloped = peak > 0
    peak = torch.where(sloped, peak, 1)
    rows = rows / peak
    length = torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_min(1)
    largest = torch.finfo(working).max / 4
    distance = (value[:, None].to(working) / peak / length).clamp_max(largest)
    demanded = rate * distance + margin / peak / length if margin else rate * distance
    speed = torch.where(sloped, demanded, 0).clamp_max(largest)
    return (rows / length).view(gradient.shape), per_sample(speed, gradient)


def _correct(variant: Variant, velocity: Tensor, direction: Tensor, speed: Tensor) -> Tensor:
    corrected = variant(velocity.to(torch.promote_types(velocity.dtype, direction.dtype)), direction, speed)
    if corrected.dtype == velocity.dtype:
        return corrected
    largest = torch.finfo(velocity.dtype).max
    return corrected.clamp(-largest, largest).to(velocity.dtype)
