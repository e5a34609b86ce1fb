"""A coupling, a projection, an energy and a data set of your own. examples/own_methods.yaml runs all four."""

import torch

from flowsteer import Energy
from flowsteer.domains.toy.distributions import Curve
from flowsteer.domains.toy.tasks import Task
from flowsteer.fields import dot
from flowsteer.sources import Gaussian


def sliced(noise, data, generator):
    """Pair by rank along one random direction. noise[result][i] goes with data[i]."""
    direction = torch.randn(data[0].numel(), generator=generator)
    ranks = (data.flatten(1) @ direction).argsort().argsort()
    return (noise.flatten(1) @ direction).argsort()[ranks]


def halfway(velocity, direction, speed):
    """Half of the correction that `es` makes. direction is grad V / |grad V|, and speed is delta V / |grad V|."""
    return velocity - direction * (dot(velocity, direction) + speed).clamp_min(0) / 2


def height():
    """Prefers points near the horizontal axis."""
    return Energy(lambda x: 2 * x[:, 1].square(), floor=0.0)


def spiral():
    """A target is anything with sample(count, generator)."""

    def at(position):
        angle = 3 * torch.pi * position
        return (0.3 + position[:, None]) * torch.stack([angle.cos(), angle.sin()], 1)

    return Task(source=Gaussian((2,)), target=Curve(at, std=(0.04, 0.04)))
