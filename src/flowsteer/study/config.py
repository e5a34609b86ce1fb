"""Resolves a user's config against the presets of its tier, into validated experiments and their grids."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from flowsteer.errors import InputError, unknown
from flowsteer.study import catalogue
from flowsteer.study.layers import LISTS, Layer, lay_over, merge, overrule_grids
from flowsteer.study.schema import Config, Experiment, Grid, as_list, validate

PRESETS = Path(__file__).with_name("presets")
BUILT_IN = (
    *("cells", "toy", "toy_ablation", "toy_fewshot", "energy_matching", "gmm40"),
    *("inverse", "class_images", "text_images", "flow_maps", "locomotion"),
)
DECLARATIONS = ("definitions", "public", "targets", "models")
PRESENTATION = ("grids", "tables", "figures", "title", "default", "like", "dataset")


@dataclass(frozen=True)
class Resolved:
    """`family` is the built-in experiment that this one descends from, whose claims it is judged on."""

    name: str
    family: str
    experiment: Experiment
    grids: Mapping[str, Grid]
    datasets: Mapping[str, Layer]


@cache
def preset(name: str) -> Layer:
    return yaml.load(
        (PRESETS / f"{name}.yaml").read_text(encoding="utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    )


def declared(section: str) -> Layer:
    """What all presets declare beside their experiment.

    `definitions` are the data sets that a config can select by name. `public` says where a public data set's files go
    under data_dir, how to get them, and what preparation has to find in them. `targets` name the papers' tables and
    figures, each with the files that answer to it. `models` are the pretrained ones to fetch, each with its tiers.
    """
    return {key: value for name in BUILT_IN for key, value in preset(name).get(section, {}).items()}


def slug(name: str) -> str:
    """A name as part of a file name."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[:60] or "x"


def read_config(given: Mapping[str, Any]) -> Config:
    config = validate(Config, _plain(given), "")
    known = experiment_names(config)
    for name in config.run or ():
        if name not in known:
            raise unknown("experiment", name, known)
    for name in config.experiments:
        if twins := [other for other in known if other != name and slug(other).lower() == slug(name).lower()]:
            raise InputError(f"The experiments {name!r} and {twins[0]!r} would share their files. Rename one.")
    return config


def experiment_names(config: Config) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *config.experiments]))


def selected(config: Config) -> list[str]:
    """What `run` names; else the experiments that the user defined; else all of the tier."""
    own = [name for name in config.experiments if name not in BUILT_IN]
    return config.run or own or [name for name in BUILT_IN if _layer(config, name)[0].get("default", True)]


def resolve(config: Config, name: str) -> Resolved:
    layer, family = _layer(config, name)
    definitions = merge(declared("definitions"), config.datasets)
    if isinstance(given := layer.get("dataset"), dict):
        stem = next((given[key] for key in ("path", "scores", "builtin", "task") if key in given), name)
        label = str(given.get("name") or Path(str(stem).rpartition(".py:")[2]).name.partition(".")[0])
        definitions[label] = {key: value for key, value in given.items() if key != "name"}
        layer["datasets"] = [label]
    elif given is not None:
        layer["datasets"] = [given]
    experiment = validate(Experiment, layer, f"experiments.{name}")
    for dataset in experiment.datasets:
        if dataset not in definitions:
            raise unknown("data set", dataset, definitions)
    grids = {
        label: validate(Grid, grid, f"experiments.{name}.grids.{label}")
        for label, grid in _grids(config, experiment, layer, name).items()
    }
    return Resolved(name, family, experiment, grids, {each: definitions[each] for each in experiment.datasets})


def _layer(config: Config, name: str, seen: tuple[str, ...] = ()) -> tuple[Layer, str]:
    """The preset, then its tier, then the user's settings. `like` starts from another experiment instead."""
    if name in seen:
        raise InputError(f"Experiments cannot be like each other: {' is like '.join([*seen, name])}.")
    if name not in experiment_names(config):
        raise unknown("experiment", name, experiment_names(config))
    own = config.experiments.get(name, {})
    if "dataset" in own and "datasets" in own:
        raise InputError(f"In experiments.{name}: give either dataset or datasets, not both.")
    if own.get("like", name) != name:
        under, family = _layer(config, str(own["like"]), (*seen, name))
        under.pop("title", None)
    elif name in BUILT_IN:
        under, family = _preset_layer(name, config.tier), name
    else:
        raise InputError(f"The experiment {name!r} needs `like:`, naming one of {', '.join(BUILT_IN)}.")
    if own.keys() & {"dataset", "datasets"}:
        under.pop("dataset", None)
    return lay_over(overrule_grids(under, own), own), family


def _preset_layer(name: str, tier: str) -> Layer:
    """A preset is written for `quick`. One that is like another takes its models, but not its rows or its outputs."""
    given = {key: value for key, value in preset(name).items() if key not in DECLARATIONS}
    tiers = given.pop("tiers", {})
    under = _models_of(_preset_layer(given.pop("like"), tier)) if "like" in given else {}
    return lay_over(lay_over(under, given), tiers.get(tier, {}))


def _models_of(layer: Layer) -> Layer:
    return {key: value for key, value in layer.items() if key not in (*PRESENTATION, "sweep", "tune")}


def _grids(config: Config, experiment: Experiment, layer: Layer, name: str) -> dict[str, Layer]:
    """A grid narrows the experiment's lists and overrides its settings. Whatever no grid selects joins one."""
    whole = {key: getattr(experiment, key) for key in LISTS}
    base = {key: value for key, value in layer.items() if key not in PRESENTATION}
    # A grid that is like another experiment brings data sets of that one's domain.
    borrowed = [
        each for grid in experiment.grids.values() if "like" in grid for each in as_list(grid.get("datasets", []))
    ]
    grids = {}
    for label, grid in experiment.grids.items():
        under = _models_of(_layer(config, grid["like"], (name,))[0]) if "like" in grid else base
        lists = {key: [each for each in whole[key] if each in as_list(grid.get(key, whole[key]))] for key in LISTS}
        if "like" not in grid:
            lists["datasets"] = [each for each in lists["datasets"] if each not in borrowed]
        if all(lists.values()):
            grids[label] = lay_over(under, {key: value for key, value in grid.items() if key != "like"}) | lists
    if not grids:
        return {"main": base | whole}
    for key in LISTS:
        for orphan in [each for each in whole[key] if not any(each in grid[key] for grid in grids.values())]:
            homes = [grid for grid in grids.values() if _suits(grid, key, orphan)]
            for grid in homes[:1] or list(grids.values())[:1]:
                grid[key] = [*grid[key], orphan]
    return grids


def _suits(grid: Layer, key: str, name: Any) -> bool:
    if key == "guidance":
        needs = set(catalogue.guidance(name).declared.needs) - {"field"}
        return any(needs & set(catalogue.guidance(each).declared.needs) for each in grid["guidance"])
    return key == "projections" and grid["projections"] != ["none"]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
