"""Single-cell counts: one autoencoder for a data set, and flows in its latents."""

from flowsteer.study.recipes.base import Choice, Parts, Recipe, helper_model
from flowsteer.study.recipes.conditional import HELPERS, ConditionalOptions, conditional_offers, conditional_parts
from flowsteer.study.recipes.data import prepared
from flowsteer.study.store import code


def _data(choice: Choice) -> Parts:
    return {"data": prepared(choice, "flowsteer.domains.cells.prepare:prepare", files=("path", "test_path", "labels"))}


def _parts(choice: Choice) -> Parts:
    parts = _data(choice)
    if choice.dataset.get("embedding") is None:
        parts["autoencoder"] = helper_model(
            choice, "autoencoder", "flowsteer.domains.cells.autoencoding:fit", seed=0, **parts
        )
    return parts | conditional_parts(choice, {"open": code("flowsteer.domains.cells.latents:training_set"), **parts})


RECIPE = Recipe(
    sampler="flowsteer.domains.cells.sampler",
    scorer="flowsteer.domains.cells.scorer",
    options=ConditionalOptions,
    helpers=(*HELPERS, "autoencoder"),
    offers=conditional_offers,
    parts=_parts,
    judges=_data,
    exports="flowsteer.domains.cells.export",
)
