"""Time to one validation loss on Fashion-MNIST: Muon against AdamW, each at its best rate, on the same network."""

import sys
from collections.abc import Iterator
from functools import cache, partial

import torch

from benchmarks.harness import Row, best_of
from flowsteer.batches import TrainingSet, paired_batches, rows_of
from flowsteer.couplings.independent import independent
from flowsteer.domains.imaging.builtin import load_builtin
from flowsteer.objectives.flow_matching import flow_matching_loss
from flowsteer.settings import Optimiser
from flowsteer.sources import Gaussian
from flowsteer.storage.weights import build_network
from flowsteer.training import train

SHAPE, BATCH, STEPS, HELD_OUT = (1, 28, 28), 32, 600, 2000
RATES, SHARES = (4e-3, 8e-3, 16e-3, 32e-3), (0.25, 0.32, 0.4, 0.5, 0.63, 0.8, 1)
NETWORKS = {
    "U-Net": {
        "kind": "flowsteer.networks.unet:UNet",
        "width": 24,
        "multipliers": [1, 2],
        "blocks": 1,
        "patch": 2,
        "lean": True,
    },
    "SiT": {"kind": "flowsteer.networks.sit:SiT", "patch": 4},
}


def rows() -> Iterator[Row]:
    pixels = torch.from_numpy(load_builtin("fashion_mnist").grey[:, None]) / 127.5 - 1
    for name, network in NETWORKS.items():
        fitted = cache(partial(_fitted, network, pixels))
        loss, theirs, _ = min(fitted("adamw", rate, STEPS) for rate in RATES)
        # Muon's rate is chosen at half the length. Its run is then the shortest of a fixed ladder that does as well.
        rate = min(fitted("muon", rate, STEPS // 2) for rate in RATES)[2]
        ladder = (fitted("muon", rate, round(share * STEPS)) for share in SHARES)
        ours = next((seconds for reached, seconds, _ in ladder if reached <= loss), float("inf"))
        yield Row(f"{name}, to a validation loss of {loss:.4f}", "our trainer under AdamW", ours, theirs, 2)


def _fitted(architecture: dict, pixels: torch.Tensor, name: str, rate: float, steps: int) -> tuple[float, float, float]:
    """The validation loss, the seconds, and the rate."""

    def batches(images: torch.Tensor, size: int):
        data = TrainingSet(rows_of({"data": images}), len(images), SHAPE, Gaussian(SHAPE))
        return paired_batches(data, independent, batch=size, seed=0)

    network = build_network({**architecture, "shape": SHAPE})
    optimiser = Optimiser(optimiser=name, steps=steps, lr=rate, decay="cosine", warmup=steps // 25, clip=1)
    seconds, _ = best_of(lambda: train(network, flow_matching_loss, batches(pixels[:-HELD_OUT], BATCH), optimiser), 1)
    with torch.no_grad():
        loss = float(flow_matching_loss(network, batches(pixels[-HELD_OUT:], HELD_OUT)(0)))
    print(f"{name} at {rate:g} for {steps} steps: {loss:.4f} in {seconds:.1f} s", file=sys.stderr)
    return loss, seconds, rate
