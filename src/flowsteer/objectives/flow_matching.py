"""Flow matching: regress u(x_t, t, c) on x1 - x0 along x_t = (1 - t) x0 + t x1. Source: Lipman et al. (2023)."""

from collections.abc import Callable

import torch
from torch import Tensor

from flowsteer.fields import per_sample
from flowsteer.pieces.facts import piece
from flowsteer.training import Batch


def interpolant(batch: Batch, time: str = "t") -> Tensor:
    return torch.lerp(batch["noise"], batch["data"], per_sample(batch[time], batch["data"]))


@piece(name="flow_matching")
def flow_matching_loss(network: Callable[..., Tensor], batch: Batch) -> Tensor:
    condition = [batch["condition"]] if "condition" in batch else []
    velocity = network(interpolant(batch), batch["t"], *condition)
    return torch.nn.functional.mse_loss(velocity.float(), batch["data"] - batch["noise"])
