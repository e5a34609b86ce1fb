"""Energy Matching: the flow's settings train phase 1, and `helpers.contrast` phase 2."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from flowsteer.domains.base import Provider, offer
from flowsteer.domains.toy.recipe import FIDELITY, Floor, OnTask
from flowsteer.errors import InputError
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.values import Real, Strict

with deferred_imports():
    from flowsteer.domains.energy_matching.fitting import fit
    from flowsteer.domains.energy_matching.sampler import LangevinSampler, descent, potential_energy
    from flowsteer.domains.energy_matching.scorer import ArrivalScorer

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case


class EnergyMatchingOptions(Strict):
    tau: Real = Field(0.8, ge=0, le=1)
    threshold: Real = Field(1.0, gt=0)
    floor: Floor = "global"


class EnergyMatching(OnTask[EnergyMatchingOptions]):
    options_schema = EnergyMatchingOptions
    metrics = (
        *FIDELITY,
        Metric("reached", "reached", "higher"),
        Metric("steps_to_threshold", "steps to threshold", "lower"),
        Metric("seconds_to_threshold", "s to threshold", "lower"),
        Metric("steps_to_converge", "steps to converge"),
    )
    helpers = ("contrast",)
    always = ("field", "energy")
    # Its sampler is stochastic.
    solvers = ("euler",)

    @cached_property
    def flow(self) -> Path:
        if self.setup.model:
            raise InputError("Energy Matching samples a potential, and `model:` gives a flow. Use `like: toy`.")
        start = self.train_flow("phase1", fit=fit)
        return self.train_helper("contrast", fit, training_set=self.training_set(), start=start)

    def takes_samplers(self) -> bool:
        return False

    def sampler(self) -> Callable[["Case"], "LangevinSampler"]:
        return partial(
            LangevinSampler, potential=self.flow, task=self.task, tau=self.options.tau, floor=self.options.floor
        )

    def judge(self) -> Callable[["Case"], "ArrivalScorer"]:
        return partial(ArrivalScorer, task=self.task)

    def scorer(self) -> Callable[["Case"], "ArrivalScorer"]:
        return partial(ArrivalScorer, task=self.task, threshold=self.options.threshold)

    @offer
    def field(self) -> Provider:
        return descent

    @offer
    def energy(self) -> Provider:
        return partial(potential_energy, potential=self.flow)
