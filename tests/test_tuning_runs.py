"""What tuning chooses in a study, against a search by brute force over the same stored criterion."""

import json
from dataclasses import replace
from itertools import product

import pytest
import torch
from running import planned, run_here, small_toy

from flowsteer.study.run.samples import Samples, described
from flowsteer.study.run.scoring import Judge

SCALES, DELTAS = [1.5, 2.2, 3, 4], [0.05, 0.5, 20]


def config_with(**tuning):
    return small_toy(
        guidance=["gradient"],
        projections=["es"],
        seeds=[0, 1, 2],
        tune={"scale": SCALES, "delta": DELTAS},
        tuning={"count": 16, **tuning},
    )


def losses(study, seed, projection):
    """The criterion on validation samples at every point of the grid, from rows that fix their settings."""
    config = small_toy(guidance=["gradient"], projections=[projection], seeds=[seed])
    config["experiments"]["mine"]["sweep"] = {"scale": SCALES, "delta": DELTAS}
    plan, found = planned(study, config)[0], {}
    for row in (row for row in plan.experiment("mine").rows if row.label.keys["guidance"] == "gradient"):
        samples = Samples(plan.store.root, row.samples.draw, "validation", 16)
        found[row.label.keys["scale"], row.label.keys.get("delta")] = Judge(plan.store.root, row.scoring).criterion(
            samples
        )
    return found


def best(study, seed, *, joint):
    projected = losses(study, seed, "es")
    if joint:
        return min(product(SCALES, DELTAS), key=projected.get)
    plain = losses(study, seed, "none")
    return min(product([min(plain, key=plain.get)[0]], DELTAS), key=projected.get)


def chosen(study):
    return [(row["scale"], row["delta"]) for row in study.rows(guidance="gradient", metric="w2")]


@pytest.mark.parametrize("joint", [False, True])
def test_each_seed_gets_its_own_best_or_else_the_first_s(study, joint):
    run_here(study, config_with(joint=joint, seeds="each"))
    expected = [best(study, seed, joint=joint) for seed in range(3)]
    assert chosen(study) == expected and len(set(expected)) > 1
    run_here(study, config_with(joint=joint))
    assert chosen(study) == expected[:1] * 3


@pytest.mark.parametrize(("joint", "count"), [(False, len(SCALES) + len(DELTAS)), (True, len(SCALES) * len(DELTAS))])
def test_a_joint_search_tries_every_pair_and_else_one_setting_after_the_other(study, joint, count):
    run_here(study, config_with(joint=joint))
    (file,) = study.results.glob("artifacts/tune/*/choices.json")
    (trials,) = [each["trials"] for each in json.loads(file.read_text()).values() if "scale" in each["trials"][0]]
    assert len({(each["scale"], each.get("delta")) for each in trials}) == len(trials) == count


@pytest.mark.parametrize("like", ["class_images", "inverse"])
def test_a_screened_trial_draws_no_sample_twice_and_the_same_as_afresh(study, monkeypatch, like):
    given = dict.fromkeys(["grids", "tables", "figures", "claims", "tune", "methods"]) | {
        "like": like,
        "couplings": ["independent"],
        "guidance": ["cfg" if like == "class_images" else "cov_a"],
        "projections": ["none"],
        "train": {"steps": 5},
        "helpers": {"judge": {"train": {"steps": 5}}},
        "sample": {"count": 16, "steps": 2, "batch": 8},
        "tuning": {"count": 64, "trials": 3},
        "recommend": False,
    }
    drawn, batch = {}, Samples._batch

    def noting(samples, rows):
        drawn.setdefault((samples.split, described(samples.draw)), []).append((samples, rows))
        return batch(samples, rows)

    monkeypatch.setattr(Samples, "_batch", noting)
    run_here(study, {"experiments": {"mine": given}})
    trials = [each for (split, _), each in drawn.items() if split == "validation"]
    assert {samples.count for samples, _ in trials[0]} == {16, 64}
    for trial in trials:
        assert torch.cat([rows for _, rows in trial]).tolist() == list(range(trial[-1][0].count))
    continued = trials[0][-1][0]
    ours, afresh = continued.read()[0], replace(continued, root=study.folder / "other").read()[0]
    torch.testing.assert_close(ours | {"seconds": 0}, afresh | {"seconds": 0}, rtol=0, atol=0)


def test_shards_give_each_search_a_job_with_those_that_follow_it(study):
    def tune_jobs(shards):
        config = small_toy(guidance=["gradient", "cov_a"], projections=["none", "es", "cs"], sample={"shards": shards})
        config["experiments"]["mine"]["tuning"]["trials"] = 3
        return [job.arguments["tunings"] for job in planned(study, config)[1] if job.rule == "tune"]

    assert list(map(len, tune_jobs(1))) == [6]
    assert list(map(len, tune_jobs(2))) == [3, 3]
