"""Resolves a user's config against the presets of its tier, into validated experiments and their grids."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from flowsteer.errors import InputError, unknown
from flowsteer.study.grids import narrow
from flowsteer.study.layers import LISTS, Layer, lay_over, merge, overrule_grids
from flowsteer.study.schema import Config, Experiment, Grid, validate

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
    whole = {key: getattr(experiment, key) for key in LISTS}
    base = {key: value for key, value in layer.items() if key not in PRESENTATION}
    grids = {}
    for label, lists in narrow(experiment.grids or {"main": {}}, whole, _preset_layer(family, config.tier)).items():
        own = dict(experiment.grids.get(label, {}))
        under = _models_of(_layer(config, own.pop("like"), (name,))[0]) if "like" in own else base
        grids[label] = validate(Grid, lay_over(under, own) | lists, f"experiments.{name}.grids.{label}")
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


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
