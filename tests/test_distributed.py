import subprocess
import sys

import numpy as np
import psutil
import torch
from running import frozen, make, one_row, wait_for

from flowsteer.storage.arrays import read_arrays
from flowsteer.storage.files import read_json
from flowsteer.study.run import ranks

# Three pieces of 9, 9 and 7 on each of two processes, under one OT batch of two steps.
TRAIN = {"steps": 60, "batch": 50, "ot_batch": 100, "ema": 0.9, "clip": 1, "lr": 1e-3, "warmup": 0}


def flow_job(folder, train=None, compute=None, **config):
    jobs = frozen(one_row(train=TRAIN | (train or {}), compute=compute or {}) | config, folder)
    make(*[job for job in jobs if job.parent.name == "data"])
    return next(job for job in jobs if job.parent.name == "train")


def weights(flow):
    return np.concatenate([each.ravel() for each in read_arrays(flow / "weights.safetensors")[0].values()])


def trained(folder, train=None, **config):
    make(flow := flow_job(folder, train, **config))
    return weights(flow)


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_processes_with_accumulation_and_a_kill_learn_what_one_does(study):
    flow = flow_job(study.folder / "two", {"micro_batch": 9}, {"train_devices": 2})
    command = [sys.executable, str(study.root / "workflow_scripts/job.py"), str(flow)]
    with subprocess.Popen(command) as first:
        wait_for(lambda: (flow / "checkpoint.safetensors").exists() or first.poll() is not None)
        workers = psutil.Process(first.pid).children()
        first.kill()
    wait_for(lambda: all(map(is_dead, workers)))
    assert len(workers) == 2 and not (flow / "weights.safetensors").exists()

    assert "resuming from step" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert read_json(flow / "provenance.json")["processes"] == 2
    alone = trained(study.folder / "one")
    np.testing.assert_allclose(weights(flow), alone, atol=1e-5)
    assert np.abs(trained(study.folder / "other", {"ot_batch": 25}) - alone).max() > 1e-3


def test_a_failing_process_stops_the_others():
    program = "import os, sys; sys.exit(3) if os.environ['RANK'] == '1' else sys.stdin.read()"
    assert ranks.launch([sys.executable, "-c", program], ["cpu", "cpu"]) == 3


def test_the_number_of_devices_names_no_other_model(tmp_path):
    assert flow_job(tmp_path, compute={"train_devices": 4}) == flow_job(tmp_path, compile=True)


def test_bf16_learns_nearly_what_float32_does(tmp_path):
    start, single = trained(tmp_path, {"steps": 1}), trained(tmp_path, {"steps": 40})
    half = trained(tmp_path, {"steps": 40, "precision": "bf16"})
    assert half.dtype == np.float32
    assert 0 < np.linalg.norm(half - single) < 0.1 * np.linalg.norm(single - start)


def test_compile_traces_the_loss_and_learns_the_same(tmp_path):
    graphs = []
    # Generating machine code would take most of a minute, so the traced graph is run as it is.
    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph):
        compiled = trained(tmp_path / "compiled", {"steps": 10}, compile=True)
    assert graphs
    np.testing.assert_allclose(compiled, trained(tmp_path / "plain", {"steps": 10}), atol=1e-6)


def test_a_student_learns_on_two_processes_what_it_does_on_one(tmp_path):
    def student(devices):
        taught = {"options": {"teacher": "same"}, "helpers": {"student": {"train": {"steps": 10, "batch": 50}}}}
        config = one_row(train={"steps": 5, "batch": 50}, **taught)
        make(
            *[
                job
                for job in frozen(config, tmp_path / str(devices))
                if "-flow-" in job.name or job.parent.name == "data"
            ]
        )
        config["experiments"]["mine"]["compute"] = {"train_devices": devices}
        make(found := next(job for job in frozen(config, tmp_path / str(devices)) if "-student-" in job.name))
        assert read_json(found / "provenance.json")["processes"] == devices
        return weights(found)

    np.testing.assert_allclose(student(2), student(1), atol=1e-5)
