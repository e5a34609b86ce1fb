"""The one sampler: integrate dx/dt = field(x, t) from noise at t = 0 to data at t = 1."""

import math
from collections.abc import Callable
from itertools import pairwise
from numbers import Integral

import torch
from torch import Tensor

from flowsteer.errors import unknown
from flowsteer.fields import Field

Observer = Callable[[Tensor, Tensor, Tensor], None]
SOLVERS = ("euler", "midpoint", "heun", "dopri5")
MOST_ADAPTIVE_STEPS = 1000


class Diverged(ArithmeticError):
    """The state left the finite numbers, or the adaptive solver found no step small enough."""


@torch.no_grad()
def sample(
    field: Field,
    noise: Tensor,
    *,
    steps: int,
    solver: str = "euler",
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
    if solver not in SOLVERS:
        raise unknown("solver", solver, SOLVERS)
    if not 0 < until < math.inf:
        raise ValueError(f"until must be a positive time, not {until!r}.")
    # Half precision cannot tell neighbouring times apart or add up small steps, so the state is kept wider.
    x = noise.to(torch.promote_types(noise.dtype, torch.float32))

    def velocity_at(state: Tensor, t: Tensor) -> Tensor:
        velocity = field(state.to(noise.dtype), t.to(noise.dtype))
        if not isinstance(velocity, Tensor) or velocity.shape != state.shape:
            found = tuple(velocity.shape) if isinstance(velocity, Tensor) else type(velocity).__name__
            raise ValueError(f"The field must return a tensor shaped like x, {tuple(state.shape)}, not {found}.")
        return velocity.to(state.dtype)

    if solver == "dopri5":
        return _adaptive(velocity_at, x, until, tolerance, observe).to(noise.dtype)
    size = until / steps
    times = (torch.arange(steps + 1, dtype=torch.float64) * until / steps).to(x)
    for t, after in pairwise(times):
        velocity = velocity_at(x, t)
        if observe is not None:
            observe(x, t, velocity)
        if solver == "midpoint":
            velocity = velocity_at(x.add(velocity, alpha=size / 2), (t + after) / 2)
        elif solver == "heun":
            velocity = (velocity + velocity_at(x.add(velocity, alpha=size), after)) / 2
        x = x.add(velocity, alpha=size)
    return x.to(noise.dtype)


class _Equation:
    """A field as torchdiffeq wants it. The last stage of an accepted step is the start of the next."""

    def __init__(self, field: Field, until: float, observe: Observer | None) -> None:
        self.field, self.until, self.observe = field, until, observe
        self.start: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, t: Tensor, x: Tensor) -> Tensor:
        t = t.clamp_max(self.until)
        self.latest = (x, t, self.field(x, t))
        self.start = self.start or self.latest
        return self.latest[2]

    def callback_accept_step(self, t: Tensor, x: Tensor, size: Tensor) -> None:
        if self.observe is not None and self.start is not None:
            self.observe(*self.start)
        self.start = self.latest


def _adaptive(field: Field, x: Tensor, until: float, tolerance: float, observe: Observer | None) -> Tensor:
    from torchdiffeq import odeint

    times = torch.tensor([0.0, until], dtype=torch.float64, device=x.device)
    options = {
        "step_t": times[1:],  # Without it the last step would ask the field about times beyond the end.
        "max_num_steps": MOST_ADAPTIVE_STEPS,
        "norm": lambda error: error.reshape(len(x), -1).square().mean(1).amax().sqrt(),
    }
    try:
        return odeint(_Equation(field, until, observe), x, times, rtol=tolerance, atol=tolerance, options=options)[-1]
    except AssertionError as error:
        if str(error).startswith(("underflow in dt", "non-finite values", "max_num_steps")):
            raise Diverged(f"dopri5 failed: {str(error).splitlines()[0][:60]}") from error
        raise
