"""Files of format 1 have to open in every later release. Never write these anew: add a migration instead."""

import tarfile
from contextlib import chdir
from pathlib import Path

import pytest
import torch
import yaml
from running import planned, run_here, values

from flowsteer import load_network
from flowsteer.cli import main
from flowsteer.pieces.catalogue import built_in
from flowsteer.storage.arrays import read_arrays

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("kind", built_in("network"))
def test_a_stored_network_gives_the_output_that_it_gave(kind):
    network = load_network(STORED / f"{kind}.safetensors")
    probe = network.about["probe"]
    torch.testing.assert_close(
        network(*map(torch.tensor, probe["inputs"])), torch.tensor(probe["output"]), atol=1e-4, rtol=1e-4
    )


def test_stored_samples_open():
    arrays, facts = read_arrays(STORED / "samples.safetensors")
    assert arrays["samples"].shape == (128, 2)
    assert facts["accounts"]["forward"] == 128 * 6 and not facts["diverged"]


@pytest.fixture
def released(study):
    """A user's folder as the first release left it."""
    with tarfile.open(STORED / "study.tar.gz") as archive:
        archive.extractall(study.folder, filter="data")
    study.config = yaml.safe_load((study.folder / "config.yaml").read_text())
    return study


def test_a_released_study_s_weights_load_and_its_numbers_are_shown(released, capsys):
    flows = [load_network(folder) for folder in released.results.glob("artifacts/train/*")]
    assert [flow(torch.ones(3, 2), torch.tensor(0.5)).shape for flow in flows] == [(3, 2)] * 3
    before, unguided = (
        values(released),
        released.mean("w2", experiment="plain", guidance="none", coupling="independent"),
    )
    (released.results / "metrics.csv").unlink()
    with chdir(released.folder):
        main(["tables"])
    assert f"{unguided:.3g}" in capsys.readouterr().out
    assert values(released) == before and (released.results / "report.html").exists()


def test_keep_retrains_no_released_flow_whose_settings_are_unchanged(released):
    config, weights, before = released.config | {"on_code_change": "keep"}, released.made("train/*/*"), values(released)
    for experiment in config["experiments"].values():
        experiment["tuning"] = {"trials": 0}
    run_here(released, config)
    assert released.made("train/*/*") == weights
    assert "kept from older code" in (released.results / "tables/plain.md").read_text()
    # The models have this seed alone. Further draws of the reference each have a test set of their own.
    now = values(released, metric="w2", seed="0")
    assert {key: float(now[key]) for key in now} == pytest.approx({key: float(before[key]) for key in now}, rel=1e-3)
    config["experiments"]["labelled"]["train"]["steps"] += 1
    assert [job.path.name.split("-")[0] for job in planned(released, config)[1] if job.rule == "train"] == ["mixture"]
