"""Reads what a method needs and which settings it has from its signature, without importing it or torch."""

import ast
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from flowsteer.errors import InputError, unknown
from flowsteer.study.fingerprints import parsed, source_file

REQUIRED = object()
TYPES = {"Sequence": list, "Mapping": dict, "Path": str, "Literal": typing.Literal, "Any": Any} | {
    kind.__name__: kind for kind in (int, float, str, bool, list, tuple, dict)
}


@dataclass(frozen=True)
class Declaration:
    """`needs` are the positional parameters. `defaults` and `types` describe the keyword-only ones."""

    entry: str
    needs: tuple[str, ...]
    defaults: Mapping[str, Any]
    types: Mapping[str, str]

    def check(self, settings: Mapping[str, Any], owner: str) -> dict[str, Any]:
        """The settings in their declared types, so that `1e-4` is a number and 1 is 1.0."""
        for name in settings.keys() - self.types.keys():
            raise unknown(f"setting of {owner}", name, self.types)
        return {name: convert(value, self.types[name], f"{name} of {owner}") for name, value in settings.items()}

    def require(self, given: Sequence[str], owner: str) -> None:
        if missing := [name for name, value in self.defaults.items() if value is REQUIRED and name not in given]:
            raise InputError(f"{owner} needs a value for {', '.join(missing)}.")


def convert(value: Any, annotation: str, what: str) -> Any:
    try:
        converted = _adapter(annotation).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{what} must be {annotation}, not {value!r}.") from error
    return list(converted) if isinstance(converted, tuple) else converted


@cache
def _adapter(annotation: str) -> TypeAdapter:
    kind = Any
    # A type that only the method's own file knows cannot be checked here.
    with suppress(NameError, TypeError, AttributeError):
        kind = eval(annotation, {"__builtins__": {}}, TYPES)
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))


@cache
def declaration(entry: str) -> Declaration:
    path, name = source_file(entry), entry.rpartition(":")[2]
    defined = {node.name: node for node in parsed(path)[1].body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    if name not in defined:
        raise unknown(f"function or class in {path.name}", name, defined)
    node = defined[name]
    skipped = isinstance(node, ast.ClassDef)
    if isinstance(node, ast.ClassDef):
        constructors = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name == "__init__"]
        if not constructors:
            raise InputError(
                f"The class {name} in {path.name} needs its own __init__, whose parameters name its needs."
            )
        node = constructors[0]
    arguments = node.args
    defaults = {
        each.arg: _value(given) for each, given in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    }
    types = {each.arg: _type_of(each, defaults[each.arg]) for each in arguments.kwonlyargs}
    needs = tuple(each.arg for each in arguments.posonlyargs + arguments.args)[skipped:]
    return Declaration(entry, needs, {key: value for key, value in defaults.items() if value is not ...}, types)


def _value(node: ast.expr | None) -> Any:
    """A default that is not a literal is left to the function itself."""
    try:
        return REQUIRED if node is None else ast.literal_eval(node)
    except ValueError:
        return ...


def _type_of(parameter: ast.arg, default: Any) -> str:
    if parameter.annotation is not None:
        return ast.unparse(parameter.annotation)
    return {float: "float", int: "int | float", bool: "bool", str: "str"}.get(type(default), "Any")
