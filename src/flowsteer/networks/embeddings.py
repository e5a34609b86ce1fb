"""Embeddings of time and of the condition, shared by the velocity networks."""

import math

import torch
from torch import Tensor, nn


def sinusoids(values: Tensor, size: int, *, period: float = 10_000.0) -> Tensor:
    """Cosines, then sines, of `values` at frequencies that fall from 1 towards 1 / period: (...) -> (..., size)."""
    if size % 2:
        raise ValueError(f"Sinusoidal features come in pairs, so their number must be even, not {size}.")
    # Half precision cannot resolve the phases.
    dtype = torch.promote_types(values.dtype, torch.float32)
    exponents = torch.arange(size // 2, device=values.device, dtype=dtype) / (size // 2)
    phases = values.to(dtype)[..., None] * torch.exp(-math.log(period) * exponents)
    return torch.cat([phases.cos(), phases.sin()], dim=-1)


def two_layers(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))


class TimeEmbedding(nn.Module):
    """Sinusoids of `scale` * t through two layers. A 0-dim t gives one row, which broadcasts over the batch."""

    def __init__(self, *, width: int, features: int = 256, scale: float = 1.0) -> None:
        super().__init__()
        self.features = features
        self.scale = scale
        self.layers = two_layers(features, width)

    def forward(self, t: Tensor) -> Tensor:
        features = sinusoids(t.reshape(-1) * self.scale, self.features)
        return self.layers(features.to(next(self.parameters()).dtype))


class ConditionEmbedding(nn.Module):
    """A table for labels, whose last row is the null label -1, or two layers for vectors, whose null is zero.

    With neither `classes` nor `condition_size` it has no weights and gives zeros.
    """

    def __init__(self, *, width: int, classes: int = 0, condition_size: int = 0) -> None:
        super().__init__()
        if classes and condition_size:
            raise ValueError("A network is conditioned on labels or on vectors: give classes or condition_size.")
        self.classes = classes
        self.condition_size = condition_size
        self.table = nn.Embedding(classes + 1, width) if classes else None
        self.layers = two_layers(condition_size, width) if condition_size else None
        self.zero: Tensor
        self.register_buffer("zero", torch.zeros(1, condition_size or width), persistent=False)

    def forward(self, condition: Tensor | None, batch_size: int = 1) -> Tensor:
        """(batch_size, width). No condition means the null for all, which is embedded once."""
        if condition is None:
            return self._null().expand(batch_size, -1)
        if self.table is not None and condition.ndim == 1 and not condition.is_floating_point():
            return self.table(torch.where(condition == -1, self.classes, condition))
        if self.layers is not None and condition.shape[1:] == (self.condition_size,):
            return self.layers(condition.to(self.zero.dtype))
        raise ValueError(
            f"This network takes {self._expected()}, but got {condition.dtype} of shape {tuple(condition.shape)}."
        )

    def _null(self) -> Tensor:
        if self.table is not None:
            return self.table.weight[-1:]
        return self.zero if self.layers is None else self.layers(self.zero)

    def _expected(self) -> str:
        if self.classes:
            return "integer labels of shape (batch,)"
        return f"vectors of shape (batch, {self.condition_size})" if self.condition_size else "no condition"
