import csv
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest
import torch
from running import frozen, make, numbers, one_row, study_of, tensors, wait_for

from flowsteer.errors import InputError
from flowsteer.storage.files import read_json
from flowsteer.study.artifacts import is_finished
from flowsteer.study.plan.preview import preview
from flowsteer.study.report.partial import show_tables
from flowsteer.study.run.failures import refusing

CONFIG = one_row(
    couplings=["semidiscrete_ot"],
    train={"steps": 400, "ema": 0.99},
    helpers={"semidiscrete": {"settings": {"tolerance": 0.02}}},
    sample={"count": 600, "batch": 4, "steps": 8},
)
ODD_NAME = """Ann's "new" runs, $HOME & ü=1"""
POTENTIAL, FLOW, SAMPLES = "train/*-potential-*/checkpoint*", "train/*-flow-*/checkpoint*", "samples/*/[!.]*.piece*"
# What each kill waits for, and whether it takes the whole process group. A job that loses only Snakemake carries on.
KILLS = [
    *[(None, True), (None, False), (None, True), ("*/*/spec.json", True), (None, False)],
    *[(POTENTIAL, True), (None, False), (None, True), (POTENTIAL, False)],
    *[(FLOW, True), (FLOW, True), (None, True), (FLOW, False)],
    *[(SAMPLES, True), (SAMPLES, True), (None, True), (SAMPLES, False)],
    *[("scores/*/*", True), (None, False), ("ledger/*", True)],
]


def start(study, config):
    with (study.folder / "output.txt").open("a") as output:
        return subprocess.Popen(
            study.command(config), cwd=study.folder, stdout=output, stderr=output, start_new_session=True
        )


def progress(study, pattern):
    with suppress(FileNotFoundError):  # a job tidied up under the listing
        return study.made(pattern)
    return {}


@pytest.fixture(scope="module")
def reference(shared_study):
    """An unbroken run, in a folder with an awkward name. Meanwhile its config is edited and a second run is tried."""
    study = shared_study
    config = CONFIG | {"results_dir": str(study.folder / ODD_NAME)}
    study.results = study.folder / ODD_NAME / "smoke"
    began, first = time.monotonic(), start(study, config)
    wait_for(lambda: progress(study, "report/report-*/spec.json") or first.poll() is not None)
    study.starting_seconds = time.monotonic() - began
    first.send_signal(signal.SIGSTOP)
    try:
        study.second_run = study.run(one_row(seeds=[7]) | {"results_dir": config["results_dir"]}, status=2)
    finally:
        first.send_signal(signal.SIGCONT)
    assert first.wait() == 0, (study.folder / "output.txt").read_text()
    return study


@pytest.fixture
def copied(reference, study):
    """The reference's results alone, with every file's time lost and parents newer than their children."""
    shutil.copytree(reference.results, study.results, copy_function=shutil.copy)
    for file in study.results.glob("artifacts/data/*/*"):
        file.touch()
    return study


def test_twenty_kills_change_no_bit(reference, study):
    chance, caught = random.Random(0), set()
    for pattern, whole_group in KILLS:
        before, run = progress(study, pattern) if pattern else {}, start(study, CONFIG)
        if pattern:
            wait_for(lambda: progress(study, pattern).items() - before.items() or run.poll() is not None)  # noqa: B023
        time.sleep(chance.uniform(0, 0.05 if pattern else reference.starting_seconds))
        with suppress(ProcessLookupError):
            (os.killpg if whole_group else os.kill)(run.pid, signal.SIGKILL)
        assert run.wait() in (0, -signal.SIGKILL), (study.folder / "output.txt").read_text()
        caught |= {pattern} if pattern and whole_group and progress(study, pattern) else set()
    study.run(CONFIG)
    assert caught >= {POTENTIAL, FLOW, SAMPLES}
    told = (study.folder / "output.txt").read_text()
    assert "potential] resuming from step" in told and "seed0] resuming from step" in told
    assert tensors(study) == tensors(reference)
    assert numbers(study) == numbers(reference)
    assert not study.made("train/*/checkpoint*")


def test_a_second_run_on_one_folder_is_refused(reference):
    assert "Another run is using" in reference.second_run
    assert "Traceback" not in reference.second_run
    assert not reference.made("*/*seed7*")


def test_a_config_edited_during_a_run_moves_nothing(reference):
    assert "- 7" in (reference.folder / "study.yaml").read_text()
    assert {(row["coupling"], row["seed"]) for row in reference.rows(guidance="none")} == {("semidiscrete_ot", "0")}


def test_piped_progress_is_a_few_plain_lines(reference):
    lines = (reference.folder / "output.txt").read_text().splitlines()
    progress = [line for line in lines if "jobs done" in line]
    assert len(progress) < 11 and progress[-1].startswith("11 of 11 jobs done in ")
    assert not any(line.startswith(("Select jobs", "Finished jobid", "Job stats")) or "\x1b" in line for line in lines)


def test_a_copied_results_folder_reruns_nothing(copied):
    before = copied.made("**/*")
    assert "Nothing to be done" in copied.run(CONFIG)
    assert copied.made("**/*") == before


