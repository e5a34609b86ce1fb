"""The contract of a guidance."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from flowsteer.contracts.checking import SHAPES, Checks, close, expect, expect_like
from flowsteer.energy import Energy
from flowsteer.fields import Field, flat
from flowsteer.loading import call_with
from flowsteer.measurement import Measurement
from flowsteer.randomness import generator
from flowsteer.selection import Selection
from flowsteer.sources import Gaussian
from flowsteer.support import Support

BATCH = 6
Method = Callable[..., Any]


@dataclass(frozen=True)
class _Halving:
    measured: int

    def forward(self, x: Tensor) -> Tensor:
        return x / 2

    def adjoint(self, y: Tensor) -> Tensor:
        return y / 2

    def solve(self, residual: Tensor, r2: Tensor, noise_variance: float) -> Tensor:
        return residual / (r2 / 4 + noise_variance)


def offers(shape: tuple[int, ...], rows: slice = slice(None)) -> dict[str, Any]:
    """A small problem that has everything a guidance can ask for."""
    source = Gaussian(shape)
    observed, points = source.sample(BATCH, generator("observed"))[rows], source.sample(64, generator("support"))

    def field(shift: float) -> Field:
        return lambda x, t: torch.tanh(x + shift) * (1 + t) - x.flip(-1) / 2

    def energy(centre: float) -> Energy:
        return Energy(lambda x: flat(x - centre).square().mean(1))

    fields = {
        name: field(at / 3) for at, name in enumerate(("field", "unconditional", "weak", "correction", "exact_field"))
    }
    return fields | {
        "energy": energy(1.0),
        "decoy": energy(-1.0),
        "log_partition": lambda x, t: flat(x * t).sin().sum(1),
        "measurement": Measurement(_Halving(observed[0].numel()), observed, 0.1),
        "source": source,
        "support": lambda count: Support(points[None, :count]),
        "seed": 0,
    }


def checks(method: Method) -> Checks:
    settings = inspect.signature(method).parameters
    for shape in SHAPES:
        yield f"gives a finite velocity for samples of shape {shape}, from t = 0 to 1", partial(_finite, method, shape)
    yield "leaves its input unchanged, and repeats itself", partial(_pure, method)
    yield "treats each sample apart from its batch mates", partial(_separate, method)
    for name, neutral in (("w", 1.0), ("scale", 0.0)):
        if name in settings:
            yield f"is the plain field at {name} = {neutral:g}", partial(_neutral, method, {name: neutral})


def _state(shape: tuple[int, ...]) -> Tensor:
    return Gaussian(shape).sample(BATCH, generator("state"))


@torch.no_grad()
def _velocity(method: Method, x: Tensor, t: float, rows: slice = slice(None), **settings: float) -> Tensor:
    guided = call_with(method, offers(tuple(x.shape[1:]), rows), settings)
    if isinstance(guided, Selection):
        weights = guided.log_weights(torch.stack([x[rows]] * guided.candidates, 1))
        expect_like(weights, x.new_zeros(len(x[rows]), guided.candidates), "The selection's log weights")
        guided = guided.field
    expect(callable(guided), f"It returns a {type(guided).__name__}. A guidance returns a field, (x, t) -> velocity.")
    return guided(x[rows], torch.tensor(t))


def _finite(method: Method, shape: tuple[int, ...]) -> None:
    for t in (0.0, 0.5, 1.0):
        expect_like(_velocity(method, _state(shape), t), _state(shape), f"The velocity at t = {t:g}")


def _pure(method: Method) -> None:
    x = _state((2,))
    first = _velocity(method, x, 0.5).clone()
    expect(torch.equal(x, _state((2,))), "It changed x in place, which the solver still needs.")
    expect(
        close(first, _velocity(method, x, 0.5)),
        "Two runs differ. Ask for `seed`, and draw from a generator seeded with it.",
    )


def _separate(method: Method) -> None:
    together, apart = (_velocity(method, _state((2,)), 0.5, rows) for rows in (slice(None), slice(2, 4)))
    expect(
        close(together[2:4], apart),
        "A sample's velocity changes with the batch. Reduce over each sample's own coordinates only.",
    )


def _neutral(method: Method, settings: dict[str, float]) -> None:
    plain = offers((2,))["field"](_state((2,)), torch.tensor(0.5))
    expect(
        close(_velocity(method, _state((2,)), 0.5, slice(None), **settings), plain),
        "It differs from field(x, t), which sweeps take for granted.",
    )
