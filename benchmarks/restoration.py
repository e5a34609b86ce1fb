"""Time to one PSNR in inpainting with google/ddpm-cifar10-32: our solvers against deepinv's samplers.

Every method keeps its default settings, and climbs one ladder of steps. The goal is half a decibel under the best that
the weaker side reaches. FLOWSTEER_CIFAR names a zip of CIFAR-10 images in the folders test/CLASS.
"""

import os
import sys
import zipfile
from collections.abc import Callable, Iterator

import deepinv
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchmarks.harness import Row, best_of
from flowsteer import Loop, open_model
from flowsteer.domains.inverse.operators import inpainting
from flowsteer.metrics.pixels import psnr
from flowsteer.randomness import generator
from flowsteer.samplers.flower import flower
from flowsteer.samplers.pnp_flow import pnp_flow

MODEL, SHAPE, NOISE, LADDER, SLACK = "google/ddpm-cifar10-32", (3, 32, 32), 0.05, (2, 3, 4, 6, 8, 12, 16, 24), 0.5
Methods = dict[str, Callable[[int], Tensor]]


def rows() -> Iterator[Row]:
    if "FLOWSTEER_CIFAR" not in os.environ:
        print("Inpainting is left out: set FLOWSTEER_CIFAR to a zip of CIFAR-10 images.", file=sys.stderr)
        return
    images, operator = _one_of_each_class(), inpainting(SHAPE)
    noisy = images + 2 * NOISE * torch.randn(images.shape, generator=generator())
    model, measurement = open_model(MODEL), operator.measurement(operator.forward(noisy), 2 * NOISE)

    def loop(steps: int) -> Loop:
        return Loop(torch.arange(len(images)), SHAPE, steps)

    ours = {
        "flower": lambda steps: flower(model.field, measurement, loop(steps)),
        "pnp_flow": lambda steps: pnp_flow(model.field, measurement.energy(), model.source, loop(steps)),
    }
    visible = operator.adjoint(operator.forward(torch.ones(1, *SHAPE)))
    sides = [_climbed(methods, images) for methods in (ours, _peers(noisy, visible))]
    goal = min(max(decibels for _, decibels, _ in side) for side in sides) - SLACK
    (seconds, _, name), (theirs, _, peer) = (min(each for each in side if each[1] >= goal) for side in sides)
    yield Row(f"inpainting {len(images)} images to {goal:.1f} dB, by {name}", f"deepinv's {peer}", seconds, theirs, 2)


def _peers(noisy: Tensor, visible: Tensor) -> Methods:
    """deepinv's pixels run from 0 to 1."""
    denoiser, sampling = deepinv.models.DiffusersDenoiserWrapper(MODEL), deepinv.sampling
    physics = deepinv.physics.Inpainting(SHAPE, mask=visible, noise_model=deepinv.physics.GaussianNoise(NOISE))
    samplers = {
        "DDRM": lambda steps: sampling.DDRM(denoiser, np.linspace(1, 0, steps)),
        "DiffPIR": lambda steps: sampling.DiffPIR(denoiser, deepinv.optim.L2(), NOISE, steps),
        # A step has a backward pass, so it gets a third as many.
        "DPS": lambda steps: sampling.DPS(denoiser, num_steps=1 + steps // 3 + (steps < 3), dtype=torch.float32),
    }
    return {
        name: lambda steps, make=make: 2 * make(steps)((noisy + 1) / 2 * visible, physics, seed=1).detach() - 1
        for name, make in samplers.items()
    }


def _climbed(methods: Methods, images: Tensor) -> list[tuple[float, float, str]]:
    """Each run's seconds, PSNR and name."""
    runs = []
    for name, method in methods.items():
        for steps in LADDER:
            seconds, restored = best_of(lambda method=method, steps=steps: method(steps), 1)
            runs.append((seconds, float(psnr(restored.clamp(-1, 1), images).mean()), f"{name} in {steps} steps"))
            print(f"{runs[-1][2]}: {runs[-1][1]:.2f} dB in {seconds:.1f} s", file=sys.stderr)
    return runs


def _one_of_each_class() -> Tensor:
    with zipfile.ZipFile(os.environ["FLOWSTEER_CIFAR"]) as archive:
        names = {name.split("/")[1]: name for name in sorted(archive.namelist()) if name.startswith("test/")}
        levels = np.stack([np.array(Image.open(archive.open(name)).convert("RGB")) for name in names.values()])
    return torch.from_numpy(levels).permute(0, 3, 1, 2) / 127.5 - 1
