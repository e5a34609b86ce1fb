"""The shapes of the low-dimensional tasks. Geometry: Feng et al. (2025) and Balcerak et al. (2025)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from flowsteer.fields import full_precision, sent
from flowsteer.sources import gaussian_log_kernel

EDGE_WIDTH = 0.02


def ring(count: int, radius: float = 1.0) -> Tensor:
    angles = torch.arange(count) * (2 * math.pi / count)
    return radius * torch.stack([angles.cos(), angles.sin()], 1)


@dataclass(frozen=True)
class Box:
    """Uniform on [-1, 1]^2."""

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return 2 * torch.rand(count, 2, generator=generator) - 1

    def log_kernel(self, x: Tensor, centres: Tensor) -> Tensor:
        """The edge is steep rather than sheer, so that a state outside every box still has a nearest one."""
        across, up = (_differences(x, centres, axis).abs_() for axis in (0, 1))
        return torch.maximum(across, up, out=across).sub_(1).relu_().square_().mul_(-0.5 / EDGE_WIDTH**2)


@dataclass(frozen=True)
class Circle:
    std: float = 0.05

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        angles = 2 * math.pi * torch.rand(count, generator=generator)
        radii = 1 + self.std * torch.randn(count, 1, generator=generator)
        return radii * torch.stack([angles.cos(), angles.sin()], 1)

    def log_kernel(self, x: Tensor, centres: Tensor) -> Tensor:
        across, up = (_differences(x, centres, axis) for axis in (0, 1))
        radii = across.square_().addcmul_(up, up).sqrt_()
        spread_out = torch.clamp_min(radii, 0.5, out=up).log_()
        return radii.sub_(1).square_().mul_(-0.5 / self.std**2).sub_(spread_out)


@dataclass(frozen=True)
class Mixture:
    """Gaussians of one width. Equal weights unless `log_weights` is given."""

    means: Tensor
    std: float
    log_weights: Tensor | None = None

    def _log_weights(self) -> Tensor:
        return torch.zeros(len(self.means)) if self.log_weights is None else self.log_weights

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        modes = torch.multinomial(self._log_weights().softmax(0), count, replacement=True, generator=generator)
        return self.means[modes] + self.std * torch.randn(count, self.means.shape[1], generator=generator)

    def log_kernel(self, x: Tensor, centres: Tensor) -> Tensor:
        """By the nearest mode alone. As a source, the modes lie 7 widths apart, where the others add nothing."""
        nearest = None
        for mean in sent(self.means, x.device).to(x.dtype):
            logits = gaussian_log_kernel(x / self.std, (centres + mean) / self.std)
            nearest = logits if nearest is None else torch.maximum(nearest, logits, out=nearest)
        return nearest  # type: ignore[return-value]

    def tilted(self, centre: Tensor, width: float) -> "Mixture":
        """This density times exp(-|x - centre|^2 / (2 width^2)), which is a mixture again."""
        total = self.std**2 + width**2
        log_weights = self._log_weights() - (self.means - centre).square().sum(1) / (2 * total)
        means = (width**2 * self.means + self.std**2 * centre) / total
        return Mixture(means, self.std * width / math.sqrt(total), log_weights)

    def field(self, x: Tensor, t: Tensor) -> Tensor:
        """The exact velocity from a standard Gaussian under the independent coupling."""
        t, means = t.reshape(-1, 1), sent(self.means, x.device).to(x.dtype)
        variance = (1 - t) ** 2 + (t * self.std) ** 2
        with full_precision(x):
            logits = (t * (x @ means.T) - t**2 * means.square().sum(1) / 2) / variance
            mean = (logits + sent(self._log_weights(), x.device).to(x.dtype)).softmax(1) @ means
        return mean + (t * self.std**2 - (1 - t)) / variance * (x - t * mean)


@dataclass(frozen=True)
class Curve:
    """Points `at` a uniform position in [0, 1], blurred by `std` in each coordinate."""

    at: Callable[[Tensor], Tensor]
    std: tuple[float, float]

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        position = torch.rand(count, generator=generator)
        return self.at(position) + torch.tensor(self.std) * torch.randn(count, 2, generator=generator)

    @property
    def means(self) -> Tensor:
        """A curve has no modes, so its mass is compared over eight stretches of equal length."""
        return self.at((torch.arange(8) + 0.5) / 8)


def s_curve(position: Tensor) -> Tensor:
    angle = 3 * math.pi * (position - 0.5)
    return torch.stack([angle.sin(), angle.sign() * (angle.cos() - 1) / 2], 1)


def moons(position: Tensor) -> Tensor:
    """The upper moon, then the lower, at scikit-learn's size."""
    angle = 2 * math.pi * (position % 0.5)
    upper = torch.stack([angle.cos(), angle.sin()], 1)
    return torch.where(position[:, None] < 0.5, upper, torch.tensor([1.0, 0.5]) - upper)


def centred_moons(position: Tensor) -> Tensor:
    return (moons(position) - torch.tensor([0.5, 0.25])) / 1.5


@dataclass(frozen=True)
class WideMoons:
    """Energy Matching's moons: one uniform offset is added to both coordinates."""

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        position, offset = torch.rand(2, count, generator=generator)
        return 3 * (moons(position) + 0.2 * offset[:, None]) - 1


def _differences(x: Tensor, centres: Tensor, axis: int) -> Tensor:
    return x[:, :, None, axis] - centres[:, :, axis].contiguous()[:, None]
