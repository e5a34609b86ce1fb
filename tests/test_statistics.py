"""Intervals against SciPy, and the verdict rule on planted effects and on pure noise."""

import numpy as np
import pytest
from scipy import stats

from flowsteer.study.claims import Claim, adjusted_level, measure, verdict
from flowsteer.study.config import BUILT_IN
from flowsteer.study.metric_names import METRICS
from flowsteer.study.records import Record, group
from flowsteer.study.schema import as_list
from flowsteer.study.statistics import best_and_ties, interquartile_mean, paired, stratified_bootstrap
from flowsteer.study.summary import declared_claims

SIDES = {"treatment": {"projection": "es"}, "control": {"projection": "none"}}
BETTER = Claim("better", "lyapunov", "toy", "w2", below=0, **SIDES)
SAME = Claim("same", "lyapunov", "toy", "w2", above=-0.5, below=0.5, **SIDES)


def experiment(effect, chance, seeds=5, diverged=False):
    """Seeds and methods differ far more than the effect, so only pairing can find it."""
    records = []
    for seed, luck in enumerate(10 * chance.normal(size=seeds)):
        for guidance, level in (("mc", 0), ("cov_a", 50)):
            for projection, own in (("none", {}), ("es", {"delta": 1.0})):
                keys = {"dataset": "d", "coupling": "c", "guidance": guidance, "projection": projection, **own}
                value = luck + level + effect * (projection == "es") + 0.1 * chance.normal()
                fault = diverged and seed == 0 and projection == "es"
                records.append(
                    Record(keys, [], seed, "diverged" if fault else "ok", ["main"], {} if fault else {"w2": value})
                )
    return group(records)


def verdicts(claims, effects, chance):
    judged = [
        (claim, measure(claim, experiment(effect, chance))) for claim, effect in zip(claims, effects, strict=True)
    ]
    return [verdict(claim, effect, adjusted_level(judged)) for claim, effect in judged]


def test_the_paired_interval_is_scipy_s():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    ours = paired(dict(enumerate(a)) | {99: 5.0}, dict(enumerate(b))).interval()
    assert ours == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))


def test_ties_are_judged_within_seeds():
    best, steadily_worse, noisy = {0: 1, 1: 11, 2: 21}, {0: 1.1, 1: 11.11, 2: 21.09}, {0: 5, 1: 9, 2: 22}
    assert best_and_ties([steadily_worse, noisy, best], -1) == [2, 1]
    assert best_and_ties([steadily_worse, best], 1) == [0]


def test_the_bootstrap_resamples_within_tasks():
    values = np.random.default_rng(0).normal(size=(3, 8))
    assert interquartile_mean(values.ravel()) == pytest.approx(stats.trim_mean(values.ravel(), 0.25))
    assert stratified_bootstrap([[1, 1], [5, 5], [90, 90]]) == (25.25, 25.25, 25.25)
    middle, low, high = stratified_bootstrap(values + np.array([[0], [100], [200]]), lambda each: each.mean(-1))
    assert (high - low) / 2 == pytest.approx(1.96 * values.std(1).mean() / 24**0.5, rel=0.15)
    assert low < middle < high


def test_planted_effects_are_found():
    found = verdicts([BETTER, BETTER, SAME, SAME], [-1, 1, 0, 2], np.random.default_rng(0))
    assert found == ["supported", "contradicted", "supported", "contradicted"]


def test_pure_noise_rarely_gets_any_verdict():
    chance = np.random.default_rng(0)
    wrong = sum(set(verdicts([BETTER] * 10, [0] * 10, chance)) != {"inconclusive"} for _ in range(200))
    # Unadjusted intervals would give 80 of 200.
    assert 1 <= wrong <= 18


def test_one_seed_divergence_and_absence_decide_nothing():
    chance = np.random.default_rng(0)
    assert verdict(BETTER, measure(BETTER, experiment(-1, chance, seeds=1)), 0.95) == "inconclusive"
    assert verdict(BETTER, measure(BETTER, experiment(-1, chance, diverged=True)), 0.95) == "inconclusive"
    assert verdict(BETTER, measure(BETTER, []), 0.95) == "not run"


def test_declared_claims_name_real_things():
    claims = declared_claims()
    assert len({claim.claim for claim in claims}) == len(claims)
    assert all(claim.experiment in BUILT_IN and set(as_list(claim.metric)) <= METRICS.keys() for claim in claims)
