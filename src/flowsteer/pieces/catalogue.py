"""Finds a piece by its kind and name. Ours carry `@piece` in their kind's folder; a user's is `file.py:Name`."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from flowsteer.errors import unknown
from flowsteer.pieces.code import PACKAGE, Code
from flowsteer.pieces.declarations import Declaration, declaration, facts_of
from flowsteer.pieces.facts import Facts, Metric, Setting
from flowsteer.pieces.own import OwnCode, is_own
from flowsteer.pieces.source import facts_decorator, read_source

HOMES = {
    "coupling": "couplings/*.py",
    "guidance": "guidance/*.py samplers/*.py",
    "projection": "projection.py",
    "solver": "solvers/*.py",
    "network": "networks/*.py",
    "objective": "objectives/*.py",
    "metric": "metrics/*.py",
    "need": "needs/*.py",
    "task": "domains/*/tasks.py",
    "energy": "domains/*/energies.py",
}
# The rate and the speed limit belong to the wrapper, so every projection that takes a rate has these settings.
CONSTRAINT = Code("flowsteer.projection", "Constraint")


@dataclass(frozen=True, eq=False)
class Piece:
    """`name` is as the config spells it."""

    kind: str
    name: str
    code: Code
    declared: Declaration

    @property
    def own(self) -> bool:
        return isinstance(self.code, OwnCode)

    @property
    def facts(self) -> Facts:
        return self.declared.facts

    @property
    def label(self) -> str:
        """A user's piece goes without its file, unless one of ours has that name."""
        return self.code.name if self.own and self.code.name not in built_in(self.kind) else self.name

    @property
    def owns_steps(self) -> bool:
        """Whether it is a sampler: a guidance that returns samples in place of a field."""
        return self.kind == "guidance" and "loop" in self.declared.needs

    @cached_property
    def neutral(self) -> dict[str, float]:
        """The settings that have a value at which it does nothing."""
        facts = {name: each.facts for name, each in self.declared.settings.items()}
        return {name: each.neutral for name, each in facts.items() if each.neutral is not None}

    @property
    def ours(self) -> set[str]:
        """Those of its settings that belong to our wrapper round it."""
        return set(declaration_of(CONSTRAINT).settings) if self.kind == "projection" and self.facts.rated else set()

    def as_kind(self, kind: str) -> "Piece":
        """To be held to another contract."""
        return replace(self, kind=kind)

    @property
    def metric(self) -> Metric:
        return Metric(self.label, self.facts.title or self.label, self.facts.better or "neither")


def declaration_of(function: Callable[..., object]) -> Declaration:
    code = Code.of(function.func if isinstance(function, partial) else function)
    return declaration(code.file, code.name) if isinstance(code, OwnCode) else _declaration_of_ours(code)


@cache
def _declaration_of_ours(code: Code) -> Declaration:
    return declaration(code.file, code.name)


@cache
def built_in(kind: str) -> dict[str, Code]:
    found = {}
    for file in sorted(file for home in HOMES.get(kind, "").split() for file in PACKAGE.glob(home)):
        module = ".".join(("flowsteer", *file.relative_to(PACKAGE).with_suffix("").parts))
        for name, (*_, node) in read_source(file).definitions.items() if b"@piece(" in file.read_bytes() else ():
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and facts_decorator(node):
                found[facts_of(node, file).name or name] = Code(module, name)
    return found


def find(kind: str, name: str) -> Piece:
    if is_own(name):
        file, _, member = name.rpartition(":")
        return _piece(kind, name, OwnCode(str(Path(file).expanduser().resolve()), member))
    return _ours(kind, name)


@cache
def _ours(kind: str, name: str) -> Piece:
    if name not in built_in(kind):
        raise unknown(kind, name, built_in(kind))
    return _piece(kind, name, built_in(kind)[name])


@cache
def find_ours(kind: str, name: str) -> Any:
    """The function itself, for the library's arguments that take a name."""
    return _ours(kind, name).code.load()


def all_of(kind: str) -> list[Piece]:
    return [find(kind, name) for name in built_in(kind)]


@cache
def control(kind: str) -> Piece:
    """The piece of this kind that does nothing."""
    return next(each for each in all_of(kind) if each.facts.control)


def _piece(kind: str, name: str, code: Code) -> Piece:
    declared = declaration(code.file, code.name, needs=kind != "network")
    if kind == "projection":
        rate = declaration_of(CONSTRAINT).settings if declared.facts.rated else {}
        needs = () if declared.facts.control else ("energy",)
        declared = replace(declared, needs=needs, settings=rate | declared.settings)
    if kind == "guidance" and isinstance(code, OwnCode):
        declared = _by_convention(declared)
    return Piece(kind, name, code, declared)


def _by_convention(declared: Declaration) -> Declaration:
    """A user's `scale` or `w` that declares nothing is searched and shown like ours, given that it needs the same."""
    settings = dict(declared.settings)
    for ours in (each.declared for each in all_of("guidance")):
        for name, parameter in ours.settings.items():
            alike = parameter.facts.neutral == 0 or set(ours.needs) <= set(declared.needs)
            if parameter.facts.neutral is not None and alike and name in settings and settings[name].facts == Setting():
                settings[name] = replace(settings[name], facts=replace(parameter.facts, at_least=None))
    return replace(declared, settings=settings)
