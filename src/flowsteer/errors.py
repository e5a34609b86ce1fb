"""Errors that name their cause, for faults in a user's files and settings."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A fault that the user can fix. Commands show it as one message, without a traceback."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    options = sorted(known)
    folded = {option.lower(): option for option in options}
    nearest = difflib.get_close_matches(str(name).lower(), folded, n=1, cutoff=0.4)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Available: {', '.join(options) or 'none'}.")


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'{error.name} is not installed. In the flowsteer folder, run: pip install ".[{extra}]"'
        ) from error
