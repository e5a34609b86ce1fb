"""Checks on a grid's settings that go beyond their types, made before any job starts."""

from math import prod
from typing import Any

from flowsteer.errors import InputError, unknown
from flowsteer.study import catalogue
from flowsteer.study.catalogue import Method
from flowsteer.study.recipes.base import Recipe
from flowsteer.study.schema import Grid

SOLVER_SETTINGS = ("steps", "solver", "until")
CHOICES = {
    "schedule": ("constant", "linear", "cosine", "exponential", "score", "variance"),
    "ramp": ("constant", "linear", "cosine"),
}
POSITIVE = (
    "speed_limit",
    "points",
    "draws",
    "candidates",
    "eps",
    "width",
    "std",
    "epsilon",
    "share",
    "spread",
    "earliest",
)
NOT_NEGATIVE = ("delta", "scale", "weight")


def _steering(grid: Grid) -> list[Method]:
    guidance = [catalogue.guidance(name) for name in (*catalogue.GUIDANCE, *grid.guidance)]
    return guidance + [catalogue.projection(name) for name in (*catalogue.PROJECTIONS, *grid.projections)]


def _couplings(grid: Grid) -> list[Method]:
    return [catalogue.coupling(name) for name in (*catalogue.COUPLINGS, *grid.couplings)]


def sweepable(grid: Grid, recipe: Recipe) -> set[str]:
    of_methods = {name for method in _steering(grid) + _couplings(grid) for name in method.declared.types}
    return of_methods | {*SOLVER_SETTINGS, "ot_batch", *recipe.options.model_fields}


def check_grid(grid: Grid, recipe: Recipe) -> None:
    steering, couplings = _steering(grid), _couplings(grid)
    methods = {method.name: method for method in steering + couplings}
    labels = [method.label for method in methods.values()]
    for label in {label for label in labels if labels.count(label) > 1}:
        raise InputError(f"Two own methods are called {label}, so tables could not tell them apart. Rename one.")
    tunable = {name for method in steering for name in method.declared.types}
    given_and_known = (
        ("setting to sweep", grid.sweep, sweepable(grid, recipe)),
        ("setting to tune", grid.tune, tunable),
        ("method under `methods`", grid.methods, methods.keys()),
        ("helper", grid.helpers, recipe.helpers),
    )
    for kind, given, known in given_and_known:
        for name in given.keys() - known:
            raise unknown(kind, name, known)
    for name in grid.sweep.keys() & grid.tune.keys():
        raise InputError(f"{name} is both swept and tuned. Choose one.")
    for name, settings in grid.methods.items():
        for setting, value in settings.items():
            if isinstance(value, list) and (not value or methods[name] in couplings):
                raise InputError(f"methods.{name}.{setting} cannot be tuned over {value}. Give one value, or sweep it.")
            methods[name].declared.check({setting: value[0] if isinstance(value, list) else value}, name)
    fewest, most = recipe.counts
    for name, count in (("sample.count", grid.sample.count), ("tuning.count", grid.tuning.count)):
        if not fewest <= count <= most:
            raise InputError(f"{name} has to be at least {fewest} and at most {most:,} in this domain, not {count:,}.")
    _check_budget(grid)


def _check_budget(grid: Grid) -> None:
    budgets = {}
    for name in grid.guidance:
        given = {key: values for key, values in grid.tune.items() if key in catalogue.guidance(name).declared.types}
        if lists := [values for values in (given | grid.methods.get(name, {})).values() if isinstance(values, list)]:
            budgets[name] = prod(map(len, lists))
    if len(set(budgets.values())) > 1:
        trials = ", ".join(f"{name} {count}" for name, count in budgets.items())
        raise InputError(f"Every tuned guidance gets the same number of trials, but these differ: {trials}.")


def check_values(method: Method, name: str, value: Any) -> None:
    if method.own and name not in catalogue.RATE:
        return
    if name in CHOICES and value not in CHOICES[name]:
        raise unknown(name, value, CHOICES[name])
    if isinstance(value, int | float) and ((name in POSITIVE and value <= 0) or (name in NOT_NEGATIVE and value < 0)):
        raise InputError(
            f"{name} of {method.name} must be {'positive' if name in POSITIVE else 'at least 0'}, not {value}."
        )
