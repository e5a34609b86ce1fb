"""The local floor, contraction, joint training and the distance to converged samples, against closed forms."""

import math

import numpy as np
import pytest
import torch
from plans import plan_of, rows_of
from running import run_here, small_toy
from torch import nn

from flowsteer import Energy, InputError, load_network, projected, sample, with_local_floor
from flowsteer.domains.energy_matching.scorer import ArrivalScorer
from flowsteer.domains.shared.case import Case
from flowsteer.domains.toy.tasks import wide_moons
from flowsteer.guidance.gradient import gradient
from flowsteer.metrics.contraction import contraction_rate, pair_rate, relative_distance
from flowsteer.minima import descend
from flowsteer.objectives.potential import joint_loss, weighted_regression
from flowsteer.randomness import generator
from flowsteer.settings import Optimiser
from flowsteer.training import train

STARTS = torch.cartesian_prod(torch.linspace(-2, 2, 41), torch.tensor([-0.5, 0.7])).double()
DEEP, RIDGE, SHALLOW = np.sort(np.roots([4, 0, -4, 0.5]))
TIMES = torch.linspace(0, 1, 6)


def wells(x):
    """A tilted double well along the first axis, whose critical points are the three roots above."""
    return (x[:, 0] ** 2 - 1) ** 2 + x[:, 0] / 2 + x[:, 1] ** 2 + 1


def still(x, t):
    return torch.zeros_like(x)


@pytest.mark.parametrize("factor", [1e-20, 1.0, 1e20])
def test_descent_ends_at_the_minimum_of_each_start_s_own_basin(factor):
    ends, values = descend(Energy(lambda x: factor * wells(x)), STARTS)
    wanted = torch.stack([torch.where(STARTS[:, 0] < RIDGE, DEEP, SHALLOW), torch.zeros(len(STARTS))], 1).double()
    torch.testing.assert_close(ends, wanted, atol=1e-5, rtol=0)
    torch.testing.assert_close(values / factor, wells(wanted))


def test_under_a_local_floor_v_decays_at_the_rate_towards_each_basin_s_minimum():
    x = torch.tensor([[-1.7, 0.4], [1.6, -0.3]], dtype=torch.float64)
    minima = wells(torch.tensor([[DEEP, 0], [SHALLOW, 0]]))
    plain = Energy(wells, floor=float(minima[0]))
    ends = [
        wells(sample(projected(still, each, delta=1.5), x, steps=100, solver="midpoint"))
        for each in (with_local_floor(plain, STARTS), plain)
    ]
    torch.testing.assert_close(ends[0] - minima, (wells(x) - minima) * math.exp(-1.5), rtol=1e-3, atol=0)
    assert ends[1][0] == pytest.approx(ends[0][0]) and ends[1][1] < ends[0][1] - 0.1


def test_only_one_floor_for_all_basins_kicks_a_sample_at_a_shallow_minimum():
    x, plain = torch.tensor([[SHALLOW + 1e-3, 0]]), Energy(wells)
    speeds = [projected(still, each)(x, torch.tensor(0.0)).norm() for each in (with_local_floor(plain, STARTS), plain)]
    assert speeds == pytest.approx([5e-4, 8], rel=0.01)


def test_no_basin_counts_as_deeper_than_the_floor():
    energy = with_local_floor(Energy(lambda x: x[:, 0], floor=-1.0), STARTS)
    torch.testing.assert_close(energy.above_local_floor(energy(STARTS), STARTS), (STARTS[:, 0] + 1).clamp_min(0))


def paths_under(field, start):
    states = []
    end = sample(field, start, steps=100, solver="midpoint", observe=lambda x, t, velocity: states.append(x))
    return torch.stack([*states[::20], end], 1)


