"""A floor for each basin of an energy. Source: Lyapunov Guidance, Proposition 1.

Under one floor, V stays positive at every minimum but the lowest, where a projection then demands a fall that no
velocity gives. The proposition measures V from the nearby minimum instead.
"""

from dataclasses import replace

import torch
from torch import Tensor

from flowsteer.energy import Energy, require_energy
from flowsteer.fields import flat, per_sample

# As a share of the starts' radius. A longer stride could carry a point over a ridge.
LONGEST_STRIDE = 0.02
GROWTH = 1.5


@torch.no_grad()
def descend(energy: Energy, starts: Tensor, steps: int = 300) -> tuple[Tensor, Tensor]:
    """Where steepest descent takes each start, and J there. Each stride halves until J falls, so J's scale is moot."""
    longest = LONGEST_STRIDE * (float(flat(starts).var(0, correction=0).sum().sqrt()) or 1.0)
    x, (value, gradient) = starts, energy.value_and_gradient(starts)
    stride = torch.full_like(value, longest)
    for _ in range(steps):
        downhill = torch.nn.functional.normalize(flat(gradient), eps=torch.finfo(x.dtype).tiny).view_as(x)
        tried = x - per_sample(stride, x) * downhill
        there, slope = energy.value_and_gradient(tried)
        fell = there < value
        x, gradient = (torch.where(per_sample(fell, x), *pair) for pair in ((tried, x), (slope, gradient)))
        value = torch.where(fell, there, value)
        stride = torch.where(fell, GROWTH * stride, stride / 2).clamp_max(longest)
    return x, value


def with_local_floor(energy: Energy, starts: Tensor) -> Energy:
    """The same J, whose floor at x is the minimum that descent reaches from the start nearest to x.

    All samples have to share J. `starts`, such as a few hundred data points, have to cover the basins that matter.
    """
    require_energy(energy)
    floors, anchors = descend(energy, starts)[1], flat(starts)
    return replace(energy, local_floor=lambda x: floors[torch.cdist(flat(x).to(anchors), anchors).min(1).indices])
