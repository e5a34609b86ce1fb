"""sim-MC: c = scale s(t) sum_j softmax(-J(x^ + e_j))_j e_j / (1 - t + eps), with e_j ~ N(0, std^2) around x^.

It needs values of J only. Source: Feng et al. (2025).
"""

import torch
from torch import Tensor

from flowsteer.energy import Energy, require_energy
from flowsteer.fields import Field, end_point, full_precision, on_host, sent, velocity_of, widened
from flowsteer.guidance.schedules import ScheduleName, strength
from flowsteer.pieces.facts import Draws, Positive, Scale, piece
from flowsteer.randomness import generator

VALUES_AT_ONCE = 1 << 22


@piece(title="sim-MC", source=("feng2025guidance",), smooth=False)
def sim_mc(
    field: Field,
    energy: Energy,
    seed: int,
    *,
    scale: Scale = 1.0,
    schedule: ScheduleName = "linear",
    draws: Draws = 100,
    std: Positive = 0.5,
    eps: Positive = 0.01,
) -> Field:
    require_energy(energy)
    gain = strength(scale, schedule)

    def guided(x: Tensor, t: Tensor) -> Tensor:
        velocity = velocity_of(field, x, t)
        predicted = end_point(x, t, velocity)[:, None]
        # All samples share a step's offsets, so none depends on its batch. Opposite pairs make their mean exactly 0.
        chance = generator("sim_mc", seed, round(float(on_host(t)), 6))
        half = sent(torch.randn((draws + 1) // 2, *x.shape[1:], generator=chance), x.device)
        offsets = std * torch.cat([half, -half]).to(x.dtype)
        parts = offsets.split(max(1, VALUES_AT_ONCE // x.numel()))
        energies = torch.cat([energy.of_candidates(predicted + part) for part in parts], 1)
        shares = torch.softmax(-widened(energies), 1).to(offsets)
        with full_precision(x):
            return velocity + gain(t) / (1 - t + eps) * torch.tensordot(shares, offsets, 1)

    return guided
