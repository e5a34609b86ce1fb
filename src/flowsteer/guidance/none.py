"""No guidance: v = u. For a conditional model this is plain conditional sampling, w = 1."""

from flowsteer.fields import Field


def none(field: Field) -> Field:
    return field
