"""The independent coupling: noise i goes with datum i. Source: Lipman et al. (2023)."""

import torch
from torch import Tensor


def independent(noise: Tensor, data: Tensor) -> Tensor:
    return torch.arange(len(data), device=noise.device)
