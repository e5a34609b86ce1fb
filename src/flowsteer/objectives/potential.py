"""Learning V from scored points: sum_i w_i (V(x_i) - V_i)^2 with w = softmax(-alpha V).

Source: Lyapunov Guidance, equation 3. The optional smoothness term is the mean of |grad V|^2.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from flowsteer.fields import Field, flat
from flowsteer.objectives.flow_matching import interpolant
from flowsteer.pieces.facts import piece
from flowsteer.training import Batch, Loss


def importance(scores: Tensor, alpha: float) -> Tensor:
    """The weights over all pairs, scaled to a mean of 1 so that minibatches estimate the whole sum."""
    return torch.softmax(-alpha * scores, 0) * len(scores)


@piece()
def weighted_regression(smoothness: float) -> Loss:
    def of_batch(network: Callable[[Tensor], Tensor], batch: Batch) -> Tensor:
        x = batch["data"].detach().requires_grad_(smoothness > 0)
        value = network(x)
        loss = (batch["weight"] * (value - batch["score"]).square()).mean()
        if smoothness > 0:
            (slope,) = torch.autograd.grad(value.sum(), x, create_graph=True)
            loss = loss + smoothness * flat(slope).square().sum(1).mean()
        return loss

    return of_batch


@piece(name="joint")
def joint_loss(flow: Field, regression: Loss, floor: float, *, delta: float, penalty: float, effort: float) -> Loss:
    """For a `potential` V and a `controller` c together. Source: Lyapunov Guidance, section IV-C2.

    It is the regression, plus penalty (grad V.(u + c) + delta (V - floor)+)+ + effort |c|^2 on the flow's interpolants.
    A batch is the flow's, with scored points beside it under `scored`, `score` and `weight`.
    """

    def of_batch(networks: Mapping[str, Callable[..., Tensor]], batch: Batch) -> Tensor:
        x, t, potential = interpolant(batch), batch["t"], networks["potential"]
        with torch.no_grad():
            base = flow(x, t)
        control = networks["controller"](x, t)
        value = potential(state := x.detach().requires_grad_())
        (slope,) = torch.autograd.grad(value.sum(), state, create_graph=True)
        excess = flat(slope * (base + control)).sum(1) + delta * (value - floor).relu()
        stability = penalty * excess.relu() + effort * flat(control).square().sum(1)
        return regression(potential, batch | {"data": batch["scored"]}) + stability.mean()

    return of_batch
