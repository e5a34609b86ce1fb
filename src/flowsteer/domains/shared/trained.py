"""A domain of flows: how its data, flows and helper models are planned, and a user's model or energy with them."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowsteer.domains.base import Domain, Lister, Options, Provider, PublicFile, Work, offer
from flowsteer.domains.setup import Helper
from flowsteer.domains.shared.brought import TRAINED_BESIDE, Brought, bring
from flowsteer.domains.shared.pairing import Pairing
from flowsteer.errors import InputError
from flowsteer.pieces.catalogue import Piece, built_in, declaration_of, find
from flowsteer.pieces.code import Code, deferred_imports
from flowsteer.pieces.own import OwnCode
from flowsteer.pieces.values import Settings
from flowsteer.settings import Optimiser, Training
from flowsteer.sizing.loads import Effort, Kind, Load, Pass

with deferred_imports():
    from flowsteer.domains.shared.jobs.adopt import adopt
    from flowsteer.domains.shared.jobs.flow import fit as fit_flow
    from flowsteer.domains.shared.jobs.guide import fit as fit_guide
    from flowsteer.domains.shared.jobs.public_data import run as prepare_public
    from flowsteer.domains.shared.jobs.semidiscrete import fit as fit_potential
    from flowsteer.domains.shared.own_energy import Decoder, EnergyScorer, measure, on_latents, own_energy, summed
    from flowsteer.domains.shared.providers import network_field, paired_support
    from flowsteer.transport.potential import Potential

if TYPE_CHECKING:
    from flowsteer.batches import TrainingSet
    from flowsteer.domains.shared.case import Case, Scorer

OpenSet = Callable[[], "TrainingSet"]
# A network is told these by the data.
FROM_DATA = ("shape", "classes", "condition_size", "genes")


def uses_ot_batch(coupling: Piece) -> bool:
    return not coupling.facts.control and "potential" not in coupling.declared.needs


def architecture(network: Settings, facts: Settings) -> Settings | None:
    """A network of ours, as a `Pass` names it."""
    if isinstance(kind := network["kind"], OwnCode):
        return None
    given = {name: value for name, value in network.items() if value is not None}
    return {**given, **facts, "kind": kind.entry}


class Trained(Domain[Options]):
    @abstractmethod
    def training_set(self) -> OpenSet: ...

    @cached_property
    def flow(self) -> Path:
        return self.given_or_trained()

    def given_or_trained(self) -> Path:
        """A user's model is the same for every seed."""
        if self.brought is None:
            return self.train_flow()
        train, model = self.coupled(self.setup.train), self.brought.model
        return self.planner.add(
            "data",
            f"{self.dataset.name}-model",
            self.work(600),
            adopt,
            model=model,
            content=getattr(model, "fingerprint", ""),
            training_set=self.training_set(),
            coupling=self.pairing,
            train=Training(batch=train.batch, ot_batch=train.ot_batch, pairs=train.pairs),
        )

    @cached_property
    def brought(self) -> Brought | None:
        return bring(self, self.setup.model) if self.setup.model else None

    @property
    def is_latent(self) -> bool:
        """Whether a user's model has a space of its own, with a decoder."""
        return self.brought is not None and self.brought.facts.latent

    def stated_coupling(self) -> str | None:
        return self.brought.facts.coupling if self.brought else None

    def withheld(self, need: str) -> str:
        if need in TRAINED_BESIDE and self.added_energy:
            return "a network that is trained on the whole energy, and none is for your `energy`"
        return self.brought.withheld(need, self.choice.coupling) if self.brought else ""

    def provider(self, need: str) -> Provider | None:
        """A domain offers things in its own space, and for its own energy."""
        if need == "energy":
            provider = self.data_energy()
            return partial(on_latents, flow=self.flow) if provider and self.is_latent else provider
        if need == "support" and self.is_latent:
            return partial(paired_support, flow=self.flow, starts=self.pairing.paired)
        return super().provider(need)

    def row_scorer(self) -> Callable[["Case"], "Scorer"]:
        if self.added_energy is None:
            return self.scorer()
        matched = "energy_gap" in self.energy_metrics
        return partial(EnergyScorer, inner=self.scorer(), on_data=self.added_energy["on_data"], matched=matched)

    def decoding(self) -> Callable[[], "Decoder"]:
        """What a user's energy sees its samples through."""
        return Decoder

    def needs_its_energy(self) -> bool:
        """Whether the domain's own energy poses its problem, so that a user's adds to it and does not replace it."""
        return True

    @cached_property
    def added_energy(self) -> Settings | None:
        """The arguments of `own_energy`. It is tried on the data, since only there its shape is known."""
        if self.setup.energy is None or not self.energy_metrics:
            return None
        piece = find("energy", self.setup.energy)
        piece.declared.require([], f"The energy {piece.name}")
        make: Code = self.checked(piece.as_kind("loadable"))
        given: dict[str, Any] = {"make": make, "decoder": self.decoding()}
        given["on_data"] = self.planner.add(
            "data",
            f"{self.dataset.name}-energy",
            self.work(600),
            measure,
            content=getattr(make, "fingerprint", ""),
            training_set=self.training_set(),
            **given,
        )
        return given

    @offer
    def own_energy(self) -> Provider | None:
        return partial(own_energy, **self.added_energy) if self.added_energy else None

    @offer
    def problem_energy(self) -> Provider | None:
        return super().provider("energy") if "energy" in self.offer_names() else None

    @offer
    def data_energy(self) -> Provider | None:
        """All that steers a row, in the domain's space."""
        if self.added_energy is None:
            return self.problem_energy()
        return summed if self.needs_its_energy() and self.problem_energy() else self.own_energy()

    def prepared(
        self, prepare: Callable[..., object], files: Mapping[str, Lister], read: Collection[str] = (), **extra: object
    ) -> Path:
        """The data set, whose keys are the settings of `prepare`. `read` are those that the recipe reads itself.

        `files` are the keys that name a user's files, each with what lists the files that its reader reads.
        """
        dataset, declared, compute = self.dataset, declaration_of(prepare), self.setup.compute
        given = {key: value for key, value in dataset.settings.items() if key not in (*read, "public")}
        settings: dict[str, Any] = {**declared.check(given, dataset.owner), **extra}
        settings |= {key: self.planner.file(settings[key], files[key]) for key in files if key in given}
        if dataset.public:
            settings |= {
                key: self.public_file(key, file) for key, file in dataset.public.files.items() if key not in read
            }
        declared.require(settings, f"The data set {dataset.name}")
        work = self.work(compute.data_seconds, gpus=0, bytes=compute.data_bytes)
        if dataset.public is None:
            return self.planner.add("data", dataset.name, work, prepare, **settings)
        return self.planner.add(
            "data",
            dataset.name,
            work,
            prepare_public,
            prepare=prepare,
            settings=settings,
            name=dataset.public_name,
            expected=dataset.public.expect,
        )

    def public_file(self, key: str, file: PublicFile) -> Path:
        how = f"Run `flowsteer fetch`, or download {file.url} to this place." if file.url else file.how
        return self.planner.public_file(file.name, f"{self.dataset.public_name}/{key}", how)

    def network(self, given: Settings | None = None, owner: str = "the flow") -> Settings:
        """The class under `kind`, beside its checked arguments."""
        arguments = dict(given or self.setup.network)
        if "kind" not in arguments:
            raise InputError(f"The network of {owner} needs a `kind`: one of {', '.join(built_in('network'))}.")
        piece = find("network", str(arguments.pop("kind")))
        settings = piece.declared.check(arguments, f"the {piece.label} network")
        piece.declared.require([*settings, *FROM_DATA], f"The {piece.label} network of {owner}")
        # The contract is that of a flow's network. A helper's only has to load.
        return {"kind": self.checked(piece if given is None else piece.as_kind("loadable"), settings), **settings}

    @cached_property
    def pairing(self) -> Pairing:
        coupling, settings = self.choice.coupling, self.choice.coupling_settings
        method, paired = self.checked(coupling, settings), not coupling.facts.control
        if "potential" not in coupling.declared.needs:
            return Pairing(method, settings, paired)
        given = self.setup.helpers.get("semidiscrete", Helper()).settings
        potential = self.planner.add(
            "potential",
            f"{self.dataset.name}-potential",
            self.work(max(60, 50_000 * self.setup.compute.step_seconds)),
            fit_potential,
            training_set=self.training_set(),
            **declaration_of(fit_potential).check(given, "helpers.semidiscrete"),
        )
        return Pairing(method, settings, paired, potential, Potential)

    def coupled(self, train: Training) -> Training:
        """Every model of a row learns under the flow's coupling, whole: with its OT batch too."""
        ot_batch = self.setup.train.ot_batch or self.setup.train.batch
        if not uses_ot_batch(self.choice.coupling):
            return train.model_copy(update={"ot_batch": None})
        if train.ot_batch not in (None, ot_batch):
            raise InputError(f"A helper pairs as its flow does, {ot_batch} at once. Remove its `ot_batch`.")
        # Its batch has to hold whole OT batches, or to divide one.
        sizes = range(train.batch, train.batch + ot_batch)
        batch = next(size for size in sizes if max(size, ot_batch) % min(size, ot_batch) == 0)
        return train.model_copy(update={"ot_batch": ot_batch, "batch": batch})

    def train_flow(self, role: str = "flow", steps: int | None = None, fit: Callable[..., None] = fit_flow) -> Path:
        train = self.coupled(self.setup.train)
        train = train.model_copy(update={"steps": steps or train.steps})
        return self.planner.add(
            "train",
            f"{self.dataset.name}-{role}-{self.choice.coupling.label}-seed{self.choice.seed}",
            self.training_work(train, "flow_step" if fit is fit_flow else None),
            fit,
            training_set=self.training_set(),
            coupling=self.pairing,
            network=self.network(),
            train=train,
            seed=self.choice.seed,
        )

    def training_work(self, train: Optimiser, step: Kind | None) -> Work:
        """That of training the flow's network, on `train_devices`."""
        compute = self.setup.compute
        devices = compute.train_devices
        seconds = train.steps * compute.step_seconds / devices
        work = self.work(seconds, gpus=compute.gpus * devices, processes=devices, bytes=compute.model_bytes)
        if step is None or self.flow_architecture is None:
            return work
        return work.sized(
            self.planner.sizer.of_training(Pass(step, self.flow_architecture, train.precision), train, devices)
        )

    def data_facts(self) -> Settings | None:
        """What the data will tell the flow's network, where the config says as much."""
        return None

    @cached_property
    def flow_architecture(self) -> Settings | None:
        """For counting. It is known for a network of ours on a GPU."""
        if not self.setup.compute.gpus or self.setup.model or (facts := self.data_facts()) is None:
            return None
        return architecture(self.network(), facts)

    def sampling_loads(self, effort: Effort, count: int) -> list[Load]:
        if (network := self.flow_architecture) is None:
            return []
        batch, precision = effort.repeats * min(effort.solving.batch, count), effort.solving.precision
        calls: dict[Kind, float] = {"call": effort.calls - effort.backward, "pullback": effort.backward}
        return [
            Load(Pass(kind, network, precision), count * effort.repeats * times, batch)
            for kind, times in calls.items()
            if times > 0
        ]

    def train_helper(
        self,
        role: str,
        fit: Callable[..., None],
        *,
        seed: int | None = None,
        step: Kind | None = None,
        **arguments: Any,
    ) -> Path:
        """A model under `helpers`. It is given a `network` and the row's `coupling` if `fit` takes them.

        One that trains the flow's own network names its `step`, and gets the flow's devices.
        """
        helper, declared, name = self.helper(role), declaration_of(fit), f"{self.dataset.name}-{role}"
        seed, train = self.choice.seed if seed is None else seed, Optimiser.within(helper.train)
        if "coupling" in declared.needs:
            arguments["coupling"], train = self.pairing, self.coupled(helper.train)
            name += f"-{self.choice.coupling.label}"
        if "network" in declared.needs:
            arguments["network"] = self.network(helper.network or None, f"helpers.{role}")
        arguments |= declared.check(helper.settings, f"helpers.{role}")
        work = self.training_work(train, step) if step else self.work(train.steps * self.setup.compute.step_seconds)
        return self.planner.add("train", f"{name}-seed{seed}", work, fit, train=train, seed=seed, **arguments)

    def guide(self, role: str, scored_set: OpenSet, loss: str, **flow: Any) -> Provider:
        """The network of `learned` or of `ceg`. `scored_set` gives each training point's energy."""
        return partial(
            network_field, network=self.train_helper(role, fit_guide, training_set=scored_set, loss=loss, **flow)
        )
