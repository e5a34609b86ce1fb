"""Every built-in piece keeps the contract of its kind, and every promise of every kind can be broken."""

import math
import pkgutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import get_args

import pytest
import torch
from torch import nn

from flowsteer import Energy, projection
from flowsteer.domains.toy.distributions import Box
from flowsteer.domains.toy.tasks import Task
from flowsteer.errors import InputError
from flowsteer.guidance.cfg import RAMPS, Ramp
from flowsteer.guidance.schedules import SCHEDULES, ScheduleName
from flowsteer.pieces import contracts
from flowsteer.pieces.catalogue import HOMES, all_of, built_in, find
from flowsteer.pieces.code import Code
from flowsteer.pieces.contracts.checking import Trial, check
from flowsteer.pieces.contracts.guessing import kind_of
from flowsteer.sources import Gaussian

EXAMPLES = Path(__file__).parents[1] / "examples"
MODULES = [each.name for each in pkgutil.iter_modules(contracts.__path__)]
KINDS = [name for name in MODULES if hasattr(import_module(f"{contracts.__name__}.{name}"), "checks")]
PIECES = [
    *(piece for kind in KINDS if kind != "network" for piece in all_of(kind)),
    find("guidance", f"{EXAMPLES}/own_guidance.py:Capped"),
    find("coupling", f"{EXAMPLES}/own_methods.py:sliced"),
    find("projection", f"{EXAMPLES}/own_methods.py:halfway"),
    find("energy", f"{EXAMPLES}/own_methods.py:height"),
    find("task", f"{EXAMPLES}/own_methods.py:spiral"),
]
# The contract is that of a flow's network. The others give a value, a class or a latent.
NO_FLOWS = {"autoencoder", "convnet", "perceptron", "scalar_potential", "value_transformer"}
SMALL = {
    "unet": Trial(((2, 4, 4),), {"width": 8, "multipliers": [1, 2], "blocks": 1}),
    "sit": Trial(((2, 4, 4),), {"width": 16, "depth": 2, "heads": 2}),
    "trajectory_transformer": Trial(((4, 3),), {"width": 16, "depth": 1, "heads": 2}),
}


def failures(kind, method, trial):
    outcomes = check(kind, method, trial)
    assert outcomes, "It was held to nothing."
    return {each.promise: each.failure for each in outcomes if each.failure}


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: f"{piece.kind}-{piece.label}")
def test_a_piece_keeps_its_contract(piece):
    trial = Trial(neutral=piece.neutral)
    assert kind_of(piece.code) == piece.kind
    assert failures(piece.kind, piece.code, trial) == {}
    if piece.facts.better in ("lower", "higher"):
        assert trial.learned["better"] == piece.facts.better


@pytest.mark.parametrize("piece", all_of("network"), ids=lambda piece: piece.name)
def test_a_network_keeps_its_contract(piece):
    assert issubclass(piece.code.load(), nn.Module)
    kind = "loadable" if piece.name in NO_FLOWS else "network"
    assert failures(kind, piece.code.load(), SMALL.get(piece.name, Trial())) == {}


def test_every_kind_that_a_user_can_write_has_a_contract_and_pieces():
    assert set(HOMES) - set(KINDS) == {"need", "objective"}
    assert all(map(built_in, HOMES))


def network(forward):
    """A class with one weight, whose velocity is forward(weight, x, t)."""

    class Planted(nn.Module):
        def __init__(self, *, shape):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(shape))

        def forward(self, x, t):
            return forward(self.weight, x, t)

    return Planted


@dataclass
class Drawn:
    sample: object


def rolled(noise, data):
    return data.copy_(data.roll(1, 0)).new_zeros(len(data)).long().argsort(stable=True)


def task(**changed):
    return lambda: Task(**{"source": Gaussian((2,)), "target": Gaussian((2,))} | changed)


def unseeded(count, generator):
    return torch.randn(count, 2)


