import os
import re
import shlex
import subprocess
import sys
from functools import partial
from importlib import metadata

import pytest
import torch
from conftest import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from stand_in_gpu import CUDA, NAME, stand_in_gpu

from flowsteer.cli import main
from flowsteer.doctor import command, paces
from flowsteer.doctor.comparison import compare
from flowsteer.doctor.trials import all_trials
from flowsteer.pieces.catalogue import built_in
from flowsteer.sizing.paces import measured_paces

TRIALS = {each.name: each for each in all_trials()}
PAGE = (ROOT / "docs/gpu.md").read_text(encoding="utf-8")


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    """Gives its status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "measure_paces", partial(paces.measure_paces, scale=0.002, seconds=0.01))

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["doctor", *arguments])
        return stop.value.code, capsys.readouterr().out

    return run


def test_on_a_gpu_it_checks_the_whole_catalogue_and_leaves_paces_for_the_plan(doctor, tmp_path):
    with stand_in_gpu():
        status, printed = doctor("--config", "results_dir=elsewhere")
    pieces = [name for kind in ("network", "objective", "guidance", "projection", "solver") for name in built_in(kind)]
    assert (status, re.findall(r"^ok +\w+ (\w+)(?: +\S+e.\d\d){3}$", printed, re.M)) == (0, [*pieces, "adamw", "muon"])
    assert measured_paces(tmp_path / "elsewhere").card == NAME


def test_a_wrong_kernel_fails_the_pieces_that_use_it_and_no_others(doctor):
    with stand_in_gpu() as gpu:
        gpu.spoil["convolution"] = lambda result: result.flip(-1)
        status, printed = doctor()
    assert (status, re.findall(r"^FAILED +\w+ (\w+)", printed, re.M)) == (1, ["convnet", "unet"])


@pytest.mark.parametrize(
    ("name", "operation", "spoiled", "wrong_in"),
    [
        ("sit", "gelu_backward", lambda result: 1.01 * result, ["strict"]),
        ("mean_flow", "gelu", lambda result: -result if result.dtype == torch.bfloat16 else result, ["bf16"]),
        ("mc", "_softmax", lambda result: result * torch.nan, []),
        ("smc", "searchsorted", torch.zeros_like, ["strict", "float32", "bf16"]),
        ("adamw", "_foreach_norm", lambda norms: [1e9 * each for each in norms], ["strict", "float32", "bf16"]),
    ],
)
def test_a_planted_wrong_result_is_found_in_its_precision(name, operation, spoiled, wrong_in):
    with stand_in_gpu() as gpu:
        gpu.spoil[operation] = spoiled
        outcome = compare(TRIALS[name], CUDA)
    assert (outcome.passed, outcome.wrong_in) == (False, wrong_in)


def test_a_gpu_that_merely_rounds_otherwise_passes():
    chance = torch.Generator().manual_seed(0)

    def jittered(result):
        return result + 1e-6 * result.square().mean().sqrt() * torch.randn(result.shape, generator=chance).to(result)

    with stand_in_gpu() as gpu:
        gpu.spoil |= dict.fromkeys(["mm", "addmm", "bmm", "baddbmm", "convolution"], jittered)
        outcomes = [compare(each, CUDA) for each in all_trials()]
    assert [each for each in outcomes if not each.passed] == []
    assert max(each.errors["strict"] for each in outcomes) > 1e-6


def test_a_driver_that_is_too_old_fails_it_and_the_cpu_is_still_checked(doctor, monkeypatch, tmp_path):
    monkeypatch.setattr("flowsteer.driver.installed_driver", lambda: "535.104.05")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(command, "all_trials", lambda: [TRIALS["cfg"]])
    status, printed = doctor()
    assert status == 1 and re.search("FAILED .*535.104.05 is too old.*CUDA 12 build.*ok +guidance cfg", printed, re.S)
    assert not list(tmp_path.iterdir())


def test_paces_count_operations_and_bytes(monkeypatch):
    monkeypatch.setattr(paces, "_seconds_a_call", lambda work, device, least: work() is None or 1.0)
    found = paces.measure_paces(torch.device("cpu"), scale=1 / 256)
    assert (found.matmul.bf16, found.convolution.tf32) == (2 * 64 * 1024 * 16, 2 * 64 * 64 * 256 * 9)
    assert (found.bytes_a_second, found.launch_seconds) == (3 * 4 * 250_000, 1 / 600)


def with_their_needs(names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or ())
            waiting += [each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
    return found


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An environment in which Python can import only what the manual installs."""
    allowed = with_their_needs(re.search(r"^pip install (.*pytest.*)$", PAGE, re.M)[1].split())
    modules = metadata.packages_distributions().items()
    blocked = {name for name, owners in modules if not allowed & set(map(canonicalize_name, owners))} - {"flowsteer"}
    assert {"snakemake", "anndata", "mujoco", "pandas", "ot", "hypothesis", "threadpoolctl"} <= blocked
    folder = tmp_path_factory.mktemp("bare")
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules |= dict.fromkeys({blocked} - set(sys.modules))")
    return os.environ | {
        "PYTHONPATH": f"{folder}:src",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }


@pytest.mark.parametrize(
    ("word", "more", "expected"),
    [
        ("doctor", [], r"There is no GPU here\..*All \d+ checks passed\. No GPU was checked"),
        ("pytest", ["-k", "sit or dopri5 or smc or tf32", "-p", "no:cacheprovider"], r"\d+ passed"),
        ("benchmarks", [], r"(\| [^\n]*SiT-tiny[^\n]*\n){5}"),
    ],
    ids=["doctor", "pytest", "benchmarks"],
)
def test_the_manuals_command_runs_on_a_bare_machine(bare, word, more, expected):
    (line,) = re.findall(rf"^PYTHONPATH=src python (.*{word}.*?)(?: +#.*)?$", PAGE, re.M)
    arguments = [sys.executable, *shlex.split(line), *more]
    done = subprocess.run(arguments, cwd=ROOT, env=bare, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and re.search(expected, done.stdout, re.S), done.stdout + done.stderr
