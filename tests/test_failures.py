"""A failure costs only what failed: the rest is delivered, the status is 1, and the next run tries it again."""

import csv
import os

import pytest
from own_code import source, using
from running import from_scratch, planned, run_here, small_toy, values, write

from flowsteer.domains.toy.scorer import ToyScorer
from flowsteer.study.run.failures import is_final

# No read of a file or a variable is behind this, so mending it changes no hash.
FLAKY = """
def amount():
    if os.path.exists("broken") and {when}:
        raise {error}
    return 1
"""


def break_in(study, kind, when="True", error="RuntimeError('out of luck')"):
    """Returns what breaks it, which has to wait for the plan's checks."""
    write(study, {"own/mine.py": source(kind, FLAKY.format(when=when, error=error))})
    return lambda _: write(study, {"broken": ""})


def statuses(study, column):
    return {(row[column], row["status"]) for row in study.rows(metric="w2") if row["guidance"] != "reference"}


def mended(study, config):
    """Returns the rules that had to run."""
    (study.folder / "broken").unlink()
    rules = {job.rule for job in planned(study, config)[1] if job.stage != "report"}
    run_here(study, config)
    assert values(study) == from_scratch(study, config)
    assert not planned(study, config)[1]
    assert "failed" not in (study.results / "tables/mine.md").read_text()
    return rules


@pytest.mark.parametrize("error", ["RuntimeError('out of luck')", "SystemExit('out of luck')"])
@pytest.mark.parametrize(
    ("kind", "key", "ours", "rerun"),
    [
        ("guidance", "guidance", "none", set()),
        ("projection", "projections", "none", set()),
        ("coupling", "couplings", "independent", {"train"}),
    ],
)
def test_what_raises_is_tabled_as_failed_and_tried_again(study, kind, key, ours, rerun, error):
    config = small_toy(**{key: [ours, "own/mine.py:piece"]})
    printed = run_here(study, config, 1, break_in(study, kind, error=error))
    assert statuses(study, kind) == {(ours, "ok"), ("piece", "failed")}
    last = printed.partition("These failed")[2]
    assert "piece" in last and "out of luck" in last and "mine.py, line" in last
    assert "out of luck" in (study.results / "tables/mine.md").read_text()
    assert "1/1 failed" in (study.results / "report.html").read_text()
    assert mended(study, config) == {"sample", "evaluate", *rerun}


def test_a_failed_row_s_log_has_its_traceback_and_its_job_mates_are_not_sampled_again(study):
    text = """
    import os
    def piece(field, *, amount=0.0):
        assert amount != 2 or not os.path.exists("broken")
        return lambda x, t: field(x, t) + amount
    """
    write(study, {"own/mine.py": text, "broken": ""})
    config = small_toy(**using("guidance"), sweep={"amount": [1, 2, 3]})
    last = run_here(study, config, 1).splitlines()[-1]
    assert [row["status"] for row in study.rows(guidance="piece", metric="w2")] == ["ok", "failed", "ok"]
    assert "amount = 2" in last and "seed 0" in last
    assert "Traceback" in (study.folder / last.rpartition("Its log: ")[2]).read_text()
    before = study.made("samples/*/*.safetensors")
    mended(study, config)
    # The failed row's test samples, and its validation samples.
    assert len(study.made("samples/*/*.safetensors").items() - before.items()) == 2


@pytest.mark.parametrize(("limit", "status"), [(2, "ok"), (0, "failed")])
def test_a_trial_that_raises_is_told_and_tried_again(study, limit, status):
    text = f"""
    import os
    def piece(field, *, amount=0.0):
        if amount > {limit} and os.path.exists("broken"):
            raise RuntimeError("out of luck")
        return lambda x, t: field(x, t) + 3 - amount
    """
    write(study, {"own/mine.py": text, "broken": ""})
    config = small_toy(**using("guidance"), tune={"amount": [1, 2, 3]})
    assert "out of luck" in run_here(study, config, 1).partition("These failed")[2]
    assert statuses(study, "guidance") == {("none", "ok"), ("piece", status)}
    assert "tune" in mended(study, config)
    assert study.rows(guidance="piece")[0]["amount"] == 3


