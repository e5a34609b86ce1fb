"""Offline locomotion data: a flow over windows of it, a value model and its floor, and episodes in the simulator."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from flowsteer.domains.base import Provider, offer
from flowsteer.domains.locomotion.linear_policy import policy_file
from flowsteer.domains.locomotion.listing import members
from flowsteer.domains.locomotion.robots import EPISODE_STEPS, find_robot
from flowsteer.domains.shared.trained import OpenSet, Trained, architecture
from flowsteer.domains.toy.recipe import MEAN_V
from flowsteer.errors import InputError
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.values import Count, Fraction, Real, Settings, Strict, Whole, validate
from flowsteer.sizing.loads import Effort, Load, Pass

with deferred_imports():
    from flowsteer.domains.locomotion.export import EpisodeWriter
    from flowsteer.domains.locomotion.plan_energy import scored_training_set
    from flowsteer.domains.locomotion.planner import held_field, plans_in_units, plans_support, step_seed, value_energy
    from flowsteer.domains.locomotion.preparation import prepare
    from flowsteer.domains.locomotion.sampler import EpisodeSampler
    from flowsteer.domains.locomotion.scorer import EpisodeScorer
    from flowsteer.domains.locomotion.training_set import training_set
    from flowsteer.domains.locomotion.value_fitting import fit_floor, fit_value
    from flowsteer.domains.shared.providers import gaussian_source

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case
    from flowsteer.domains.shared.own_energy import Decoder

Steps = Annotated[Count, Field(le=EPISODE_STEPS)]


class LocomotionOptions(Strict):
    horizon: Steps = 20
    discount: Fraction = 0.99
    episode_steps: Steps = EPISODE_STEPS
    loss: Literal["gm", "vgm", "rgm", "mrgm"] = "rgm"
    mc_form: Literal["coupling", "independent"] = "coupling"


class Generation(Strict):
    transitions: Count
    policies: list[Whole] | None = None
    policy_file: str | None = None
    noise: Real = Field(0.1, ge=0)
    max_steps: Steps = EPISODE_STEPS
    seed: Whole = Field(0, ge=0)


class Locomotion(Trained[LocomotionOptions]):
    options_schema = LocomotionOptions
    metrics = (
        Metric("score", "score", "higher"),
        Metric("plan_value", "plan value"),
        MEAN_V,
        Metric("episode_length", "episode length"),
        Metric("decision_ms", "ms a decision"),
    )
    comparable = False
    helpers = ("value", "floor", "correction")
    baselines = ("data",)
    always = ("field", "energy", "source")
    problem_options = ("episode_steps",)
    only_for = {"loss": "correction", "mc_form": "support"}
    counts = (1, 100_000)
    exports = True

    @cached_property
    def data(self) -> Path:
        given, owner = self.dataset.settings, self.dataset.owner
        extra: dict[str, object] = {"horizon": self.options.horizon, "discount": self.options.discount}
        for name in given.keys() & extra.keys():
            raise InputError(f"In {owner}: {name} belongs under the experiment's `options`.", about=[name])
        if len(given.keys() & {"path", "public", "generate"}) != 1 or ("generate" in given and "robot" not in given):
            raise InputError(f"In {owner}: give either a `path`, or a `robot` and the settings under `generate`.")
        if "robot" in given:
            extra["robot"] = robot = find_robot(str(given["robot"])).name
        if "generate" in given:
            settings = validate(Generation, given["generate"], f"{owner}, generate")
            # The policies are data, which the code's fingerprint does not cover.
            policies = self.planner.file(settings.policy_file or policy_file(robot))
            extra["generate"] = settings.model_dump() | {"policy_file": policies}
        return self.prepared(prepare, {"path": members}, ["generate"], **extra)

    @cached_property
    def value(self) -> Path:
        return self.train_helper("value", fit_value, data=self.data)

    @cached_property
    def floor(self) -> Path:
        return self.train_helper("floor", fit_floor, data=self.data, value=self.value)

    def training_set(self) -> OpenSet:
        return partial(training_set, data=self.data)

    def data_facts(self) -> Settings | None:
        if "robot" not in self.dataset.settings:
            return None
        robot = find_robot(str(self.dataset.settings["robot"]))
        return {"shape": (self.options.horizon, robot.action_size + robot.observation_size)}

    @cached_property
    def value_architecture(self) -> Settings | None:
        facts = self.data_facts()
        return facts and architecture(self.network(self.helper("value").network or None, "helpers.value"), facts)

    def sampling_loads(self, effort: Effort, count: int) -> list[Load]:
        """A sample is an episode, in which the robot is taken never to fall. The simulator's time is left out."""
        if not (loads := super().sampling_loads(effort, count)) or self.value_architecture is None:
            return []
        steps, batch = effort.solving.steps, min(effort.solving.batch, count)
        value = Pass("value", self.value_architecture)
        if "support" in effort.needs:
            points = effort.settings.get("points", 1)
            loads += super().sampling_loads(effort._replace(repeats=points), count)
            loads.append(Load(value, count * points, batch * points))
        elif draws := effort.settings.get("draws"):
            loads.append(Load(value, count * steps * draws, batch * draws))
        # Most guidances and every projection take the value's gradient at each step, so all rows are counted with it.
        loads.append(Load(Pass("value_gradient", self.value_architecture), count * steps, batch))
        return [each._replace(samples=each.samples * self.options.episode_steps) for each in loads]

    def decoding(self) -> Callable[[], "Decoder"]:
        return partial(plans_in_units, data=self.data)

    def sampler(self) -> Callable[["Case"], "EpisodeSampler"]:
        steps = self.options.episode_steps
        return partial(EpisodeSampler, data=self.data, flow=self.flow, value=self.value, floor=self.floor, steps=steps)

    def judge(self) -> Callable[["Case"], "EpisodeScorer"]:
        return partial(EpisodeScorer, data=self.data, steps=self.options.episode_steps)

    def writer(self) -> Callable[..., "EpisodeWriter"]:
        return partial(EpisodeWriter, data=self.data)

    @offer
    def field(self) -> Provider:
        return partial(held_field, flow=self.flow)

    @offer
    def energy(self) -> Provider:
        return partial(value_energy, value=self.value, floor=self.floor)

    @offer
    def source(self) -> Provider:
        return partial(gaussian_source, flow=self.flow)

    @offer
    def support(self) -> Provider:
        return partial(plans_support, paired=self.pairing.paired and self.options.mc_form == "coupling")

    @offer
    def seed(self) -> Provider:
        return step_seed

    @offer
    def correction(self) -> Provider:
        scored = partial(scored_training_set, data=self.data, value=self.value, floor=self.floor)
        return self.guide("correction", scored, self.options.loss, flow=self.flow)
