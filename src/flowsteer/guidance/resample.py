"""Importance resampling: draw k unguided candidates for each output, and pick one with probability ~ exp(-scale J).

It is exact as k grows, and costs k times the sampling. It is a selection, not a field. Source: Rubin (1987).
"""

import torch
from torch import Tensor

from flowsteer.energy import Energy
from flowsteer.fields import Field
from flowsteer.selection import Selection


def resample(field: Field, energy: Energy, *, scale: float = 1.0, candidates: int = 8) -> Selection:
    def log_weights(finished: Tensor) -> Tensor:
        return torch.nan_to_num(-scale * energy.of_candidates(finished), nan=-torch.inf)

    return Selection(field, candidates, log_weights)
