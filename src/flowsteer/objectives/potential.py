"""Learning V from scored points: sum_i w_i (V(x_i) - V_i)^2 with w = softmax(-alpha V).

Source: Lyapunov Guidance, equation 3. The optional smoothness term is the mean of |grad V|^2.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from flowsteer.fields import flat
from flowsteer.training import Batch, Loss


def importance(scores: Tensor, alpha: float) -> Tensor:
    """The weights over all pairs, scaled to a mean of 1 so that minibatches estimate the whole sum."""
    return torch.softmax(-alpha * scores, 0) * len(scores)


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
