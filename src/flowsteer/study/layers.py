"""How settings are laid over one another: mappings merge, lists replace, and null removes."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

Layer = dict[str, Any]
LISTS = ("datasets", "couplings", "guidance", "projections", "seeds")


def merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> Layer:
    merged = dict(under)
    for key, value in over.items():
        below = merged.get(key)
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping):
            # Another kind of network has other arguments.
            same_kind = isinstance(below, Mapping) and value.get("kind", below.get("kind")) == below.get("kind")
            merged[key] = merge(below if same_kind else {}, value)  # type: ignore[arg-type]
        else:
            merged[key] = value
    return merged


def lay_over(under: Mapping[str, Any], over: Mapping[str, Any]) -> Layer:
    """Merge two layers of an experiment. The later one decides whether a setting is fixed, swept or tuned."""
    released = _released(under, over)
    for name, grid in _mapping(released, "grids").items():
        released["grids"][name] = _released(grid, _mapping(_mapping(over, "grids"), name))
    return merge(released, over)


def overrule_grids(under: Mapping[str, Any], over: Mapping[str, Any]) -> Layer:
    """What a user sets for an experiment also holds in the grids that it inherits."""
    settings = {key: value for key, value in over.items() if key not in (*LISTS, "grids", "like")}
    grids = {name: _without(_released(grid, settings), settings) for name, grid in under.get("grids", {}).items()}
    for name, grid in grids.items():
        if "like" in grid:
            # Such a grid takes its models from another experiment, which the user's settings were not written for.
            grids[name] = under["grids"][name]
    return {**under, "grids": grids}


def _released(under: Mapping[str, Any], over: Mapping[str, Any]) -> Layer:
    released = deepcopy(dict(under))
    varied = [*_mapping(over, "sweep"), *_mapping(over, "tune")]
    holders = [_mapping(released, "sweep"), _mapping(released, "tune")]
    for name in [*_mapping(over, "sample"), *_mapping(over, "train"), *_mapping(over, "options")]:
        # Training and sampling both have steps, and only those of sampling can be swept.
        if name != "steps" or name in _mapping(over, "sample"):
            holders[0].pop(name, None)
    for holder in holders + [each for each in _mapping(released, "methods").values() if isinstance(each, dict)]:
        for name in varied:
            holder.pop(name, None)
    return released


def _mapping(layer: Mapping[str, Any], key: str) -> Layer:
    return value if isinstance(value := layer.get(key), dict) else {}


def _without(layer: Mapping[str, Any], other: Mapping[str, Any]) -> Layer:
    nested = {key for key, value in layer.items() if isinstance(value, Mapping) and isinstance(other.get(key), Mapping)}
    return {
        key: _without(value, other[key]) if key in nested else value
        for key, value in layer.items()
        if key in nested or key not in other
    }
