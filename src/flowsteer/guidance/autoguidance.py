"""Autoguidance: v = v_weak + w (v_c - v_weak), where the weak model is the same conditional one, trained for less.

Source: Karras et al. (2024).
"""

from flowsteer.fields import Field
from flowsteer.guidance.cfg import cfg


def autoguidance(field: Field, weak: Field, *, w: float = 2.0, ramp: str = "constant") -> Field:
    return cfg(field, weak, w=w, ramp=ramp)