@pytest.mark.parametrize(("gain", "rate"), [(3.0, 2.0), (0.25, -0.75)])
def test_lemma_1_gives_the_rate_on_a_quadratic_energy(gain, rate):
    """V has the curvature 1, and u turns the plane while it stretches it at the rate 1."""
    bowl, turn = Energy(lambda x: x.square().sum(1) / 2), torch.tensor([[1.0, 2.0], [-2.0, 1.0]])
    field = gradient(lambda x, t: x @ turn, bowl, scale=gain, schedule="constant")
    one, other = torch.randn(2, 40, 2, generator=generator("populations"))
    paths = paths_under(field, one), paths_under(field, 2 * other + 1)
    torch.testing.assert_close(relative := relative_distance(*paths), torch.exp(-rate * TIMES), rtol=2e-3, atol=0)
    assert [contraction_rate(relative, TIMES), pair_rate(*paths, TIMES)] == pytest.approx([rate, rate], abs=2e-3)


def test_v_can_fall_at_the_rate_while_populations_part():
    """Two wells draw the two sides of their ridge apart. Theorem 7's bound, from the rate of pairs, still holds."""
    field = projected(still, Energy(lambda x: (x[:, 0].abs() - 1).square()), delta=2)
    start = 0.05 + 0.1 * torch.rand(20, 1, generator=generator("ridge"))
    paths = paths_under(field, start), paths_under(field, -start)
    assert pair_rate(*paths, TIMES) <= contraction_rate(relative_distance(*paths), TIMES) < -1


@pytest.mark.parametrize("solver", ["euler", "dopri5"])
def test_a_study_measures_the_rate_of_a_known_flow_and_scores_the_samples_from_the_source(study, solver):
    (study.folder / "my.py").write_text("def shrink(field):\n    return lambda x, t: -x\n")
    solving = {"count": 32, "steps": 40, "solver": solver, "trail_samples": 24, "trail_times": 5, "batch": 16}
    config = small_toy(guidance=["my.py:shrink"], sample=solving, sweep={"initial": ["source", "both"]})
    run_here(study, config)
    assert study.mean("distance_left", guidance="shrink") == pytest.approx(math.exp(-1), rel=0.02)
    assert study.mean("contraction_rate", guidance="shrink") == pytest.approx(1, rel=0.1)
    assert not study.rows(metric="distance_left", initial="source")
    assert study.mean("w2", guidance="shrink", initial="both") == study.mean("w2", guidance="shrink", initial="source")


def test_a_study_s_local_floor_and_margin_reach_the_projection(study):
    (study.folder / "my.py").write_text(
        "import flowsteer\n"
        "def energy():\n    return flowsteer.Energy(lambda x: 1 + x.square().sum(1), floor=0.0)\n"
        "def still(field):\n    return lambda x, t: 0 * x\n"
    )
    swept = {"floor": ["global", "local"], "delta": [0.5], "margin": [0.25]}
    rows = {"guidance": ["my.py:still"], "projections": ["none", "es", "as"], "sample": {"count": 16, "steps": 100}}
    run_here(study, small_toy(energy="my.py:energy", sweep=swept, **rows))

    def v(projection, floor="local"):
        return study.mean("mean_v", guidance="still", projection=projection, floor=floor)

    assert v("es", "global") == pytest.approx(v("none") * math.exp(-0.5), rel=0.01)
    assert v("es") - 1 == pytest.approx((v("none") - 1) * math.exp(-0.5), rel=0.01)
    assert v("as") == pytest.approx(v("none") - 0.25, rel=0.01)


class Constant(nn.Module):
    def __init__(self):
        super().__init__()
        self.velocity = nn.Parameter(torch.zeros(2))

    def forward(self, x, t):
        return self.velocity.expand_as(x)


