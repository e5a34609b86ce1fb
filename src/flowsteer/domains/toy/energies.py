"""The energies of the low-dimensional tasks, and the wrong ones that misdirect the `contrastive` baseline.

The first three tasks follow the code of Lyapunov Guidance.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from flowsteer.domains.toy.distributions import centred_moons, ring
from flowsteer.energy import Energy
from flowsteer.fields import sent
from flowsteer.pieces.facts import piece

BOWL_CENTRE = (1.0, 0.5)
BOWL_WIDTH = 1.0


def _distance_to_nearest(x: Tensor, centres: Tensor) -> Tensor:
    return torch.cdist(x, sent(centres, x.device).to(x.dtype), compute_mode="donot_use_mm_for_euclid_dist").amin(1)


def _offset_from_axis_mode(x: Tensor) -> tuple[Tensor, Tensor]:
    """|x| less the nearest of (+-1, 0) and (0, +-1), one coordinate each."""
    across, up = x[:, 0].abs(), x[:, 1].abs()
    return torch.maximum(across, up) - 1, torch.minimum(across, up)


@piece()
def axis_modes() -> Energy:
    def function(x: Tensor) -> Tensor:
        along, aside = _offset_from_axis_mode(x)
        return (along.square() + aside.square() + 1e-16).sqrt().tanh()

    return Energy(function, floor=0.0)


@piece()
def all_modes() -> Energy:
    """Favours all eight modes alike, but shuns the left half of the lowest one."""

    def function(x: Tensor) -> Tensor:
        shunned = (x[:, 0] < 0) & (x[:, 0] > math.tan(math.pi / 8) * x[:, 1])
        return torch.where(shunned, 7.0, _distance_to_nearest(x, ring(8)).tanh())

    return Energy(function, floor=0.0)


@piece()
def diagonal() -> Energy:
    return Energy(lambda x: ((x[:, 0] - x[:, 1]).square() / 2).tanh(), floor=0.0)


@piece()
def antidiagonal_ends() -> Energy:
    return Energy(lambda x: 2 * _distance_to_nearest(x, ring(8)[[3, 7]]), floor=0.0)


@piece()
def radius() -> Energy:
    return Energy(lambda x: x.norm(dim=1), floor=0.0)


@piece()
def lower_moon() -> Energy:
    upper, lower = centred_moons((torch.arange(64) + 0.5) / 64).chunk(2)
    return Energy(
        lambda x: 3 * torch.sigmoid(20 * (_distance_to_nearest(x, upper) - _distance_to_nearest(x, lower))), floor=0.0
    )


@dataclass(frozen=True)
class Bowl(Energy):
    """A quadratic energy, under which a Gaussian mixture stays one."""

    side: float = 1.0
    width: float = BOWL_WIDTH

    def centre(self, size: int) -> Tensor:
        return _centre(size, self.side)


def _centre(size: int, side: float) -> Tensor:
    return side * torch.nn.functional.pad(torch.tensor(BOWL_CENTRE), (0, size - 2))


@piece()
def bowl(*, side: float = 1.0, width: float = BOWL_WIDTH) -> Energy:
    def function(x: Tensor) -> Tensor:
        return (x - sent(_centre(x.shape[1], side), x.device).to(x.dtype)).square().sum(1) / (2 * width**2)

    return Bowl(function, floor=0.0, side=side, width=width)


@piece()
def narrow_bowl() -> Energy:
    """In 64 dimensions it leaves so little of the data's mass that picking among finished samples fails."""
    return bowl(width=0.4)


@piece()
def opposite_bowl() -> Energy:
    return bowl(side=-1.0)
