"""One small piece of work for each piece of the catalogue, which gives the same numbers on any device."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from flowsteer.doctor import objectives
from flowsteer.doctor.networks import BATCH, IMAGE, batch_of, inputs_of, small_network
from flowsteer.fields import Field
from flowsteer.needs.stand_ins import StandIn
from flowsteer.objectives.flow_matching import flow_matching_loss
from flowsteer.pieces.catalogue import Piece, all_of, built_in, control
from flowsteer.pieces.code import Offers
from flowsteer.precision import in_precision, tf32
from flowsteer.projection import Constraint
from flowsteer.randomness import generator
from flowsteer.settings import Optimiser, Precision, Solving
from flowsteer.steering import Problem, Steering
from flowsteer.training import train

SAMPLE = (2, 4, 4)
STEPS = 4
KEY = (0, "doctor")
# A result in parts that are compared one by one: samples, or the gradients of a network's layers.
Parts = Iterable[Tensor]


@dataclass(frozen=True)
class Trial:
    kind: str
    name: str
    run: Callable[[torch.device, Precision], list[Parts]]


def all_trials() -> list[Trial]:
    ways = {"network": _network, "objective": _objective} | dict.fromkeys(
        ("guidance", "projection", "solver"), _samples
    )
    trials = [
        Trial("sampler" if piece.owns_steps else kind, piece.name, partial(run, piece))
        for kind, run in ways.items()
        for piece in all_of(kind)
    ]
    optimisers = get_args(Optimiser.model_fields["optimiser"].annotation)
    return trials + [Trial("optimiser", name, partial(_training, name)) for name in optimisers]


def _network(piece: Piece, device: torch.device, precision: Precision) -> list[Parts]:
    """Its output, and the gradients that guidance and training take."""
    network, shape = small_network(piece.name)
    x, *rest = (each.to(device) for each in inputs_of(network, batch_of(shape)))
    output = in_precision(network.to(device), precision)(x.requires_grad_(), *rest)
    (output * torch.randn(output.shape, generator=generator(*KEY)).to(device)).sum().backward()
    return [output, x.grad, _gradient(network)]  # type: ignore[list-item]


def _objective(piece: Piece, device: torch.device, precision: Precision) -> list[Parts]:
    """The gradient alone, since a loss may lie near 0."""
    network, loss, batch = getattr(objectives, piece.name)(piece.code.load())
    with _training_in(device, precision):
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            value = loss(network.to(device), {name: part.to(device) for name, part in batch.items()})
        value.backward()
    return [_gradient(network)]


def _training(name: Literal["adamw", "muon"], device: torch.device, precision: Precision) -> list[Parts]:
    """The change that a few steps make to a flow's output."""
    network, batch = small_network("residual_mlp")[0], batch_of(IMAGE)
    before = network(*inputs_of(network, batch))
    optimiser = Optimiser(optimiser=name, steps=8, ema=0.5, clip=1, micro_batch=BATCH // 2, precision=precision)
    with _training_in(device, precision):
        train(network, flow_matching_loss, lambda _: batch, optimiser, device=device)
    return [network.cpu()(*inputs_of(network, batch)) - before]


def _training_in(device: torch.device, precision: Precision) -> AbstractContextManager[None]:
    return tf32(device, precision != "strict")


def _gradient(network: nn.Module) -> Parts:
    return [weight.grad for weight in network.parameters() if weight.grad is not None]


@dataclass(frozen=True)
class _OnDevice(StandIn):
    """The contracts' problem, whose flows are a network."""

    network: Field
    device: torch.device

    def points(self, name: str, count: int | None = None) -> Tensor:
        return super().points(name, count).to(self.device)

    def flow(self, shift: float) -> Field:
        return lambda x, t: self.network(x + shift, t) - x / 2


def _samples(piece: Piece, device: torch.device, precision: Precision) -> list[Parts]:
    """How far this guidance, projection or solver carries the noise, with the plain piece of each other kind."""
    used = {kind: control(kind).code.load() for kind in ("guidance", "projection", "solver")}
    used[piece.kind] = piece.code.load()
    # An adaptive solver cannot get below the rounding of bf16.
    solving = Solving(steps=STEPS, precision=precision, tolerance=1e-2)
    steering = Steering(used["guidance"], Constraint(used["projection"]), solving, used["solver"], device)
    network = small_network("mlp", shape=SAMPLE)[0].to(device).requires_grad_(False)
    stand_in = _OnDevice(SAMPLE, BATCH, slice(None), steering.counted(network), device)
    offers = Offers(built_in("need"), stand_in=stand_in, key=KEY)
    problem = Problem(torch.arange(BATCH), KEY, offers["start"], offers, typical_speed=8.0, alike=True)
    return [steering.run(problem) - problem.noise(0, device)]
