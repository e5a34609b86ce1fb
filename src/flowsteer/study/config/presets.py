"""The built-in experiments: each domain's preset.yaml, and any other YAML file in its folder.

Beside its experiment, a preset may declare:
    order: its place among the others.
    definitions: data sets that a config can select by name.
    public: where a public data set's files go under data_dir, how to get them, and what they have to hold.
    targets: names for the papers' tables and figures, each with the files that answer to it.
"""

from functools import cache

import yaml

from flowsteer.domains.registry import FOLDER
from flowsteer.study.config.layers import WHOLE, Layer, lay_over, without

DECLARATIONS = ("order", "definitions", "public", "targets", "tiers")


@cache
def presets() -> dict[str, Layer]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    files = {file.parent.name if file.stem == "preset" else file.stem: file for file in sorted(FOLDER.glob("*/*.yaml"))}
    found = {name: yaml.load(file.read_bytes(), loader) for name, file in files.items()}
    return dict(sorted(found.items(), key=lambda pair: pair[1].get("order", 1000)))


@cache
def declared(section: str) -> Layer:
    return {key: value for preset in presets().values() for key, value in preset.get(section, {}).items()}


@cache
def at_tier(name: str, tier: str) -> Layer:
    """A preset is written for `quick`. One that is like another takes its models, but not its rows or its outputs."""
    given = presets()[name]
    under = models_of(at_tier(given["like"], tier)) if "like" in given else {}
    return lay_over(lay_over(under, without(given, (*DECLARATIONS, "like"))), given.get("tiers", {}).get(tier, {}))


def models_of(layer: Layer) -> Layer:
    return without(layer, [*(key for key in WHOLE if key != "per_dataset"), "sweep", "tune"])
