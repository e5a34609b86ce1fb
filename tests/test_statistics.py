"""Intervals against SciPy, and the verdict rule on planted effects and on pure noise."""

import numpy as np
import pytest
from reports import runs, scored
from running import study_of
from scipy import stats

from flowsteer.domains.base import COSTS
from flowsteer.domains.registry import domain_named
from flowsteer.pieces.catalogue import built_in
from flowsteer.study.config.schema import Claim
from flowsteer.study.report.claims import Judged, adjusted_level, measure
from flowsteer.study.report.series import group
from flowsteer.study.report.statistics import (
    Estimate,
    Run,
    interquartile_mean,
    paired,
    seeds_to_settle,
    standings,
    stratified_bootstrap,
)
from flowsteer.study.rows import ScoredRow

KEYS = {"dataset": "d", "coupling": "c", "guidance": "mc", "projection": "none"}
SIDES = {"treatment": {"projection": "es"}, "control": {"projection": "none"}}
BETTER = Claim(claim="better", metric="w2", below=0, **SIDES)
SAME = Claim(claim="same", metric="w2", above=-0.5, below=0.5, **SIDES)


def experiment(effect, chance, seeds=5, fault=None):
    """Seeds and methods differ far more than the effect, so only pairing can find it."""
    records = []
    for seed, luck in enumerate(10 * chance.normal(size=seeds)):
        for guidance, level in (("mc", 0), ("cov_a", 50)):
            for projection, own in (("none", {}), ("es", {"delta": 1.0})):
                keys = {"dataset": "d", "coupling": "c", "guidance": guidance, "projection": projection, **own}
                value = luck + level + effect * (projection == "es") + 0.1 * chance.normal()
                outcome = fault if fault and seed == 0 and projection == "es" else {"metrics": {"w2": value}}
                records.append(
                    ScoredRow(keys=keys, context=[], seed=seed, grids=["main"], **{"status": "ok"} | outcome)
                )
    return group(records)


def judged(claim, series):
    return Judged(claim, "toy", measure(claim, series))


def verdicts(claims, effects, chance):
    found = [judged(claim, experiment(effect, chance)) for claim, effect in zip(claims, effects, strict=True)]
    return [each.verdict(adjusted_level(found)) for each in found]


def test_the_paired_interval_is_scipy_s():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    ours = paired(runs(a) | {99: Run(5.0)}, runs(b)).interval()
    assert ours == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))


def test_ties_are_judged_within_seeds():
    best, steadily_worse, noisy = runs([1, 11, 21]), runs([1.1, 11.11, 21.09]), runs([5, 9, 22])
    assert standings([steadily_worse, noisy, best], -1) == ([2], [1])
    assert standings([steadily_worse, best], 1) == ([0], [])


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
    assert judged(BETTER, experiment(-1, chance, seeds=1)).verdict(0.95) == "inconclusive"
    for fault in ({"status": "diverged"}, {"status": "failed"}, {"status": "missing"}, {"undefined": ["w2"]}):
        assert judged(BETTER, experiment(-1, chance, fault=fault)).verdict(0.95) == "inconclusive"
    assert judged(BETTER, []).verdict(0.95) == "not run"


def test_a_claim_says_what_would_settle_it_and_when_its_effect_is_too_small():
    def remark(treated, control=(1, 1, 1), claim=BETTER, errors=()):
        records = scored(KEYS | {"projection": "es"}, treated, errors={"w2": errors}) + scored(KEYS, control)
        found = judged(claim, group(records))
        return found.verdict(0.95), found.remark(0.95)

    seeds = seeds_to_settle(Estimate(-0.2, 0.2, 3))
    assert remark([0.6, 0.8, 1.0]) == ("inconclusive", f"About {seeds} seeds would settle that.")
    assert remark([0.6, 0.8, 1.0], errors=[0.1, -0.1, 0]) == (
        "inconclusive",
        "Only a larger test set would settle that.",
    )
    assert remark([1.002, 1.0021, 1.0022]) == ("contradicted", "The effect is too small to matter.")
    assert remark([0.5, 0.51, 0.52]) == ("supported", "")
    assert remark([0.5], [1], errors=[0.01, -0.01, 0]) == ("supported", "It is about one trained model a side.")


def test_declared_claims_name_real_things():
    study, texts = study_of({"tier": "paper"}), []
    for experiment in map(study.experiment, study.names):
        metrics = {each.name for each in (*domain_named(experiment.domain).metrics, *COSTS)} | set(built_in("metric"))
        assert all(claim.paper and set(claim.metric) <= metrics for claim in experiment.claims)
        texts += [claim.claim for claim in experiment.claims]
    assert len(set(texts)) == len(texts) > 20