def test_joint_training_finds_the_scores_plane_and_the_least_controller_that_lowers_it():
    """For V = g.x and a constant u, that controller is the projection's correction, -g (g.u) / |g|^2."""
    slope, drift = torch.tensor([1.0, 2.0]), torch.tensor([3.0, 1.0])
    points = torch.randn(64, 2, generator=generator("scored"))
    batch = {"scored": points, "score": points @ slope, "weight": torch.ones(64)}
    batch |= {"noise": points, "data": points, "t": torch.zeros(64)}
    plane = nn.Sequential(nn.Linear(2, 1), nn.Flatten(0))
    nn.init.zeros_(plane[0].weight), nn.init.zeros_(plane[0].bias)
    both = nn.ModuleDict({"potential": plane, "controller": Constant()})
    loss = joint_loss(lambda x, t: drift, weighted_regression(0), 0.0, delta=0, penalty=0.02, effort=0.01)
    train(both, loss, lambda step: batch, Optimiser(steps=600, lr=0.1, decay="cosine"))
    torch.testing.assert_close(plane[0].weight[0].detach(), slope, atol=0.03, rtol=0)
    torch.testing.assert_close(both["controller"].velocity.detach(), -slope, atol=0.05, rtol=0)


def test_the_joint_loss_is_its_formula_and_its_inequality_moves_v_too():
    gain, x = torch.tensor(2.0, requires_grad=True), torch.tensor([[1.0], [-1.0]])
    networks = {"potential": lambda x: gain * x[:, 0], "controller": lambda x, t: torch.full_like(x, -0.5)}
    batch = {"noise": x, "data": x, "t": torch.zeros(2), "scored": x, "score": 2 * x[:, 0], "weight": torch.ones(2)}
    loss = joint_loss(lambda x, t: 3 * x, weighted_regression(0), 1.0, delta=0.5, penalty=3, effort=4)(networks, batch)
    assert loss.item() == pytest.approx(3 * (2 * 2.5 + 0.5 * (2 - 1)) / 2 + 4 * 0.25)
    assert torch.autograd.grad(loss, gain)[0].item() == pytest.approx(3 * (2.5 + 0.5) / 2)


def test_a_jointly_trained_controller_keeps_the_inequality_without_a_projection(study):
    config = small_toy(
        guidance=["learned"], options={"pairs": 128}, sweep={"learning": ["staged", "joint"], "scale": [1]}
    )
    config["experiments"]["mine"] |= {"helpers": {"joint": {"train": {"steps": 150}, "settings": {"delta": 1}}}}
    run_here(study, config)
    assert study.mean("violation_rate", learning="joint") < 0.1 < study.mean("violation_rate", learning="staged")
    (folder,) = study.results.glob("artifacts/train/*-joint-*")
    assert load_network(folder / "controller")(torch.zeros(3, 2), torch.tensor(0.5)).shape == (3, 2)
    config["experiments"]["mine"]["options"] = None
    with pytest.raises(InputError, match="Give the option `pairs`"):
        run_here(study, config)


def test_the_distance_to_the_converged_samples_of_a_cloud_that_slides():
    cloud = torch.randn(32, 1, 2, generator=generator("cloud"))
    trail = cloud + (1 - TIMES)[:, None] * torch.tensor([3.0, 4.0])
    outputs = {"samples": trail[:, -1], "trail": trail, "trail_times": TIMES, "network_calls": 100, "seconds": 1}
    scores = ArrivalScorer(Case(0, "test", 32), wide_moons, threshold=1.5).score(outputs)
    torch.testing.assert_close(scores.arrays["w2_to_converged"], torch.stack([TIMES, 5 * (1 - TIMES)]))
    assert scores.metrics["steps_to_converge"] == pytest.approx(70)


def test_each_beta_of_the_sweep_trains_its_own_flow(tmp_path):
    rows = rows_of(plan_of(tmp_path, {"gmm40": {"seeds": [0]}}, "desk"), "gmm40")
    swept = [row for row in rows if "weight" in row.label.keys]
    flows = {row.label.keys["weight"]: row.scoring.scorer.keywords["paths"].keywords["flow"] for row in swept}
    assert len(set(flows.values())) == len(flows) > 2