def test_a_scorer_that_raises_for_one_row_costs_that_row(study, monkeypatch):
    def score(self, outputs, usual=ToyScorer.score):
        assert outputs["samples"].mean() < 3 or not (study.folder / "broken").exists()
        return usual(self, outputs)

    monkeypatch.setattr(ToyScorer, "score", score)
    write(study, {"own/mine.py": source("guidance", "def amount(): return 9"), "broken": ""})
    run_here(study, config := small_toy(**using("guidance")), 1)
    assert statuses(study, "guidance") == {("none", "ok"), ("piece", "failed")}
    assert mended(study, config) == {"evaluate"}


@pytest.mark.parametrize("kind", ["metric", "energy", "task", "network", "solver"])
def test_a_failure_that_every_row_shares_is_tabled_too(study, kind):
    config = small_toy(**using(kind))
    assert "out of luck" in run_here(study, config, 1, break_in(study, kind)).partition("These failed")[2]
    assert statuses(study, "guidance") == {("none", "failed"), ("gradient", "failed")}
    mended(study, config)


def test_a_failure_leaves_no_number_of_an_earlier_run_in_its_place(study):
    run_here(study, small_toy())
    run_here(study, small_toy(**using("network")), 1, break_in(study, "network"))
    assert not any(row["value"] for row in study.rows(guidance="none"))


def test_a_metric_that_is_nan_in_one_seed_is_a_fault_of_that_row(study):
    text = """
    import os
    def east(samples, real):
        value = float(samples[:, 0].mean())
        return float("nan") if abs(value - SPOILT) < 1e-6 else value
    """
    claim = {"claim": "far east", "metric": "east", "treatment": {"guidance": "piece"}, "above": 1}
    config = small_toy(**using("guidance"), metrics=["east.py:east"], seeds=[0, 1, 2, 3], claims=[claim])

    def verdict(spoilt):
        write(study, {"east.py": text.replace("SPOILT", str(spoilt))})
        run_here(study, config)
        with (study.results / "claims.csv").open(encoding="utf-8") as file:
            return next(row["verdict"] for row in csv.DictReader(file) if row["claim"] == "far east")

    write(study, {"own/mine.py": source("guidance", "def amount(): return 9")})
    assert verdict(-99) == "supported"
    assert verdict(study.mean("east", guidance="piece", seed="2")) == "inconclusive"
    assert "(1/4 not finite)" in (study.results / "tables/mine.md").read_text()
    assert [row["status"] == "ok" for row in study.rows(guidance="piece", metric="east")] == [True, True, False, True]


@pytest.mark.parametrize(("kind", "status"), [("network", 2), ("guidance", 1)])
def test_running_out_of_gpu_memory_names_the_settings_to_lower(study, kind, status):
    config = small_toy(**using(kind))
    printed = run_here(study, config, status, break_in(study, kind, error="torch.OutOfMemoryError('no luck')"))
    assert "Lower `gpu_memory_gb`" in printed.splitlines()[-1]
    assert any(map(is_final, study.results.glob("artifacts/*/*"))) == (kind == "network")


@pytest.mark.parametrize(("error", "devices", "attempts"), [("RuntimeError", 1, 2), ("torch.OutOfMemoryError", 2, 1)])
def test_a_job_is_retried_with_its_log_kept_unless_the_gpu_s_memory_ran_out(study, error, devices, attempts):
    break_in(study, "network", "sys.argv[0].endswith('job.py')", f"{error}('no luck')")(None)
    config = small_toy(**using("network"), compute={"train_devices": devices})
    (flow,) = [job for job in planned(study, config)[1] if job.rule == "train"]
    target = os.path.relpath(flow.output, study.folder)
    printed = study.run(config, target, "--retries", "1", status=1 if attempts > 1 else 2)
    told = (flow.path / "log.txt").read_text().split("Attempt of ")[1:]
    assert ["no luck" in each for each in told] == [True] * attempts
    assert f"Its log: {target.replace('weights.safetensors', 'log.txt')}" in printed
    assert ("Lower `gpu_memory_gb`" in printed.splitlines()[-1]) == (attempts == 1)
