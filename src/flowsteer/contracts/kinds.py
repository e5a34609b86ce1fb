"""Tells a method's kind from its signature, and checks it."""

from collections.abc import Callable
from typing import Any

from flowsteer.contracts import coupling, guidance, others
from flowsteer.contracts.checking import Outcome, run_checks
from flowsteer.energy import Energy
from flowsteer.errors import InputError, unknown
from flowsteer.loading import needs_of


def check(method: Callable[..., Any]) -> tuple[str, list[Outcome]]:
    """The kind, and the outcome of each of its checks."""
    needs = needs_of(method)
    if "noise" in needs:
        return "coupling", run_checks(coupling.checks(method))
    if needs[:1] == ("velocity",):
        return "projection", run_checks(others.projection_checks(method))
    if needs:
        for need in set(needs) - guidance.offers((2,)).keys():
            raise InputError(f"{unknown('need', need, guidance.offers((2,)))} Settings go after a * in the signature.")
        return "guidance", run_checks(guidance.checks(method))
    made = method()
    if isinstance(made, Energy):
        return "energy", run_checks(others.energy_checks(made))
    if hasattr(made, "source") and hasattr(made, "target"):
        return "task", run_checks(others.task_checks(made))
    raise InputError(
        f"{method.__name__} takes no arguments, so it has to return an Energy or a Task, not a {type(made).__name__}."
    )
