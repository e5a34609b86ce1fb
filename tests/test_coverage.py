"""How often 95% intervals hold the truth, in simulated studies whose seeds share one test set."""

import numpy as np
import pytest
import torch
from scipy import stats

from flowsteer.domains.shared.case import Case, Scores
from flowsteer.metrics.mmd import mmd
from flowsteer.metrics.resampling import PARTS, errors_of
from flowsteer.metrics.wasserstein import wasserstein2
from flowsteer.study.report.statistics import Run, differences, estimate, relative


def run_of(scores):
    ((name, value),) = scores.metrics.items()
    return Run(value, scores.all_errors()[name])


def share_holding(truth, estimates):
    return np.mean([low <= truth <= high for low, high in (each.interval() for each in estimates)])


def without_errors(runs):
    return [Run(run.value) for run in runs]


@pytest.mark.parametrize("count", [5, 70, 700])
def test_the_errors_of_a_mean_add_up_to_its_variance(count):
    chance = torch.Generator().manual_seed(0)
    found = [run_of(Scores.of_means(x=torch.randn(count, generator=chance))).errors for _ in range(400)]
    assert count * np.square(found).sum(1).mean() == pytest.approx(1, rel=0.1)


def test_leaving_out_single_points_gives_the_textbook_standard_error():
    values = np.random.default_rng(0).normal(size=PARTS)
    errors = errors_of(lambda rows: {"x": values[rows].mean()}, PARTS)["x"]
    assert np.linalg.norm(errors) == pytest.approx(stats.sem(values))


@pytest.mark.parametrize(("of_seeds", "of_points", "seeds_alone"), [(0.02, 1, 0.5), (0.15, 1, 0.93), (1, 0.1, 0.98)])
def test_a_gap_is_covered_whichever_luck_is_larger(of_seeds, of_points, seeds_alone):
    chance, studies = np.random.default_rng(0), []
    for _ in range(400):
        points = of_points * chance.normal(size=49)
        gaps = 1 + points + of_seeds * chance.normal(size=(3, 1)) + 0.2 * chance.normal(size=(3, 49))
        studies.append([run_of(Scores.of_means(gap=torch.from_numpy(each))) for each in gaps])
    assert 0.93 <= share_holding(1, map(estimate, studies)) <= 0.995
    assert share_holding(1, map(estimate, map(without_errors, studies))) < seeds_alone


@pytest.mark.parametrize("distance", [wasserstein2, mmd])
@pytest.mark.parametrize("seeds", [1, 3])
def test_a_gap_in_distance_is_covered(distance, seeds):
    """The two models err to opposite sides, so a test set that lies off centre favours one of them."""
    chance, studies = torch.Generator().manual_seed(0), []
    for _ in range(100):
        real, *noises = torch.randn(1 + seeds, 42, 2, generator=chance)
        sides = [
            {
                seed: run_of(Scores.of_pairs({"d": distance}, [(noise + shift, real)]))
                for seed, noise in enumerate(noises)
            }
            for shift in (1, -1)
        ]
        studies.append(list(differences(*sides).values()))
    assert 0.9 <= share_holding(0, map(estimate, studies)) < 1


def test_a_relative_effect_covers_the_luck_of_its_control():
    chance, ours, constant = np.random.default_rng(0), [], []
    for _ in range(1000):
        # The gap is steady, so all doubt about its share comes from the control.
        control = chance.normal(1, 0.15, 3)
        gaps = dict(enumerate(map(Run, chance.normal(-0.5, 0.01, 3))))
        ours.append(estimate(relative(gaps, dict(enumerate(map(Run, control)))).values()))
        constant.append(estimate(Run(gap.value / control.mean()) for gap in gaps.values()))
    assert 0.93 < share_holding(-0.5, ours) < 0.97 and share_holding(-0.5, constant) < 0.5


def test_each_seed_draws_its_own_real_points():
    firsts = [
        float(torch.rand(1, generator=Case(seed, split, 1).target_generator()))
        for seed in range(3)
        for split in ("validation", "test")
    ]
    assert len(set(firsts)) == 6
