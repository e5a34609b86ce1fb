"""Carries a vector at the predicted end point back to the current state, through the network."""

from collections.abc import Callable

import torch
from torch import Tensor

from flowsteer.fields import Field, end_point


def pull_back(field: Field, x: Tensor, t: Tensor, vector_at: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """u and (I + (1 - t) du/dx)^T vector_at(x^), for one forward and one backward pass."""
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        velocity = field(x, t)
        predicted = end_point(x, t, velocity)
        # As a scalar: given a vector instead, autograd spends half a second importing sympy, and the first row pays.
        (pulled,) = torch.autograd.grad((predicted * vector_at(predicted.detach()).detach()).sum(), x)
    return velocity.detach(), pulled
