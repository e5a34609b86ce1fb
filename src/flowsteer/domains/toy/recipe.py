"""The unconditional low-dimensional tasks, with a known or a learned energy."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from flowsteer.domains.base import Fit, Options, Provider, Work, offer
from flowsteer.domains.shared.trained import OpenSet, Trained
from flowsteer.errors import InputError
from flowsteer.pieces.catalogue import declaration_of, find
from flowsteer.pieces.code import Code, deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.values import Count, Settings, Strict

with deferred_imports():
    from flowsteer.domains.shared.providers import network_field, paired_support
    from flowsteer.domains.toy.export import PointWriter
    from flowsteer.domains.toy.few_shot import fit as fit_potential
    from flowsteer.domains.toy.joint import controller_field
    from flowsteer.domains.toy.joint import fit as fit_jointly
    from flowsteer.domains.toy.sampler import ToySampler, closed_form_field, points_support, task_source, tilted_field
    from flowsteer.domains.toy.scorer import ToyScorer
    from flowsteer.domains.toy.tasks import prepare, training_set
    from flowsteer.domains.toy.tilting import floored_energy, learned_energy, scored_training_set

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case
    from flowsteer.energy import Energy

# Each task's usual energy, and the decoy that misdirects `contrastive`.
ENERGIES = {
    "eight_gaussians": ("axis_modes", "all_modes"),
    "s_curve": ("diagonal", "antidiagonal_ends"),
    "moons": ("radius", "lower_moon"),
    "exact_2d": ("bowl", "opposite_bowl"),
    "exact_64d": ("bowl", "opposite_bowl"),
}
CLOSED_FORM = ("exact_2d", "exact_64d")
FIDELITY = tuple(find("metric", name).metric for name in ("w2", "mmd", "spread"))
MODE_ERROR = Metric("mode_error", "mode-mass error", "lower")
MEAN_V = Metric("mean_v", "mean V")
CONTRACTION = (
    Metric("distance_left", "distance left"),
    Metric("contraction_rate", "contraction rate"),
    Metric("pair_rate", "pair rate"),
)
Floor = Literal["global", "local"]


class ToyDataset(Strict):
    task: str
    energy: str | None = None
    scores: str | None = None
    size: Annotated[Count, Field(le=10_000_000)] = 100_000


class ToyOptions(Strict):
    base: Literal["network", "exact"] = "network"
    initial: Literal["source", "tilted", "both"] = "source"
    floor: Floor = "global"
    pairs: Annotated[Count, Field(le=10_000_000)] | None = None
    loss: Literal["gm", "vgm", "rgm", "mrgm"] = "rgm"
    learning: Literal["staged", "joint"] = "staged"


class OnTask(Trained[Options]):
    """A flow from a task's source to points drawn from its target."""

    counts = (8, 16_384)

    @cached_property
    def given(self) -> ToyDataset:
        return self.dataset.read(ToyDataset)

    @cached_property
    def task(self) -> Code:
        return self.checked(find("task", self.given.task), fit=Fit())

    @cached_property
    def data(self) -> Path:
        return self.planner.add("data", self.dataset.name, Work(), prepare, task=self.task, size=self.given.size)

    def fit(self) -> Fit:
        return Fit(task=self.task)

    def training_set(self) -> OpenSet:
        return partial(training_set, task=self.task, data=self.data)

    def writer(self) -> Callable[..., "PointWriter"]:
        return PointWriter


