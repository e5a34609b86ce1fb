"""Learned guidance: c = scale g_phi(x, t), a network trained by one of the four guidance-matching losses.

Source: Feng et al. (2025). The losses are in flowsteer.objectives.guidance_matching.
"""

from flowsteer.fields import Field


def learned(field: Field, correction: Field, *, scale: float = 1.0) -> Field:
    return lambda x, t: field(x, t) + scale * correction(x, t)