def test_each_number_traces_to_its_making(reference):
    with (reference.results / "provenance.csv").open(encoding="utf-8") as file:
        (row,) = [row for row in csv.DictReader(file) if row["guidance"] == "none"]
    assert row["device"].startswith("CPU") and row["commit"] and row["data"]
    assert json.loads(row["versions"])["torch"] == torch.__version__.partition("+")[0]
    spec = reference.results / "artifacts" / json.loads(row["parts"])["model"] / "spec.json"
    assert json.loads(spec.read_text())["arguments"]["train"]["steps"] == 400


def test_a_full_disk_is_named_and_costs_nothing(reference, study, capsys):
    folders = frozen(CONFIG, study.folder)
    make(folders[0])
    shutil.copytree(next(reference.results.glob("artifacts/train/*-potential-*")), folders[1], dirs_exist_ok=True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(SystemExit, match="2"), refusing():
            make(folders[2])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The disk is full" in capsys.readouterr().err
    assert {file.name for file in folders[2].iterdir()} <= {"spec.json", "failure.json", ".lock"}
    make(folders[2])
    assert tensors(study).items() <= tensors(reference).items()


@pytest.mark.parametrize("damage", [lambda good: good[:-100], lambda good: good[:-1] + b"\x55", lambda good: b""])
def test_a_corrupt_checkpoint_is_named(tmp_path, monkeypatch, damage):
    data, flow, *_ = frozen(one_row(train={"steps": 2}, couplings=["independent"]), tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("flowsteer.domains.shared.jobs.flow.keep_pairs", lambda *_: 1 / 0)
        make(data, flow)
    checkpoint = flow / "checkpoint.safetensors"
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    with pytest.raises(InputError, match=r"checkpoint\.safetensors is damaged\. Delete it"):
        make(flow)
    checkpoint.unlink()
    make(flow)
    assert is_finished(flow)


def test_a_change_of_code_stops_keeps_or_retrains(copied):
    source = copied.folder / "edited" / "src"
    shutil.copytree(copied.root / "src", source)
    shutil.copytree(copied.root / "results" / "published", source.parent / "results" / "published")
    shutil.copy(copied.root / "config.yaml", source.parent)
    trainer = source / "flowsteer" / "training.py"
    trainer.write_text(trainer.read_text().replace("LOOK_AHEAD = 4", "LOOK_AHEAD = 3"))
    copied.environment = {"PYTHONPATH": str(source)}
    before = copied.made("train/*/weights.safetensors")

    refusal = copied.run(CONFIG | {"on_code_change": "stop"}, status=2)
    assert "on_code_change: retrain" in refusal and "on_code_change: keep" in refusal
    planned = copied.run(CONFIG | {"on_code_change": "retrain"}, "--dry-run")
    assert ["train", "1"] in [line.split() for line in planned.splitlines()]
    copied.run(CONFIG | {"on_code_change": "keep"})
    assert copied.made("train/*/weights.safetensors") == before
    assert "kept from older code" in (copied.results / "tables" / "mine.md").read_text()


def test_partial_tables_mark_the_gaps_and_are_later_replaced(copied, capsys):
    wider = CONFIG | {"results_dir": str(copied.results.parent)}
    wider["experiments"] = {"mine": CONFIG["experiments"]["mine"] | {"seeds": [0, 1]}}
    config, table = study_of(wider), copied.results / "tables" / "mine.md"
    total = next(line for line in preview(config, ["mine"]).splitlines() if line.startswith("total"))
    assert total.split()[1:3] == ["6", "5"]

    show_tables(config, ["mine"])
    assert "mine: 1 of 2 rows scored" in capsys.readouterr().out
    assert "1/2 missing" in table.read_text()
    assert {row["seed"] for row in copied.rows(guidance="none")} == {"0"}

    make(*frozen(wider, copied.folder))
    assert "missing" not in table.read_text()
    assert {row["seed"] for row in copied.rows(guidance="none")} == {"0", "1"}


def test_tables_of_nothing_write_nothing(study, capsys):
    show_tables(study_of(CONFIG | {"results_dir": str(study.results.parent)}), ["mine"])
    assert "Nothing has been scored" in capsys.readouterr().out
    assert not study.results.exists()


def test_braces_in_the_results_path_are_refused(study):
    assert "braces in results_dir" in study.run(CONFIG | {"results_dir": "runs{old}"}, status=2)


def test_every_file_of_an_artifact_is_on_the_disk_before_its_provenance(study, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.append(os.fstat(file).st_ino), fsync(file)))
    config = {"tier": "smoke", "run": ["class_images"]}
    make(folder := next(each for each in frozen(config, study.folder) if each.parent.name == "data"))
    files = [folder / name for name in read_json(folder / "provenance.json")["files"]]
    assert folder / "train_labels.npy" in files
    assert synced[-1] == (folder / "provenance.json").stat().st_ino
    assert {file.stat().st_ino for file in files} <= set(synced)
