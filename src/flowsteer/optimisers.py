"""One step of AdamW, or of Muon, on state that the trainer holds and stores.

Muon moves a matrix along its momentum with all singular values set near 1. Source: Jordan et al. (2024). The step is
scaled to the size of AdamW's, so that one learning rate serves both (Liu et al., 2025).
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from flowsteer.settings import Optimiser

MOMENTUM, ADAMW_STEP_SIZE = 0.95, 0.2
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# A narrower matrix reads the data or writes the output, and Muon is meant for hidden layers.
NARROWEST = 16


@dataclass
class Slot:
    """A weight, the moving averages of its gradient and of its square, and the number of its steps."""

    weight: Any
    first: Tensor
    second: Tensor
    count: Tensor
    by_muon: bool


def slots_of(network: nn.Module, optimiser: Optimiser) -> list[Slot]:
    layers = (each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv1d | nn.Conv2d))
    hidden = {id(layer.weight) for layer in layers if min(layer.weight.shape[:2]) >= NARROWEST}
    by_muon = hidden if optimiser.optimiser == "muon" else set()
    return [
        Slot(
            each,
            torch.zeros_like(each),
            torch.zeros_like(each),
            each.new_zeros((), dtype=torch.float32),
            id(each) in by_muon,
        )
        for each in network.parameters()
        if each.requires_grad
    ]


def update(slots: list[Slot], optimiser: Optimiser, step: int) -> None:
    """Uses up the gradients."""
    used, rate = [slot for slot in slots if slot.weight.grad is not None], optimiser.rate(step)
    if optimiser.clip:
        nn.utils.clip_grad_norm_([slot.weight for slot in used], optimiser.clip, foreach=True)
    _muon([slot for slot in used if slot.by_muon], rate, optimiser.weight_decay)
    rest = [slot for slot in used if not slot.by_muon]
    # The functional form spares each job the second that an optimiser object spends importing the compiler.
    adamw(
        [slot.weight for slot in rest],
        [slot.weight.grad for slot in rest],
        [slot.first for slot in rest],
        [slot.second for slot in rest],
        [],
        [slot.count for slot in rest],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=optimiser.beta2,
        lr=rate,
        weight_decay=optimiser.weight_decay,
        eps=1e-8,
        maximize=False,
    )
    for slot in used:
        slot.weight.grad = None


def _muon(slots: list[Slot], rate: float, weight_decay: float) -> None:
    """torch's own takes no convolutions, works on one matrix at a time, and needs bf16, which most CPUs emulate."""
    alike = defaultdict(list)
    for slot in slots:
        alike[slot.weight.shape].append(slot)
    for members in alike.values():
        weights, momenta = [slot.weight for slot in members], [slot.first for slot in members]
        gradients = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        ahead = torch.stack(torch._foreach_lerp(gradients, momenta, MOMENTUM))
        matrices = ahead.flatten(2)
        size = ADAMW_STEP_SIZE * math.sqrt(max(matrices.shape[1:]))
        torch._foreach_mul_(weights, 1 - rate * weight_decay)
        torch._foreach_add_(weights, orthogonalised(matrices).reshape(ahead.shape).unbind(), alpha=-rate * size)


def orthogonalised(matrices: Tensor) -> Tensor:
    """By a Newton-Schulz iteration, which leaves singular values between about 0.7 and 1.2."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x, (a, b, c) = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7), QUINTIC
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
