"""A user's energy in any domain: on decoded samples, beside the problem's own, and as a score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.shared.case import Baselines, Case, Outputs, Scorer, Scores, network_in
from flowsteer.domains.shared.fitting import OpenSet
from flowsteer.energy import Energy
from flowsteer.errors import InputError
from flowsteer.fields import differentiating
from flowsteer.pieces.code import Code, Offers
from flowsteer.pieces.contracts.checking import Trial, check
from flowsteer.pieces.energies import as_energy
from flowsteer.randomness import fixed_globals, generator
from flowsteer.storage.files import FORMAT, read_json, write_json

Map = Callable[[Tensor], Tensor]
ON_DATA = "energy.json"
MOST_POINTS, FEWEST_POINTS = 8192, 256
MOST_VALUES = 2**23
DECODED_VALUES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Decoder:
    """From a domain's samples to what its users know, with a gradient. `names` go with the last axis."""

    decode: Map | None = None
    names: Sequence[str] = ()


OpenDecoder = Callable[[], Decoder]


@torch.no_grad()
def measure(folder: Path, make: Code, content: str, training_set: OpenSet, decoder: OpenDecoder) -> None:
    """Tries the energy on the training data. Notes its least value there, and its mean under p exp(-J).

    `content` is the energy's hash, which keeps `on_code_change: keep` from holding on to an older energy's figures.
    """
    data, opened, chance = training_set(), decoder(), generator("own energy")
    count = min(MOST_POINTS, max(FEWEST_POINTS, MOST_VALUES // math.prod(data.shape)))
    batch = data.take(torch.randperm(data.size, generator=chance)[:count], chance)
    few = _in_parts(opened.decode or torch.clone, batch["data"][:16].to(runtime.device()))
    real = SimpleNamespace(target=SimpleNamespace(sample=lambda count, _: few[:count]))
    for each in check("energy", make, Trial(task=lambda: real, names=opened.names)):
        if each.failure:
            raise InputError(f'On the data, {make.name} breaks the promise "{each.promise}". {each.failure}')
    energy = _opened(make, opened)
    values = _in_parts(energy, batch["data"].to(runtime.device())).double().cpu()
    if not values.isfinite().all():
        raise InputError(f"{make.name} is NaN or infinite for some of the training data.")
    # Each class is tilted by itself, and keeps its share.
    classes = batch["condition"] if data.classes else torch.zeros(len(values))
    groups = [values[classes == label] for label in classes.unique()]
    goal = sum(len(each) * float((-each).softmax(0) @ each) for each in groups) / len(values)
    write_json(folder / ON_DATA, {"format": FORMAT, "least": float(values.min()), "goal": goal})


def own_energy(*, make: Code, decoder: OpenDecoder, on_data: Path) -> Energy:
    energy = _opened(make, decoder())
    return energy if energy.has_floor else replace(energy, floor=read_json(on_data / ON_DATA)["least"])


def summed(problem_energy: Energy, own_energy: Energy) -> Energy:
    both = problem_energy, own_energy
    return Energy(
        lambda x: problem_energy(x) + own_energy(x),
        floor=problem_energy.floor + own_energy.floor,
        gradient=lambda x: torch.add(*(each.value_and_gradient(x)[1] for each in both)),
        table=lambda candidates: torch.add(*(each.of_candidates(candidates) for each in both)),
        differentiable=all(each.differentiable for each in both),
    )


def on_latents(data_energy: Energy, *, flow: Path) -> Energy:
    return through(data_energy, network_in(flow).decode_samples)


def through(energy: Energy, decode: Map | None) -> Energy:
    if decode is None:
        return energy

    def gradient(latents: Tensor) -> Tensor:
        with differentiating(latents) as latents:
            decoded = decode(latents)
            return torch.autograd.grad(decoded, latents, energy.value_and_gradient(decoded.detach())[1])[0]

    def table(candidates: Tensor) -> Tensor:
        return energy.of_candidates(_in_parts(decode, candidates.flatten(0, 1)).unflatten(0, candidates.shape[:2]))

    return Energy(
        lambda latents: energy(decode(latents)),
        energy.floor,
        gradient if energy.gradient else None,
        table,
        differentiable=energy.differentiable,
    )


@torch.no_grad()
def decoded(samples: Tensor, flow: Path) -> Tensor:
    """In the domain's space, from which only a user's model can differ."""
    decode = getattr(network_in(flow), "decode_samples", None)
    return samples if decode is None else _in_parts(decode, samples)


@torch.no_grad()
def energy_outputs(samples: Tensor, offers: Offers) -> Outputs:
    """A user's energy of each sample, and whether the row's method was given it."""
    if "own_energy" not in offers:
        return {}
    values = _in_parts(offers["own_energy"], samples)
    return {"own_energy": values, "steered": torch.full(values.shape, "energy" in offers)}


@dataclass(frozen=True)
class EnergyScorer(Scorer):
    """Adds the mean of a user's energy, and its distance from the mean under the data's p exp(-J).

    With `matched`, that distance tunes the rows that steer by the energy. A distance to the untilted data would turn
    them off, and the energy alone would turn them up without end.
    """

    inner: Callable[[Case], Scorer]
    on_data: Path
    matched: bool

    def score(self, outputs: Outputs) -> Scores:
        return self._scorer.score(outputs) | self._scores(outputs)

    def criterion(self, outputs: Outputs) -> float:
        if self.matched and outputs["steered"].all():
            return self._scores(outputs).metrics["energy_gap"]
        return self._scorer.criterion(outputs)

    def baselines(self) -> Baselines:
        return self._scorer.baselines()

    @cached_property
    def _scorer(self) -> Scorer:
        return self.inner(self.case)

    def _scores(self, outputs: Outputs) -> Scores:
        values, goal = outputs["own_energy"].double(), read_json(self.on_data / ON_DATA)["goal"]

        def metrics(rows: Tensor) -> dict[str, float]:
            mean = float(values[rows].mean())
            return {"mean_energy": mean, "energy_gap": abs(mean - goal)}

        return Scores.of_points(metrics, len(values))


def _opened(make: Code, decoder: Decoder) -> Energy:
    with fixed_globals():
        return through(as_energy(make, decoder.names), decoder.decode)


def _in_parts(function: Map, samples: Tensor) -> Tensor:
    """A decoder needs far more memory than its input."""
    return torch.cat([function(part) for part in samples.split(max(8, DECODED_VALUES_AT_ONCE // samples[0].numel()))])
