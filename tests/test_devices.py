import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest
import torch
from running import frozen, make, one_row, study_of
from stand_in_gpu import CUDA, stand_in_gpu

from flowsteer.couplings.class_ot import class_ot
from flowsteer.couplings.entropic_ot import entropic_ot
from flowsteer.couplings.global_ot import global_ot
from flowsteer.domains.base import Work
from flowsteer.errors import InputError
from flowsteer.pieces.catalogue import all_of
from flowsteer.randomness import generator
from flowsteer.sampling import sample
from flowsteer.study.artifacts import is_finished
from flowsteer.study.plan.demands import how_to_run, megabytes, minutes
from flowsteer.study.run.devices import claim_gpus
from flowsteer.study.run.provenance import environment


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    """Makes torch report the GPUs named, as CUDA_VISIBLE_DEVICES names them."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)

    def pretend(names, *, usable=True, driver="580.65.06", build="13.0", capability=(8, 0)):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", names)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(names.split(",")) if names else 0)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: usable and bool(names))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: "card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"])
        monkeypatch.setattr(torch.version, "cuda", build)
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{driver}'\necho '{driver}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    return pretend


def claimed(wanted, *, promised=True):
    with claim_gpus(wanted, promised=promised) as numbers:
        return numbers


def test_a_job_without_its_promised_gpu_trains_nothing(gpus, tmp_path):
    gpus("")
    data, flow, *_ = frozen(one_row() | {"device": "cuda"}, tmp_path)
    with pytest.raises(InputError, match=r"promised 1 GPU\(s\) and finds 0"):
        make(data, flow)
    assert is_finished(data)
    assert not [*flow.glob("*.safetensors"), *flow.glob("provenance.json")]


def test_too_few_or_unusable_gpus_break_a_promise_only(gpus):
    gpus("0,1")
    with pytest.raises(InputError, match=r"promised 4 GPU\(s\) and finds 2.*train_devices"):
        claimed(4)
    assert claimed(4, promised=False) == [0, 1]
    assert claimed(0) == []
    gpus("0,1", usable=False)
    with pytest.raises(InputError, match="Run it where"):
        claimed(1)
    assert claimed(1, promised=False) == []


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"driver": "550.54.15"}, r"driver 550.54.15 is too old .* CUDA 13.0 build, which needs 580.* CUDA 12 build"),
        ({"driver": "470.57.02", "build": "12.6"}, "needs 525 or newer. Have the driver updated"),
        ({"build": None}, "built without CUDA.* CUDA 13 build: pip install"),
        ({"usable": True, "capability": (7, 0)}, r"capability 7.0, .* needs 7.5 or more.* CUDA 12.6 build"),
        ({"driver": "Failed to initialize NVML"}, "finds 0. Run it where"),
    ],
)
def test_a_build_that_does_not_suit_the_machine_is_named(gpus, capsys, machine, cause):
    gpus("0", **{"usable": False} | machine)
    with pytest.raises(InputError, match=cause) as refusal:
        claimed(1)
    assert claimed(1, promised=False) == []
    assert ("running on the CPU" in capsys.readouterr().err) == ("Run it where" not in str(refusal.value))


@pytest.mark.parametrize("allocation", [None, "17"])
def test_concurrent_jobs_take_separate_gpus_and_the_next_waits(gpus, monkeypatch, allocation):
    gpus("0,1,2")
    if allocation:
        monkeypatch.setenv("SLURM_JOB_ID", allocation)
    with ThreadPoolExecutor(1) as pool, claim_gpus(1, promised=True) as first:
        with claim_gpus(1, promised=True) as second:
            third = pool.submit(claimed, 2)
            assert not wait([third], timeout=0.3).done
        assert (first, second, third.result(30)) == ([0], [1], [1, 2])


def test_a_gpu_is_known_by_its_name_on_the_machine(gpus):
    gpus("3")
    with claim_gpus(1, promised=True):
        gpus("3,5")
        assert claimed(1) == [1]


def test_separate_allocations_do_not_wait_for_each_other(gpus, monkeypatch):
    gpus("0")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    with ThreadPoolExecutor(1) as pool, claim_gpus(1, promised=True):
        monkeypatch.setenv("SLURM_JOB_ID", "2")
        assert pool.submit(claimed, 1).result(30) == [0]


@pytest.mark.parametrize(
    ("given", "local", "expected"),
    [
        ({"tier": "paper"}, False, (4, True)),
        ({"tier": "paper", "device": "cpu"}, False, (0, True)),
        ({"tier": "desk"}, True, (4, False)),
        ({"tier": "desk"}, False, (0, False)),
        ({"tier": "desk", "device": "cuda"}, False, (4, True)),
    ],
)
def test_who_gets_a_gpu(given, local, expected):
    artifact = SimpleNamespace(stage="train", work=Work(gpus=4, processes=4))
    how = how_to_run(study_of(given).config, artifact, local=local)
    assert (how["gpus"], how["promised"]) == expected


def test_a_retry_asks_for_more():
    work = Work(seconds=3600, processes=2, memory_gb=10)
    assert [megabytes(work, attempt) for attempt in (1, 2, 3, 9)] == [20_000, 30_000, 40_000, 40_000]
    assert [minutes(work, attempt) for attempt in (1, 2)] == [135, 270]


@pytest.mark.parametrize(
    "work",
    [
        lambda noise, data: entropic_ot(noise, data, generator()),
        global_ot,
        lambda noise, data: class_ot(noise, data, data[:, :1]),
        lambda noise, data: sample(lambda x, t: data - x * t, noise, steps=1, solver="dopri5"),
    ],
    ids=["entropic_ot", "global_ot", "class_ot", "dopri5"],
)
def test_it_makes_no_float64_on_the_device(work):
    noise, data = torch.randn(2, 16, 3, generator=generator())
    with stand_in_gpu() as gpu:
        found = work(noise.to(CUDA), data.to(CUDA))
        assert found.is_cuda and torch.equal(found.cpu(), work(noise, data))
        assert not gpu.float64
        found.double()
        assert gpu.float64


@pytest.mark.parametrize("piece", all_of("energy"), ids=lambda piece: piece.name)
def test_a_built_in_energy_does_not_wait_for_the_device(piece):
    energy = piece.code.load()()
    with stand_in_gpu() as gpu:
        assert energy.value_and_gradient(torch.ones(3, 2, device=CUDA))[1].is_cuda
    assert not gpu.waits


@pytest.mark.parametrize(
    ("work", "waits"),
    [
        (lambda x: x.sum().item(), 1),
        (lambda x: bool(x.any()), 1),
        (lambda x: x.tolist(), 1),
        (lambda x: x.cpu(), 1),
        (lambda x: x[x > 0], 1),
        (lambda x: x[x.argmax()], 1),
        (lambda x: x[[0, 1]], 1),
        (lambda x: x.unique(), 1),
        (lambda x: x.new_tensor([1.0]), 1),
        (lambda x: torch.ones(3).to(x.device), 1),
        (lambda x: torch.ones(3).to(x.device, non_blocking=True) * x.sum() + torch.tensor(2.0), 0),
    ],
)
def test_the_stand_in_counts_waits(work, waits):
    with stand_in_gpu() as gpu:
        work(torch.ones(3, device=CUDA))
    assert gpu.waits.total() == waits


def test_a_card_without_tf32_is_not_said_to_use_it():
    with stand_in_gpu(capability=(7, 5)):
        assert environment("cuda:0", "float32")["precision"] == environment("cpu", "float32")["precision"] == "float32"
