"""Run these with `.ci/with-slurm pytest -m slurm`. They submit to no other cluster."""

import copy
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from own_code import source
from running import frozen, make, numbers, one_row, planned, run_here, small_toy, tensors, wait_for, write

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif("FLOWSTEER_TEST_CLUSTER" not in os.environ, reason="needs the Slurm of .ci/with-slurm"),
]
CONFIG = one_row(train={"steps": 600})
# On the cluster, a network that outlasts any limit without using the machine, unless it starts from a late step.
STALLING = """
import itertools, time
calls = itertools.count()
def amount():
    if sys.argv[0].endswith("job.py") and next(calls) == 20:
        time.sleep(3600)
    return 1
"""


def site_profile(study, **changes):
    """The shipped profile, edited as its comments say, and with short polls."""
    profile = yaml.safe_load((study.root / "profiles/slurm/config.yaml").read_text())
    profile["default-resources"] |= {"slurm_partition": "cpu", "gpu_partition": "gpu", "gpu_model": "dummy-80gb"}
    profile["resources"] = {"runtime": 30, "mem_mb": 32000}
    profile |= {"slurm-status-command": "squeue"}
    profile |= {"slurm-init-seconds-before-status-checks": 1, "seconds-between-status-checks": 1}
    (study.folder / "site").mkdir()
    (study.folder / "site/config.yaml").write_text(yaml.safe_dump(profile | changes))
    return "--profile", "site"


def submitted(study):
    """What Slurm knows of this study's jobs, oldest first."""
    fields = ("JobID", "State", "Partition", "TimeLimit", "MinMemory", "tres-per-job", "Comment", "WorkDir")
    fields += ("StartTime", "EndTime")
    form = ",".join(f"{name}:\t" for name in fields)
    listed = subprocess.check_output(["squeue", "-h", "--states=all", "--sort=i", "--Format", form], text=True)
    jobs = [dict(zip(fields, line.split("\t"), strict=False)) for line in listed.splitlines()]
    return [job | {"rule": job["Comment"].split("_")[1]} for job in jobs if job["WorkDir"] == str(study.folder)]


def test_slurm_gives_the_local_numbers_after_a_cancelled_job(study, shared_study):
    make(*frozen(CONFIG, shared_study.folder))
    study.results = study.folder / "new runs of $HOME" / "smoke"
    command = study.command(CONFIG | {"results_dir": str(study.results.parent)}, *site_profile(study))
    output = study.folder / "output.txt"
    with output.open("w") as file, subprocess.Popen(command, cwd=study.folder, stdout=file, stderr=file) as run:
        try:
            wait_for(lambda: study.made("train/*/spec.json") or run.poll() is not None)
            (study.folder / "study.yaml").write_text("half: [an edit")
            wait_for(lambda: study.made("train/*/checkpoint*") or run.poll() is not None)
            training = [job["JobID"] for job in submitted(study) if job["rule"] == "train"]
            assert training, output.read_text()
            subprocess.run(["scancel", *training], check=True)
            assert run.wait(600) == 0, output.read_text()
        finally:
            run.kill()

    assert "train small-flow-global_ot-seed0 failed (CANCELLED)" in output.read_text()
    assert numbers(study) == numbers(shared_study)
    assert tensors(study) == tensors(shared_study)
    log = next(study.results.glob("artifacts/train/*/log.txt")).read_text()
    assert log.count("Attempt of ") == 2
    assert "resuming from step" in log
    jobs = submitted(study)
    assert sorted(job["rule"] for job in jobs) == ["data", "evaluate", "evaluate", "sample", "train", "train"]
    assert {(job["Partition"], job["tres-per-job"]) for job in jobs} == {("cpu", "N/A")}
    asked = [(job["State"], job["TimeLimit"], job["MinMemory"]) for job in jobs if job["rule"] == "train"]
    assert asked == [("CANCELLED", "16:00", "4000M"), ("COMPLETED", "30:00", "6000M")]


def test_long_jobs_queue_side_by_side_and_go_on_when_their_time_runs_out(study):
    write(study, {"own/mine.py": source("network", STALLING)})
    network = {"network": {"kind": "own/mine.py:piece"}}
    config = small_toy(**network, seeds=[0, 1], compute={"step_seconds": 60}) | {"checkpoint_seconds": 0}
    config["experiments"]["mine"]["train"]["steps"] = 30
    unbroken = copy.copy(study)
    unbroken.results = study.folder / "unbroken" / "smoke"
    run_here(unbroken, config)
    jobs = planned(study, config)[1]
    weights = [os.path.relpath(job.output, study.folder) for job in jobs if job.rule == "train"]

    # The jobs ask for more than the site's one minute, and have no retries but those that their length earns them.
    printed = study.run(config, *weights, *site_profile(study, resources={"runtime": 1, "mem_mb": 6000}, retries=0))

    first, second, *later = [job for job in submitted(study) if job["rule"] == "train"]
    assert [(job["State"], job["TimeLimit"]) for job in (first, second)] == [("TIMEOUT", "1:00")] * 2
    assert max(first["StartTime"], second["StartTime"]) < min(first["EndTime"], second["EndTime"])
    assert [job["State"] for job in later].count("COMPLETED") == 2
    assert "seed0 failed (TIMEOUT)" in printed
    for file in weights:
        assert re.search(r"resuming from step [1-9]", (study.folder / file).with_name("log.txt").read_text())
    assert tensors(study).items() <= tensors(unbroken).items()


@pytest.mark.skipif(Path("/dev/nvidia0").exists(), reason="the dummy GPU would lead to a real one")
def test_a_job_that_finds_no_gpu_behind_the_promise_fails(study):
    config = CONFIG | {"device": "cuda"}
    make(
        *[
            folder
            for folder in frozen(config, study.folder)
            if folder.parent.name == "data" or "baselines" in folder.name
        ]
    )
    printed = study.run(config, *site_profile(study, retries=0), status=2)
    (job,) = submitted(study)
    assert (job["rule"], job["Partition"], job["State"]) == ("train", "gpu", "FAILED")
    assert job["tres-per-job"].endswith("gpu:dummy-80gb:1")
    assert "promised 1 GPU(s) and finds 0" in printed
    assert not study.made("train/*/weights*")


def test_a_path_that_would_not_reach_the_jobs_is_refused(study):
    printed = study.run(CONFIG | {"results_dir": "Ann's runs"}, *site_profile(study), status=2)
    assert "cannot hand a cluster job a path with ' in it" in printed
    assert not submitted(study)
