"""Integrates dx/dt = field(x, t) from noise at t = 0 to data at t = 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import cast

import torch
from torch import Tensor

from flowsteer.fields import Field, time_on, velocity_of, widened

Observer = Callable[[Tensor, Tensor, Tensor], None]


class Diverged(ArithmeticError):
    """The state left the finite numbers, or the adaptive solver found no step small enough."""


@dataclass(frozen=True)
class Span:
    """The time that a solver has to cover. `observe` is told (x, t, velocity) at the start of each step."""

    steps: int
    until: float
    tolerance: float
    observe: Observer | None

    @property
    def size(self) -> float:
        return self.until / self.steps

    def march(self, field: Field, x: Tensor, slope: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        """Equal steps, each along `slope(x, velocity, t, next t)`."""
        times = (torch.arange(self.steps + 1, dtype=torch.float64) * self.until / self.steps).to(x.dtype)
        for t, after in pairwise(time_on(x.device, each) for each in times):
            velocity = field(x, t)
            if self.observe is not None:
                self.observe(x, t, velocity)
            x = x.add(slope(x, velocity, t, after), alpha=self.size)
        return x


Solver = Callable[[Field, Tensor, Span], Tensor]


@torch.no_grad()
def sample(
    field: Field,
    noise: Tensor,
    *,
    steps: int,
    solver: str | Solver = "euler",
    until: float = 1.0,
    tolerance: float = 1e-5,
    observe: Observer | None = None,
) -> Tensor:
    """Carry `noise`, of shape (B, ...), along `field`.

    Args:
        steps: equal steps from 0 to `until`. dopri5 chooses its own.
        tolerance: dopri5's absolute and relative tolerance, which every sample has to meet.
        observe: called with (x, t, velocity) at the start of each step.

    >>> sample(lambda x, t: 2 * t + 0 * x, torch.zeros(1, 1), steps=4, solver="midpoint")
    tensor([[1.]])
    """
    if not isinstance(noise, Tensor) or not noise.is_floating_point() or noise.ndim == 0:
        raise ValueError("noise must be a floating-point tensor of shape (B, ...).")
    if isinstance(steps, bool) or not isinstance(steps, Integral) or steps < 1:
        raise ValueError(f"steps must be a whole number of at least 1, not {steps!r}.")
    if not 0 < until < math.inf:
        raise ValueError(f"until must be a positive time, not {until!r}.")
    if isinstance(solver, str):
        from flowsteer.pieces.catalogue import find_ours

        solver = cast(Solver, find_ours("solver", solver))

    def velocity_at(state: Tensor, t: Tensor) -> Tensor:
        return velocity_of(field, state.to(noise.dtype), t).to(state.dtype)

    # Half precision cannot tell neighbouring times apart or add up small steps, so both are kept wider.
    return solver(velocity_at, widened(noise), Span(steps, until, tolerance, observe)).to(noise.dtype)
