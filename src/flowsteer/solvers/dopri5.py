"""The adaptive method of Dormand and Prince, from torchdiffeq. Every sample has to meet the tolerance.

The host decides whether to accept each step, so unlike the other solvers this one waits for a GPU as it goes.
"""

import torch
from torch import Tensor

from flowsteer.fields import Field
from flowsteer.pieces.facts import piece
from flowsteer.sampling import Diverged, Observer, Span

MOST_STEPS = 1000


@piece(title="Dormand-Prince", adaptive=True)
def dopri5(field: Field, x: Tensor, span: Span) -> Tensor:
    from torchdiffeq import odeint

    times = torch.tensor([0.0, span.until], dtype=x.dtype, device=x.device)
    options = {
        "step_t": times[1:],  # Without it the last step would ask the field about times beyond the end.
        "dtype": x.dtype,  # Of its times and step sizes. Some devices have no float64.
        "max_num_steps": MOST_STEPS,
        "norm": lambda error: error.reshape(len(x), -1).square().mean(1).amax().sqrt(),
    }
    equation = _Equation(field, span.until, span.observe)
    try:
        return odeint(equation, x, times, rtol=span.tolerance, atol=span.tolerance, options=options)[-1]
    except AssertionError as error:
        if str(error).startswith(("underflow in dt", "non-finite values", "max_num_steps")):
            raise Diverged(f"dopri5 failed: {str(error).splitlines()[0][:60]}") from error
        raise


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
