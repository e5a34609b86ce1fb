"""The unconditional low-dimensional tasks, with a known or a learned energy."""

from typing import Literal

from flowsteer.errors import InputError, unknown
from flowsteer.study.catalogue import is_own, own_entry
from flowsteer.study.declarations import declaration
from flowsteer.study.recipes.base import Choice, Parts, Recipe, flow, guide_parts, helper_model
from flowsteer.study.schema import Count, Strict, validate
from flowsteer.study.specs import Reference
from flowsteer.study.store import Work, code

# Each task's function, its energy, and the decoy that misdirects `contrastive`.
TASKS = {
    "eight_gaussians": ("eight_gaussians", "axis_modes", "all_modes"),
    "s_curve": ("circle_to_s_curve", "diagonal", "antidiagonal_ends"),
    "moons": ("gaussians_to_moons", "radius", "lower_moon"),
    "exact_2d": ("exact_2d", "bowl", "opposite_bowl"),
    "exact_64d": ("exact_64d", "bowl", "opposite_bowl"),
    "wide_moons": ("wide_moons", None, None),
}


class ToyDataset(Strict):
    task: str
    energy: str | None = None
    scores: str | None = None
    size: Count = 100_000


class ToyOptions(Strict):
    base: Literal["network", "exact"] = "network"
    initial: Literal["source", "tilted"] = "source"
    pairs: Count | None = None
    loss: Literal["gm", "vgm", "rgm", "mrgm"] = "rgm"


def _dataset(choice: Choice) -> ToyDataset:
    dataset = validate(ToyDataset, dict(choice.dataset), f"the data set {choice.dataset_name}")
    if not is_own(dataset.task) and dataset.task not in TASKS:
        raise unknown("task", dataset.task, TASKS)
    return dataset


def _own(name: str, what: str) -> Reference:
    if not is_own(name):
        raise InputError(f"An own {what} is given as path/to/file.py:Name, not as {name!r}.")
    return code(declaration(own_entry(name)).entry)


def task_parts(choice: Choice) -> Parts:
    dataset = _dataset(choice)
    task = (
        _own(dataset.task, "task")
        if is_own(dataset.task)
        else code(f"flowsteer.domains.toy.tasks:{TASKS[dataset.task][0]}")
    )
    entry = "flowsteer.domains.toy.tasks:prepare"
    return {
        "task": task,
        "data": choice.store.add("data", choice.dataset_name, entry, Work(), task=task, size=dataset.size),
    }


def training_set(choice: Choice) -> Parts:
    return {"open": code("flowsteer.domains.toy.tasks:training_set"), **task_parts(choice)}


def _learned_energy(choice: Choice, pairs: Parts, seed: int) -> Reference:
    task = task_parts(choice)["task"]
    return helper_model(choice, "potential", "flowsteer.domains.toy.few_shot:fit", seed=seed, task=task, pairs=pairs)


def _truth(choice: Choice) -> Reference:
    """Where a user gives only scored points, the potential learned from them stands in for the truth."""
    dataset = _dataset(choice)
    if dataset.energy is not None:
        return _own(dataset.energy, "energy")
    if dataset.scores is not None:
        return _learned_energy(choice, {"file": choice.store.file(dataset.scores)}, seed=0)
    if is_own(dataset.task) or TASKS[dataset.task][1] is None:
        raise InputError(f"The data set {choice.dataset_name} needs an `energy` (file.py:Name) or a file of `scores`.")
    return code(f"flowsteer.domains.toy.energies:{TASKS[dataset.task][1]}")


def _seen_energy(choice: Choice) -> Reference:
    if (scores := _dataset(choice).scores) is not None:
        return _learned_energy(choice, {"file": choice.store.file(scores)}, choice.seed)
    if choice.options["pairs"] is not None:
        return _learned_energy(choice, {"count": choice.options["pairs"], "energy": _truth(choice)}, choice.seed)
    return _truth(choice)


def _offers(choice: Choice) -> set[str]:
    dataset = _dataset(choice)
    offers = {"field", "energy", "source", "support", "seed", "correction", "log_partition"}
    if choice.options["base"] == "exact" and not dataset.task.startswith("exact"):
        raise InputError(f"`base: exact` needs a closed-form field, which {choice.dataset_name} does not have.")
    if dataset.task.startswith("exact"):
        offers.add("potential")
    if dataset.task in TASKS and dataset.energy is None and dataset.scores is None and choice.options["pairs"] is None:
        offers |= {"decoy", "exact_field"} if dataset.task.startswith("exact") else {"decoy"}
    return offers


def _parts(choice: Choice) -> Parts:
    parts = task_parts(choice) | {"energy": _seen_energy(choice)}
    scored = {"open": code("flowsteer.domains.toy.tilting:scored_training_set"), **parts}
    parts["flow"] = flow(choice, training_set(choice))
    if "decoy" in choice.needs:
        parts["decoy"] = code(f"flowsteer.domains.toy.energies:{TASKS[_dataset(choice).task][2]}")
    return parts | guide_parts(choice, training_set(choice), scored, parts["flow"])


RECIPE = Recipe(
    sampler="flowsteer.domains.toy.sampler",
    scorer="flowsteer.domains.toy.scorer",
    options=ToyOptions,
    helpers=("correction", "log_partition", "potential", "semidiscrete"),
    offers=_offers,
    parts=_parts,
    judges=lambda choice: {"task": task_parts(choice)["task"], "truth": _truth(choice)},
    only_for={"loss": "correction"},
    replaced_by={"pairs": "scores"},
    counts=(8, 16_384),
)
