"""One contract for every coupling, guidance and projection, and proof that each of its checks can fail."""

from pathlib import Path

import pytest
import torch

from flowsteer import Energy, projection
from flowsteer.contracts.kinds import check
from flowsteer.errors import InputError
from flowsteer.loading import load
from flowsteer.study import catalogue

EXAMPLES = Path(__file__).parents[1] / "examples"
METHODS = [
    *(("coupling", catalogue.coupling(name).declared.entry) for name in catalogue.COUPLINGS),
    *(("guidance", catalogue.guidance(name).declared.entry) for name in catalogue.GUIDANCE),
    *(("projection", f"flowsteer.projection:{name}") for name in ("es", "asymptotic", "cs", "cs_strict")),
    *(("energy", f"flowsteer.domains.toy.energies:{name}") for name in ("axis_modes", "diagonal", "radius", "bowl")),
    *(
        ("task", f"flowsteer.domains.toy.tasks:{name}")
        for name in ("eight_gaussians", "gaussians_to_moons", "exact_64d")
    ),
    ("guidance", f"{EXAMPLES}/own_guidance.py:Capped"),
    ("coupling", f"{EXAMPLES}/own_methods.py:sliced"),
    ("projection", f"{EXAMPLES}/own_methods.py:halfway"),
    ("energy", f"{EXAMPLES}/own_methods.py:height"),
    ("task", f"{EXAMPLES}/own_methods.py:spiral"),
]


def failures(method):
    return [f"{each.promise}: {each.failure}" for each in check(method)[1] if each.failure]


@pytest.mark.parametrize(("kind", "entry"), METHODS, ids=[entry.rpartition(":")[2] for _, entry in METHODS])
def test_method_keeps_its_contract(kind, entry):
    assert check(load(entry))[0] == kind
    assert failures(load(entry)) == []


@pytest.mark.parametrize(
    ("method", "explanation"),
    [
        (lambda field: lambda x, t: field(x, t) / (1 - t), "t = 1 holds NaN or infinity"),
        (lambda field: lambda x, t: field(x, t) - x.mean(0), "changes with the batch"),
        (lambda field: lambda x, t: field(x.mul_(2), t), "changed x in place"),
        (lambda field: lambda x, t: torch.randn_like(x), "Two runs differ"),
        (lambda field: lambda x, t: x.flatten(1), "has shape (6, 32)"),
        (lambda field: lambda x, t: x @ torch.eye(2), "It raised RuntimeError"),
        (lambda field: 3, "returns a int"),
        (lambda field, *, w=2: lambda x, t: (1 + w) * field(x, t), "differs from field"),
        (lambda noise, data: torch.cdist(data.flatten(1), noise.flatten(1)).argmin(1), "repeats some noise"),
        (lambda noise, data: noise, "int64 tensor"),
        (lambda noise, data: torch.randperm(len(data)), "Two runs differ"),
        (lambda noise, data: data.copy_(data.roll(1, 0)).new_zeros(len(data)).long().argsort(stable=True), "in place"),
        (lambda velocity, direction, speed: velocity - 1, "has to come back as it is"),
        (lambda: Energy(lambda x: x.sum(1)), "below its floor"),
        (lambda: Energy(lambda x: x.square().sum(1), gradient=lambda x: x), "finite differences"),
    ],
)
def test_a_broken_method_is_explained(method, explanation):
    assert explanation in "\n".join(failures(method))


def test_a_setting_before_the_star_is_named():
    with pytest.raises(InputError, match=r"'strength'.*after a \*"):
        check(lambda field, strength=1: field)


def test_the_catalogue_matches_the_library():
    from flowsteer.guidance.cfg import RAMPS
    from flowsteer.guidance.schedules import SCHEDULES
    from flowsteer.study.setting_checks import CHOICES

    assert tuple(projection.VARIANTS) == catalogue.PROJECTIONS
    assert {"schedule": tuple(SCHEDULES), "ramp": tuple(RAMPS)} == CHOICES
    assert catalogue.RATE["speed_limit"][1] == projection.SPEED_MULTIPLE
    assert all(issubclass(load(catalogue.network(kind).entry), torch.nn.Module) for kind in catalogue.NETWORKS)