# The words of a promise, a piece that breaks it, and the words of the explanation.
PLANTED = {
    "guidance": [
        ("shape (2,)", lambda field: lambda x, t: field(x, t) / (1 - t), "t = 1 holds NaN or infinity"),
        ("batch mates", lambda field: lambda x, t: field(x, t) - x.mean(0), "changes with the batch"),
        ("batch mates", lambda field: lambda x, t: torch.randn_like(x) - x.mean(0), "changes with the batch"),
        ("unchanged", lambda field: lambda x, t: field(x.mul_(2), t), "changed x in place"),
        ("repeats", lambda field: lambda x, t: torch.randn(x.shape, generator=ENDLESS), "Two runs differ"),
        ("shape (2, 4, 4)", lambda field: lambda x, t: x.flatten(1), "has shape (6, 32)"),
        ("shape (2, 4, 4)", lambda field: lambda x, t: x @ torch.eye(2), "It raised RuntimeError"),
        ("shape (2,)", lambda field: 3, "returns a int"),
        ("plain field", lambda field, *, w=2: lambda x, t: (1 + w) * field(x, t), "differs from field"),
    ],
    "coupling": [
        ("shape (2,)", lambda noise, data: torch.cdist(data, noise).argmin(1), "repeats some noise"),
        ("shape (2,)", lambda noise, data: torch.arange(len(data)) + 1, "outside the batch"),
        ("shape (2, 4, 4)", lambda noise, data: noise, "int64 tensor"),
        ("repeats", lambda noise, data: torch.randperm(len(data), generator=ENDLESS), "Two runs differ"),
        ("unchanged", rolled, "in place"),
        ("label", rolled, "came apart"),
    ],
    "projection": [
        ("gradient is zero", lambda velocity, direction, speed: velocity - 1, "has to come back as it is"),
        ("shape (2,)", lambda velocity, direction, speed: velocity / 0, "NaN or infinity"),
        ("shape (2, 4, 4)", lambda velocity, direction, speed: velocity.flatten(1), "has shape (16, 32)"),
        ("batch mates", lambda velocity, direction, speed: velocity - direction * speed.mean(), "with the batch"),
    ],
    "energy": [
        ("floor", lambda: Energy(lambda x: x.sum(1), floor=0.0), "below its floor"),
        ("gradient", lambda: Energy(lambda x: x.square().sum(1), gradient=lambda x: x), "finite differences"),
        ("finite value", lambda: Energy(lambda x: x[:, 0].log()), "NaN or infinity"),
        ("finite value", lambda: 3.0, "not a flowsteer.Energy"),
        ("batch mates", lambda: Energy(lambda x: (x - x.mean(0)).square().sum(1)), "changes with the batch"),
    ],
    "metric": [
        ("finite number", lambda samples, real: math.nan, "NaN or infinite"),
        ("unchanged", lambda samples, real: samples.sub_(real).mean(), "changed its input"),
        ("repeats", lambda samples, real: torch.rand((), generator=ENDLESS), "Two runs differ"),
    ],
    "model": [
        ("returns a field", lambda: {"weight": 1}, "returns a dict"),
        ("finite velocity", lambda: lambda x, t: x / t, "NaN or infinity"),
        ("finite velocity", lambda: lambda x, t: x.detach().mul_(2), "in place"),
        ("whatever its batch", lambda: lambda x, t: x - x.mean(0), "changes with the batch"),
        ("gradient", lambda: lambda x, t: -x.detach(), "Autograd cannot follow"),
        ("noise at t = 0", lambda: lambda x, t: x + (1 - t) * x.sin(), "time runs backwards"),
    ],
    "operator": [("each image", lambda x: x / x.max(), "other images of its batch")],
    "network": [
        ("velocity", network(lambda weight, x, t: weight * x * t[:, None]), "It raised IndexError"),
        ("velocity", network(lambda weight, x, t: x @ weight), "has shape (6,)"),
        ("velocity", lambda *, shape: torch.tanh, "not a torch.nn.Module"),
        ("weights", network(lambda weight, x, t: weight.detach() * x), "no gradient"),
        ("batch mates", network(lambda weight, x, t: weight * x / x.std(0)), "changes with the batch"),
    ],
    "solver": [
        ("known field", lambda field, x, span: span.march(field, x, lambda x, v, t, after: v / 2), "does not reach"),
        ("reports", lambda field, x, span: x * math.exp(0.5), "never calls span.observe"),
    ],
    "task": [
        ("source", task(source=Drawn(unseeded)), "Two draws with one generator state differ"),
        ("target", task(target=Drawn(unseeded)), "Two draws with one generator state differ"),
        ("target", task(target=Gaussian((3,))), "has shape (16, 3)"),
        ("target", task(target=Drawn(lambda count, _: torch.zeros(count, 2).double())), "float32"),
    ],
    "sampler": [
        ("shape (2,)", lambda field, loop: field, "not a tensor"),
        ("shape (2, 4, 4)", lambda loop: loop.start().flatten(1), "has shape (6, 32)"),
        ("from `loop`", lambda loop: torch.randn_like(loop.start()), "Two runs differ"),
        ("batch mates", lambda loop: loop.start() - loop.start().mean(0), "changes with the batch"),
    ],
    "gaussian_task": [("standard Gaussian", task(source=Box()), "not those of N(0, I)")],
    "loadable": [("called", Code("math", "pi"), "not a callable")],
}
# A study seeds the global generators, so only one that it cannot reach makes two runs differ.
ENDLESS = torch.Generator().manual_seed(0)


def trial_for(promise):
    return Trial(neutral={"w": 1} if promise == "plain field" else {})


@pytest.mark.parametrize(
    ("kind", "promise", "method", "explanation"),
    [pytest.param(kind, *each, id=f"{kind}-{each[0]}") for kind, planted in PLANTED.items() for each in planted],
)
def test_a_broken_promise_is_explained(kind, promise, method, explanation):
    (failure,) = (why for broken, why in failures(kind, method, trial_for(promise)).items() if promise in broken)
    assert explanation in failure


@pytest.mark.parametrize("kind", KINDS)
def test_every_promise_has_a_piece_that_breaks_it(kind):
    outcomes = [each for promise, method, _ in PLANTED[kind] for each in check(kind, method, trial_for(promise))]
    aimed_at = [promise for promise, *_ in PLANTED[kind]]
    broken = {each.promise for each in outcomes if each.failure and any(words in each.promise for words in aimed_at)}
    assert broken == {each.promise for each in outcomes}


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("guidance", lambda field: lambda x, t: torch.randn_like(x)),
        ("coupling", lambda noise, data: torch.randperm(len(data))),
    ],
)
def test_draws_from_the_global_generator_repeat_as_they_do_in_a_study(kind, method):
    assert failures(kind, method, Trial()) == {}


def test_a_setting_before_the_star_is_named():
    with pytest.raises(InputError, match=r"'strength'.*after a \*"):
        kind_of(lambda field, strength=1: field)


def test_what_a_config_may_name_is_what_the_library_has():
    assert set(built_in("projection")) >= {"none", "es", "as", "cs", "cs_strict"}
    assert (get_args(ScheduleName), get_args(Ramp)) == (tuple(SCHEDULES), tuple(RAMPS))
    assert find("projection", "es").declared.settings["speed_limit"].default == projection.SPEED_MULTIPLE
