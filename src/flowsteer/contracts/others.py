"""The contracts of a projection, an energy and a task."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from flowsteer.contracts.checking import SHAPES, Checks, close, expect, expect_like
from flowsteer.energy import Energy
from flowsteer.projection import Variant, project
from flowsteer.randomness import generator
from flowsteer.sources import Gaussian

BATCH = 16


def projection_checks(variant: Variant) -> Checks:
    def corrected(
        shape: tuple[int, ...], *, flat_energy: bool = False, rows: slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        velocity, gradient = (Gaussian(shape).sample(BATCH, generator(name))[rows] for name in ("velocity", "gradient"))
        value = torch.ones(BATCH)[rows]
        return project(velocity.clone(), gradient * (not flat_energy), value, variant=variant, delta=1), velocity

    for shape in SHAPES:
        yield (
            f"gives a finite velocity for samples of shape {shape}",
            partial(lambda shape: expect_like(*corrected(shape), "The result"), shape),
        )
    yield (
        "corrects nothing where the gradient is zero",
        lambda: expect(
            close(*corrected((2,), flat_energy=True)),
            "There direction and speed are 0, and the velocity has to come back as it is.",
        ),
    )
    yield (
        "treats each sample apart from its batch mates",
        lambda: expect(
            close(corrected((2,))[0][:3], corrected((2,), rows=slice(3))[0]),
            "A sample's result changes with the batch.",
        ),
    )


def energy_checks(energy: Energy) -> Checks:
    x = Gaussian((2,)).sample(BATCH, generator("points"))

    def slope() -> None:
        gradient, step = energy.value_and_gradient(x)[1], 1e-3 * torch.eye(2)
        expect_like(gradient, x, "The gradient")
        differences = torch.stack([energy(x + each) - energy(x - each) for each in step], 1) / 2e-3
        error = (gradient - differences).norm(dim=1) / (1 + differences.norm(dim=1))
        expect(error.median() < 0.02, "The gradient disagrees with finite differences of the values.")

    def floor() -> None:
        lowest = float(energy(Gaussian((2,)).sample(4096, generator("floor"))).min())
        expect(
            lowest >= float(energy.floor) - 1e-4,
            f"J reaches {lowest:.4g}, below its floor. Exact samples need a floor that J never passes.",
        )

    yield "gives one finite value for each point of the plane", lambda: expect_like(energy(x), x[:, 0], "The energy")
    yield "has a gradient that matches its values", slope
    yield "stays at or above its floor", floor
    yield (
        "treats each sample apart from its batch mates",
        lambda: expect(close(energy(x)[:3], energy(x[:3])), "A point's energy changes with the batch."),
    )


def task_checks(task: Any) -> Checks:
    def draws(sample: Callable, name: str) -> None:
        first = sample(BATCH, generator())
        expect_like(first, task.source.sample(BATCH, generator()), f"The {name}'s sample, beside the source's,")
        expect(
            first.ndim == 2 and len(first) == BATCH and first.dtype == torch.float32,
            "It has to be float32, of shape (count, D).",
        )
        expect(
            torch.equal(first, sample(BATCH, generator())),
            "Two draws with one generator state differ. Pass the generator to every draw.",
        )

    for name in ("source", "target"):
        yield (
            f"draws its {name} from the generator that it is given",
            partial(lambda name: draws(getattr(task, name).sample, name), name),
        )
