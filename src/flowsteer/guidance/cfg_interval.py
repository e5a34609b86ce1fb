"""CFG for t in [start, end] and v_c elsewhere, which saves a network call there. Source: Kynkäänniemi et al. (2024).

t = 0 is noise, so Global Transport's interval is [0.3, 1].
"""

from torch import Tensor

from flowsteer.fields import Field
from flowsteer.guidance.cfg import cfg

ROUNDING = 1e-6


def cfg_interval(field: Field, unconditional: Field, *, w: float = 2.0, start: float = 0.3, end: float = 1.0) -> Field:
    if not 0 <= start <= end <= 1:
        raise ValueError(f"The interval needs 0 <= start <= end <= 1, not [{start}, {end}].")
    inside = cfg(field, unconditional, w=w)

    def guided(x: Tensor, t: Tensor) -> Tensor:
        return inside(x, t) if start - ROUNDING <= float(t) <= end + ROUNDING else field(x, t)

    return guided
