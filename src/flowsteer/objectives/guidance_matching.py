"""Losses for guidance that is learned. Batches carry `energy`, J of each data point.

With d = x1 - x0, r = exp(-J(x1)) and rho = r / Z(x_t, t). Source: Feng et al. (2025); CEG is Lu et al. (2023).

    Z     (Z - r)^2
    gm    |g - (rho - 1) d|^2
    vgm   |g + u - rho d|^2
    rgm   rho |g + u - d|^2
    mrgm  r |g + u - d|^2, which needs no Z
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from flowsteer.errors import unknown
from flowsteer.fields import Field, flat, per_sample
from flowsteer.objectives.flow_matching import interpolant
from flowsteer.pieces.facts import piece
from flowsteer.training import Batch, Loss

LOSSES = ("gm", "vgm", "rgm", "mrgm")


@piece(name="guidance_matching")
def correction_loss(flow: Field, loss: str) -> Loss:
    """Z and g are fitted side by side, and g sees Z as a constant."""
    if loss not in LOSSES:
        raise unknown("loss", loss, LOSSES)

    def of_batch(network: Any, batch: Batch) -> Tensor:
        x, t, step = interpolant(batch), batch["t"], batch["data"] - batch["noise"]
        reward = torch.exp(-batch["energy"])
        correction, fit = network(x, t), torch.zeros_like(reward)
        weight = reward
        if loss != "mrgm":
            partition = network.log_partition(x, t).exp()
            fit, weight = (partition - reward).square(), reward / (partition.detach() + 1e-8)
        if loss == "gm":
            return (fit + _squares(correction - per_sample(weight - 1, x) * step)).mean()
        with torch.no_grad():
            base = flow(x, t)
        if loss == "vgm":
            return (fit + _squares(correction + base - per_sample(weight, x) * step)).mean()
        return (fit + weight * _squares(correction + base - step)).mean()

    return of_batch


@piece(name="contrastive_energy")
def contrastive_energy_loss(network: Callable[..., Tensor], batch: Batch) -> Tensor:
    """Cross-entropy between softmax(-J) and softmax(f) over the batch, so that f is log Z_t up to a constant."""
    scores = network(interpolant(batch), batch["t"]).float()
    return -(torch.softmax(-batch["energy"], 0) * torch.log_softmax(scores, 0)).sum()


def _squares(error: Tensor) -> Tensor:
    return flat(error).square().mean(1)
