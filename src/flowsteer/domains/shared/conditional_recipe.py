"""The models of a conditional flow, and what they offer, whatever its data is."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from flowsteer.domains.base import Provider, offer
from flowsteer.domains.setup import Helper
from flowsteer.domains.shared.trained import Trained
from flowsteer.errors import InputError
from flowsteer.pieces.catalogue import declaration_of, find
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.values import Strict

with deferred_imports():
    from flowsteer.domains.shared.conditional import classifier_energy, conditional_field, jump_field, matched_noise
    from flowsteer.domains.shared.flow_scores import Paths
    from flowsteer.domains.shared.jobs.classifier import fit as fit_classifier
    from flowsteer.domains.shared.jobs.flow_map import fit as fit_student
    from flowsteer.domains.shared.jobs.matched import fit as fit_source
    from flowsteer.domains.shared.providers import gaussian_source

HELPERS = ("classifier", "weak", "student", "semidiscrete", "matched")
ACCURACY = Metric("accuracy", "accuracy", "higher")
PATH_METRICS = (
    Metric("prediction_gap", "prediction gap"),
    Metric("prediction_gap_norm", "gap norm"),
    Metric("training_gap", "training gap"),
    Metric("yoyo_depth", "yo-yo depth"),
    Metric("overshoot", "overshoot"),
    Metric("straightness", "straightness"),
    Metric("source_mismatch", "source mismatch"),
    Metric("transport_cost", "transport cost"),
    Metric("chi_squared", "marginal chi²"),
    Metric("training_seconds", "training s"),
    Metric("batch_wait_share", "batch wait"),
)


class ConditionalOptions(Strict):
    """With a `teacher`, a coupling's name or `same`, a row samples a flow map that is taught by that flow.

    A `matched` source starts each sample from the noise that the coupling pairs with its condition.
    """

    base: Literal["conditional", "unconditional"] = "conditional"
    teacher: str | None = None
    source: Literal["standard", "matched"] = "standard"


Options = TypeVar("Options", bound=ConditionalOptions)


class Conditional(Trained[Options]):
    """A flow map has its guidance built in and takes whole jumps, so it offers nothing to steer it with."""

    helpers: ClassVar[tuple[str, ...]] = HELPERS
    energy_metrics = ("energy_gap", "mean_energy")
    # The presets compare couplings under CFG, which would leave the energy unused.
    when_steered = dict.fromkeys(["grids", "tables", "figures", "claims"]) | {
        "couplings": ["independent"],
        "guidance": ["none", "gradient", "cov_a", "cov_g"],
    }
    always: ClassVar[tuple[str, ...]] = ("field", "matched")
    for_paired = ("source",)

    def takes_samplers(self) -> bool:
        return self.options.teacher is None

    def has_classes(self) -> bool:
        return True

    def pairing_offers(self) -> set[str]:
        return {"condition", "potential"}

    @cached_property
    def model(self) -> Path:
        """What the row samples: its flow, or its flow map."""
        if (teacher := self.options.teacher) is None:
            return self.flow
        if self.brought:
            raise InputError("A flow map starts from its teacher's weights, so `model:` cannot teach one.")
        network = find("network", str(self.setup.network.get("kind")))
        if "encoder_depth" not in network.declared.settings:
            raise InputError(f"A {network.label} cannot become a flow map. Use sit, residual_mlp or mlp.")
        taught = self
        if teacher not in ("same", self.choice.coupling.name):
            taught = replace(
                self, choice=replace(self.choice, coupling=find("coupling", teacher), coupling_settings={})
            )
        return self.train_helper(
            "student", fit_student, step="student_step", training_set=self.training_set(), teacher=taught.flow
        )

    def paths(self) -> "Callable[[], Paths] | None":
        """What scores a flow's paths and its training. It calls the network hundreds of times, uncounted."""
        if self.options.teacher or self.brought:
            return None
        return partial(Paths, flow=self.flow, potential=self.pairing.potential)

    def needs_its_energy(self) -> bool:
        """With the condition hidden from the flow, only the classifier knows it."""
        return self.options.base == "unconditional"

    def withheld(self, need: str) -> str:
        is_bound = self.brought is not None and self.brought.facts.needs_condition
        return super().withheld("unconditional" if need == "field" and is_bound and self.needs_its_energy() else need)

    def provider(self, need: str) -> Provider | None:
        return None if need == "energy" and self.options.teacher else super().provider(need)

    @offer
    def field(self) -> Provider:
        if self.options.teacher:
            return partial(jump_field, student=self.model, hidden=self.options.base == "unconditional")
        return partial(conditional_field, flow=self.flow, hidden=self.options.base == "unconditional")

    @offer
    def unconditional(self) -> Provider | None:
        return None if self.options.teacher else partial(conditional_field, flow=self.flow, hidden=True)

    @offer
    def source(self) -> Provider | None:
        return None if self.options.teacher else partial(gaussian_source, flow=self.flow)

    @offer
    def matched(self) -> Provider | None:
        if self.options.source == "standard":
            return None
        train, given = self.coupled(self.setup.train), self.setup.helpers.get("matched", Helper()).settings
        source = self.planner.add(
            "train",
            f"{self.dataset.name}-matched-{self.choice.coupling.label}",
            self.work(max(60, 2000 * self.setup.compute.step_seconds)),
            fit_source,
            training_set=self.training_set(),
            coupling=self.pairing,
            batch=train.ot_batch or train.batch,
            **declaration_of(fit_source).check(given, "helpers.matched"),
        )
        return partial(matched_noise, source=source)

    @offer
    def weak(self) -> Provider | None:
        if self.options.teacher:
            return None
        weak = self.train_flow("weak", self.helper("weak").train.steps)
        return partial(conditional_field, flow=weak, hidden=self.options.base == "unconditional")

    @offer
    def energy(self) -> Provider | None:
        if self.options.teacher or not self.has_classes():
            return None
        classifier = self.train_helper("classifier", fit_classifier, training_set=self.training_set())
        return partial(classifier_energy, classifier=classifier)
