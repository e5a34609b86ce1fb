"""Decoupled MeanFlow: learn the mean velocity u(x, s, r) between two times, with guidance built in.

    v* = (x1 - x0) + omega sg(u(x, s, s, c) - u(x, s, s, null))      omega = 1 - 1 / w
    diagonal:   u(x, s, s) against v*
    MeanFlow:   u(x, s, r) against sg(v* + (r - s) du/ds), the derivative taken along the flow

Source: Geng et al. (2025) and Lee et al. (2025), as Global Transport uses them.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from flowsteer.fields import flat, per_sample
from flowsteer.networks.embeddings import sinusoids
from flowsteer.objectives.flow_matching import interpolant
from flowsteer.pieces.facts import piece
from flowsteer.randomness import generator
from flowsteer.training import Batch, Draw, Loss

FlowMap = Callable[..., Tensor]
TIME_FEATURES = 128


def with_time_pairs(draw: Draw, seed: int) -> Draw:
    def drawn(step: int) -> Batch:
        batch = draw(step)
        logits = torch.randn(len(batch["t"]), 2, generator=generator("time pair", seed, step))
        times = (logits + torch.tensor([-0.4, 1.2])).sigmoid()
        return batch | {"start": times.amin(1), "end": times.amax(1)}

    return drawn


def mean_flow_target(
    network: FlowMap, x: Tensor, start: Tensor, end: Tensor, condition: Tensor | None, velocity: Tensor
) -> Tensor:
    """The right-hand side of the MeanFlow identity."""
    with torch.no_grad():
        change = torch.func.jvp(
            lambda x, start: network(x, start, condition, end), (x, start), (velocity, torch.ones_like(start))
        )[1]
    return velocity + per_sample(end - start, x) * change


class Weighted(nn.Module):
    """A flow map beside lambda(s, r), the learned size of its error, which is needed only while training."""

    def __init__(self, flow_map: nn.Module) -> None:
        super().__init__()
        self.log_size = nn.Linear(2 * TIME_FEATURES, 1)
        nn.init.zeros_(self.log_size.weight)
        nn.init.zeros_(self.log_size.bias)
        self.flow_map = flow_map

    def weigh(self, error: Tensor, start: Tensor, end: Tensor) -> Tensor:
        log_size = self.log_size(sinusoids(torch.stack([start, end], 1), TIME_FEATURES).flatten(1))[:, 0].float()
        return ((flat(error.float()).square().mean(1) * torch.exp(-log_size) + 0.01).log() + log_size / 2).mean()


@piece(name="mean_flow")
def mean_flow_loss(w: float, guided_from: float) -> Loss:
    omega = 1 - 1 / w

    @torch.no_grad()
    def guided(network: FlowMap, batch: Batch, x: Tensor, t: Tensor, conditional: Tensor | None = None) -> Tensor:
        velocity = batch["data"] - batch["noise"]
        if omega == 0 or "condition" not in batch:
            return velocity
        conditional = network(x, t, batch["condition"]) if conditional is None else conditional
        gap = conditional.float() - network(x, t, None).float()
        return velocity + omega * per_sample(batch["kept"] & (t >= guided_from), x) * gap

    def of_batch(weighted: Weighted, batch: Batch) -> Tensor:
        network = weighted.flow_map
        condition, t, start, end = batch.get("condition"), batch["t"], batch["start"], batch["end"]
        x = interpolant(batch)
        # Without an end, a flow map gives u(x, s, s).
        velocity = network(x, t, condition)
        diagonal = velocity - guided(network, batch, x, t, velocity)
        x = interpolant(batch, "start")
        target = mean_flow_target(network, x, start, end, condition, guided(network, batch, x, start))
        jump = network(x, start, condition, end) - target
        return (weighted.weigh(diagonal, t, t) + weighted.weigh(jump, start, end)) / 2

    return of_batch