class Toy(OnTask[ToyOptions]):
    options_schema = ToyOptions
    metrics = (*FIDELITY, MODE_ERROR, MEAN_V, Metric("w2_over_time", "W2 over time", "lower"), *CONTRACTION)
    helpers = ("correction", "log_partition", "potential", "joint", "semidiscrete")
    always = ("field", "energy", "source")
    only_for = {"loss": "correction", "learning": "correction"}
    replaced_by = {"pairs": "scores"}
    alike = True
    # A user's energy defines the target here, so it is judged like ours.
    energy_metrics = ()

    @cached_property
    def given(self) -> ToyDataset:
        given = self.dataset.read(ToyDataset)
        if self.setup.energy and given.energy:
            raise InputError("Give `energy` either to the experiment or to its data set.", about=["energy"])
        return given.model_copy(update={"energy": self.setup.energy or given.energy})

    def sampler(self) -> Callable[["Case"], "ToySampler"]:
        return partial(ToySampler, flow=self.flow, initial=self.options.initial, floor=self.options.floor)

    def judge(self) -> Callable[["Case"], "ToyScorer"]:
        return partial(ToyScorer, task=self.task, truth=self.truth)

    def scorer(self) -> Callable[["Case"], "ToyScorer"]:
        return partial(ToyScorer, task=self.task, truth=self.truth, learned=self.learned)

    def withheld(self, need: str) -> str:
        is_unused = self.brought and (need == "exact_field" or (need == "field" and self.options.base == "exact"))
        return "the task's closed-form flow, which your `model` replaces" if is_unused else super().withheld(need)

    def pairing_offers(self) -> set[str]:
        return {"potential"} if self.given.task in CLOSED_FORM else set()

    def unlike_diffusion(self) -> str:
        task, gaussian = find("task", self.given.task), self.given.task in CLOSED_FORM
        if task.own and self.task:
            with suppress(InputError):
                gaussian = bool(self.checked(task.as_kind("gaussian_task"), fit=Fit()))
        return super().unlike_diffusion() if gaussian else f"{task.name} starts from another source"

    @cached_property
    def truth(self) -> Callable[[], "Energy"]:
        """Where a user gives only scored points, the potential learned from them stands in for the truth."""
        given = self.given
        if given.energy is None and given.scores is not None:
            return self._learn({"file": self.planner.file(given.scores)}, seed=0)
        if given.energy is None and given.task not in ENERGIES:
            raise InputError(
                f"The data set {self.dataset.name} needs an `energy` (file.py:Name) or a file of `scores`."
            )
        piece = find("energy", given.energy or ENERGIES[given.task][0])
        return partial(floored_energy, make=self.checked(piece), data=self.data) if piece.own else piece.code

    @cached_property
    def learned(self) -> Callable[[], "Energy"] | None:
        """What the methods see in place of the truth, if they see only scored points."""
        if self.options.learning == "joint":
            return partial(learned_energy, potential=self._joint)
        return self._learn(self._pairs, self.choice.seed) if self._pairs else None

    @offer
    def field(self) -> Provider:
        if self.options.base == "network":
            return partial(network_field, network=self.flow)
        if self.given.task not in CLOSED_FORM:
            raise InputError(f"`base: exact` needs a closed-form field, which {self.dataset.name} does not have.")
        return partial(closed_form_field, task=self.task)

    @offer
    def energy(self) -> Callable[[], "Energy"]:
        return self.learned or self.truth

    @offer
    def source(self) -> Provider:
        return partial(task_source, task=self.task)

    @offer
    def support(self) -> Provider:
        if self.pairing.paired and self.options.base == "network":
            return partial(paired_support, flow=self.flow)
        return partial(points_support, data=self.data)

    @offer
    def decoy(self) -> Provider | None:
        return find("energy", ENERGIES[self.given.task][1]).code if self._is_as_shipped else None

    @offer
    def exact_field(self) -> Provider | None:
        known = self.given.task in CLOSED_FORM and self.given.energy in (None, "narrow_bowl") and self.learned is None
        return partial(tilted_field, task=self.task) if known else None

    @offer
    def correction(self) -> Provider:
        if self.options.learning == "joint":
            return partial(controller_field, joint=self._joint)
        return self.guide("correction", self._scored_set(), self.options.loss, flow=self.flow)

    @offer
    def log_partition(self) -> Provider:
        return self.guide("log_partition", self._scored_set(), "ceg")

    @property
    def _is_as_shipped(self) -> bool:
        return self.given.task in ENERGIES and self.given.energy is None and self.learned is None

    @cached_property
    def _pairs(self) -> Settings | None:
        if self.given.scores is not None:
            return {"file": self.planner.file(self.given.scores)}
        return {"count": self.options.pairs, "energy": self.truth} if self.options.pairs else None

    @cached_property
    def _joint(self) -> Path:
        if self._pairs is None:
            fault = "`learning: joint` learns V from scored points. Give the option `pairs`, or a file of `scores`."
            raise InputError(fault, about=["learning"])
        staged, declared = self.helper("potential"), declaration_of(fit_potential)
        return self.train_helper(
            "joint",
            fit_jointly,
            training_set=self.training_set(),
            flow=self.flow,
            task=self.task,
            pairs=self._pairs,
            potential=self.network(staged.network or None, "helpers.potential"),
            regression={**declared.defaults, **declared.check(staged.settings, "helpers.potential")},
        )

    def _scored_set(self) -> OpenSet:
        return partial(scored_training_set, task=self.task, data=self.data, energy=self.energy())

    def _learn(self, pairs: Settings, seed: int) -> Callable[[], "Energy"]:
        potential = self.train_helper("potential", fit_potential, seed=seed, task=self.task, pairs=pairs)
        return partial(learned_energy, potential=potential)
