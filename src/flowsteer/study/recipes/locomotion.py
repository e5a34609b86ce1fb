"""Offline locomotion data: a flow over windows of it, a value model and its floor, and episodes in the simulator."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from flowsteer.domains.locomotion.linear_policy import policy_file
from flowsteer.domains.locomotion.robots import EPISODE_STEPS, find_robot
from flowsteer.errors import InputError
from flowsteer.study.recipes.base import Choice, Parts, Recipe, flow, guide_parts, helper_model
from flowsteer.study.recipes.data import prepared
from flowsteer.study.schema import Count, Share, Strict, validate
from flowsteer.study.store import code

DOMAIN = "flowsteer.domains.locomotion"
Steps = Annotated[int, Field(gt=0, le=EPISODE_STEPS)]


class LocomotionOptions(Strict):
    horizon: Steps = 20
    discount: Share = 0.99
    episode_steps: Steps = EPISODE_STEPS
    loss: Literal["gm", "vgm", "rgm", "mrgm"] = "rgm"
    mc_form: Literal["coupling", "independent"] = "coupling"


class Generation(Strict):
    transitions: Count
    policies: list[int] | None = None
    policy_file: str | None = None
    noise: float = Field(0.1, ge=0)
    max_steps: Steps = EPISODE_STEPS
    seed: int = Field(0, ge=0)


def _data(choice: Choice) -> Parts:
    dataset, owner = dict(choice.dataset), f"the data set {choice.dataset_name}"
    windows = {name: choice.options[name] for name in ("horizon", "discount")}
    for name in dataset.keys() & windows.keys():
        raise InputError(f"In {owner}: {name} belongs under the experiment's `options`.")
    if "robot" in dataset:
        dataset["robot"] = find_robot(str(dataset["robot"])).name
    if len(dataset.keys() & {"path", "public", "generate"}) != 1 or ("generate" in dataset and "robot" not in dataset):
        raise InputError(f"In {owner}: give either a `path`, or a `robot` and the settings under `generate`.")
    if "generate" in dataset:
        settings = validate(Generation, dataset.pop("generate"), f"{owner}, generate")
        # The policies are data, which the code's fingerprint does not cover.
        policies = choice.store.file(settings.policy_file or policy_file(dataset["robot"]))
        windows["generate"] = settings.model_dump() | {"policy_file": policies}
    entry = f"{DOMAIN}.preparation:prepare"
    return {"data": prepared(replace(choice, dataset=dataset), entry, files=("path",), **windows)}


def _parts(choice: Choice) -> Parts:
    parts = _data(choice)
    training_set = {"open": code(f"{DOMAIN}.training_set:training_set"), **parts}
    for role in ("value", "floor"):
        parts[role] = helper_model(choice, role, f"{DOMAIN}.value_fitting:fit_{role}", seed=choice.seed, **parts)
    scored = {"open": code(f"{DOMAIN}.plan_energy:scored_training_set"), **parts}
    parts["flow"] = flow(choice, training_set)
    return parts | guide_parts(choice, training_set, scored, parts["flow"])


RECIPE = Recipe(
    sampler=f"{DOMAIN}.sampler",
    scorer=f"{DOMAIN}.scorer",
    options=LocomotionOptions,
    helpers=("value", "floor", "correction"),
    offers=lambda choice: {"field", "energy", "source", "support", "seed", "correction"},
    parts=_parts,
    judges=_data,
    problem_options=("episode_steps",),
    only_for={"loss": "correction", "mc_form": "support"},
    exports=f"{DOMAIN}.export",
    counts=(1, 100_000),
)
