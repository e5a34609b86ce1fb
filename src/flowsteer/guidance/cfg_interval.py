"""CFG for t in [start, end] and v_c elsewhere, which saves a network call there. Source: Kynkäänniemi et al. (2024).

t = 0 is noise, so Global Transport's interval is [0.3, 1].
"""

from torch import Tensor

from flowsteer.fields import Field, on_host, velocity_of
from flowsteer.guidance.cfg import cfg
from flowsteer.pieces.facts import GuidanceWeight, Share, piece

ROUNDING = 1e-6


@piece(title="CFG in an interval", source=("kynkaanniemi2024interval",), calls=2)
def cfg_interval(
    field: Field, unconditional: Field, *, w: GuidanceWeight = 2.0, start: Share = 0.3, end: Share = 1.0
) -> Field:
    if not 0 <= start <= end <= 1:
        raise ValueError(f"The interval needs 0 <= start <= end <= 1, not [{start}, {end}].")
    inside = cfg(field, unconditional, w=w)

    def guided(x: Tensor, t: Tensor) -> Tensor:
        return inside(x, t) if start - ROUNDING <= float(on_host(t)) <= end + ROUNDING else velocity_of(field, x, t)

    return guided
