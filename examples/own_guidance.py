"""A guidance of your own: gradient guidance whose push is never stronger than the flow itself.

flowsteer check examples/own_guidance.py:Capped
flowsteer run --configfile examples/own_guidance.yaml
"""

import torch

from flowsteer.fields import dot


class Capped:
    # Positional parameters name what the method needs. Those after * are settings, to fix, sweep or tune.
    def __init__(self, field, energy, *, scale=1.0):
        self.field, self.energy, self.scale = field, energy, scale

    def __call__(self, x, t):
        velocity = self.field(x, t)
        _, gradient = self.energy.value_and_gradient(x + (1 - t) * velocity)
        ratio = (dot(velocity, velocity) / (dot(gradient, gradient) + 1e-12)).sqrt()
        return velocity - self.scale * (1 - t) * torch.clamp_max(ratio, 1) * gradient
