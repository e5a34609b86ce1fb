"""Condition-aware OT: noise i inherits condition i, and a pair costs |x0 - x1|^2 + beta |c0 - c1|^2.

Source: C2OT (Cheng and Schwing, 2025); Global Transport, equation 5.
"""

import math
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from flowsteer.couplings.inputs import checked_points
from flowsteer.pieces.facts import Setting, piece
from flowsteer.transport.assignment import assign, exact_pairing
from flowsteer.transport.points import flatten

# Up to this many points, setting up an auction takes longer than SciPy takes for the whole.
FEW = 40


@piece(title="condition-aware OT", source=("cheng2025curse",))
def class_ot(
    noise: Tensor,
    data: Tensor,
    condition: Tensor,
    *,
    weight: Annotated[float | None, Setting(at_least=0)] = None,
    share: Annotated[float, Setting(above=0, at_most=1)] = 0.05,
) -> Tensor:
    """`condition` holds labels, of shape (B,), or vectors, of shape (B, E).

    Args:
        weight: beta, in units of the mean squared distance. By default no pair crosses classes, and for vectors beta is
            searched for.
        share: the share of all pairs that the search leaves competitive with the independent one.
    """
    noise, data = checked_points(noise, data)
    condition = torch.as_tensor(condition, device=noise.device).detach()
    if condition.ndim not in (1, 2) or len(condition) != len(data):
        raise ValueError(f"condition needs the shape ({len(data)},) or ({len(data)}, E), not {tuple(condition.shape)}.")
    if not 0 <= (weight or 0) < math.inf or not 0 < share <= 1:
        raise ValueError(f"weight must be at least 0, and share above 0 and at most 1, not {weight} and {share}.")
    if len(data) < 2:
        return torch.arange(len(data), device=noise.device)
    if condition.ndim == 1 and weight is None:
        return _within_classes(noise, data, condition)
    if condition.ndim == 1:
        condition = torch.nn.functional.one_hot(condition.unique(return_inverse=True)[1])
    device = noise.device
    noise, data, condition = (each.cpu().double() for each in (noise, data, condition))
    distance = torch.cdist(noise, data).square_()
    beta = search_weight(distance, condition, share) if weight is None else weight * float(distance.mean())
    tag = math.sqrt(beta) * condition
    return assign(torch.cat([noise, tag], 1), torch.cat([data, tag], 1)).to(device)


def search_weight(distance: Tensor, condition: Tensor, share: float) -> float:
    """The beta at which `share` of the pairs (i, j) have M_ij + beta C_ij <= M_jj.

    Each pair drops out at its own beta, so the answer is an order statistic and needs no bisection.
    """
    # NumPy masks and selects several times as fast as torch does on a CPU.
    mismatch, saving = torch.cdist(condition, condition).square_().numpy(), (distance.diagonal() - distance).numpy()
    differs = mismatch > 1e-9 * mismatch.max()
    always = int(np.count_nonzero(~differs & (saving >= 0)))
    dropping = np.flatnonzero(differs & (saving > 0))
    thresholds = saving.take(dropping) / mismatch.take(dropping)
    wanted = max(1, round(share * distance.numel()) - always)
    return 0.0 if wanted > len(thresholds) else float(np.partition(thresholds, -wanted)[-wanted])


def _within_classes(noise: Tensor, data: Tensor, labels: Tensor) -> Tensor:
    starts, ends, classes = (each.cpu().double().numpy() for each in (noise, data, labels))
    starts, ends, _ = flatten(starts, ends, ("noise", "data"))
    permutation, order = np.arange(len(classes)), classes.argsort(kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        if len(members) > FEW:
            permutation[members] = members[assign(starts[members], ends[members])]
        elif len(members) > 1:
            permutation[members] = members[exact_pairing(ends[members], starts[members])]
    return torch.from_numpy(permutation).to(noise.device)
