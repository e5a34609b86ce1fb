"""The closed-form field that carries the source to p exp(-J). It calls no network, so its error is the solver's alone."""

from flowsteer.fields import Field


def exact(exact_field: Field) -> Field:
    return exact_field
