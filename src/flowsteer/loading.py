"""Turns `package.module:name` or `path/to/file.py:Name` into the object, and calls it with what it asks for."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from flowsteer.errors import InputError


@cache
def load(entry: str) -> Any:
    where, _, name = entry.rpartition(":")
    return getattr(_run_file(Path(where).resolve()) if where.endswith(".py") else importlib.import_module(where), name)


@cache
def _run_file(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"flowsteer_own_{len(sys.modules)}", path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file.")
    # As when the file is run as a script, it can import the files beside it.
    sys.path.append(str(path.parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def needs_of(method: Callable[..., Any]) -> tuple[str, ...]:
    """A method's positional parameters name what it needs."""
    parameters = inspect.signature(method).parameters.values()
    return tuple(each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD))


def call_with(method: Callable[..., Any], offers: Mapping[str, Any], settings: Mapping[str, Any]) -> Any:
    missing = [need for need in needs_of(method) if offers.get(need) is None]
    if missing:
        raise InputError(f"{method.__name__} needs {', '.join(missing)}, which this problem does not have.")
    return method(*(offers[need] for need in needs_of(method)), **settings)
