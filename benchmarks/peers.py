"""The work as research code does it: torchcfm for training, and the textbook forms of the guidances."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torchcfm import ConditionalFlowMatcher, ExactOptimalTransportConditionalFlowMatcher
from torchcfm.models import MLP


def torchcfm_flow(
    draw: Callable[[int], tuple[Tensor, Tensor]], *, ot: bool, steps: int, batch: int, width: int, lr: float
) -> nn.Module:
    """The loop of torchcfm's tutorials, on its MLP: three hidden SELU layers."""
    model = MLP(dim=2, w=width, time_varying=True)
    optimiser = torch.optim.Adam(model.parameters(), lr)
    matcher = (ExactOptimalTransportConditionalFlowMatcher if ot else ConditionalFlowMatcher)(sigma=0.0)
    for _ in range(steps):
        optimiser.zero_grad()
        t, x, velocity = matcher.sample_location_and_conditional_flow(*draw(batch))
        torch.mean((model(torch.cat([x, t[:, None]], -1)) - velocity) ** 2).backward()
        optimiser.step()
    return model


def as_field(model: nn.Module) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, t: model(torch.cat([x, t.expand(len(x), 1)], 1))


def broadcast_mc(
    x: Tensor, t: Tensor, points: Tensor, reward: Tensor, log_density: Callable[[Tensor], Tensor], eps: float
) -> Tensor:
    """Monte Carlo guidance on a particles x support x dimension tensor. The rewards are computed once, to be fair."""
    spread = 1 - (1 - eps) * t
    weights = log_density((x[:, None] - t * points) / spread).softmax(1)
    factor = reward / (weights * reward).sum(1, keepdim=True) - 1
    return ((weights * factor)[..., None] * (points - (1 - eps) * x[:, None]) / spread).sum(1)


def gaussian_log_density(x: Tensor) -> Tensor:
    return -x.square().sum(-1) / 2


def box_log_density(x: Tensor) -> Tensor:
    return -(x.abs().amax(-1) - 1).relu().square() / (2 * 0.02**2)


def circle_log_density(x: Tensor) -> Tensor:
    radius = x.norm(dim=-1)
    return -(radius - 1).square() / (2 * 0.05**2) - radius.clamp_min(0.5).log()


def slope(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x).sum(), x)[0]


def textbook_projection(field: Callable, energy: Callable, variant: str, delta: float, limit: float) -> Callable:
    def projected(x: Tensor, t: Tensor) -> Tensor:
        f, g = field(x, t), slope(energy, x)
        squares = g.square().sum(1, keepdim=True) + 1e-30
        rate = torch.minimum((variant != "as") * delta * energy(x)[:, None], limit * squares.sqrt())
        if variant == "cs_strict":
            return torch.where(g * (f + rate * g / squares) > 0, -rate * g / squares, f)
        return f - g * ((g * f if variant == "cs" else (g * f).sum(1, keepdim=True)) + rate).relu() / squares

    return field if variant == "none" else projected
