"""Energy Matching: one potential V(x), without time, whose negative gradient is the velocity.

Phase 1 is flow matching on -grad V. Phase 2 adds contrastive divergence against Langevin chains, whose temperature is 0
before tau, rises to its most at t = 1 and stays there. Source: Balcerak et al. (2025).
"""

from typing import Any

import torch
from torch import Tensor

from flowsteer.fields import flat
from flowsteer.objectives.flow_matching import interpolant
from flowsteer.pieces.facts import piece
from flowsteer.randomness import generator
from flowsteer.training import Batch, Draw, Loss

PATH_NOISE = 0.1
CHAIN_SECONDS = 2.0


def temperature(t: Tensor, tau: float, hottest: float) -> Tensor:
    return hottest * ((t - tau) / max(1 - tau, 1e-6)).clamp(0, 1)


def with_shocks(draw: Draw, seed: int, chain_steps: int) -> Draw:
    """Add the path's noise, and that of each Langevin step."""

    def drawn(step: int) -> Batch:
        batch = draw(step)
        count, *shape = batch["data"].shape
        shocks = torch.randn(count, 1 + chain_steps, *shape, generator=generator("shocks", seed, step))
        return batch | {"shocks": shocks}

    return drawn


@piece(name="energy_matching")
def energy_matching_loss(tau: float = 1.0, hottest: float = 0.0, contrast: float = 0.0) -> Loss:
    """The defaults give phase 1."""

    def of_batch(network: Any, batch: Batch) -> Tensor:
        x = interpolant(batch) + PATH_NOISE * batch["shocks"][:, 0]
        error = flat(network.slope(x) + batch["data"] - batch["noise"]).square().mean(1)
        loss = (error * (1 - temperature(batch["t"], tau, 1.0))).mean()
        if contrast:
            negatives = _chains(network, batch, tau, hottest)
            loss = loss + contrast * (network(batch["data"]).mean() - network(negatives).mean())
        return loss

    return of_batch


@torch.no_grad()
def _chains(network: Any, batch: Batch, tau: float, hottest: float) -> Tensor:
    """Half of the chains start hot from data; the rest start from noise and warm up as they go."""
    half, shocks = len(batch["data"]) // 2, batch["shocks"][:, 1:]
    x = torch.cat([batch["data"][:half], batch["noise"][half:]])
    steps = shocks.shape[1]
    size = CHAIN_SECONDS / steps
    heat = temperature(torch.linspace(0, 1, steps, device=x.device), tau, hottest).repeat(len(x), 1)
    heat[:half] = hottest
    kicks = shocks * (2 * size * heat).sqrt().view(*heat.shape, *[1] * (x.ndim - 1))
    for kick in kicks.unbind(1):
        x = kick.add(x).sub_(network.slope(x), alpha=size)
    return x
