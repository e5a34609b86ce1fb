"""benchmarks/rehearsal.py at about a thousandth of the size: every job that is killed ends as an unbroken one."""

from pathlib import Path

import pytest

from flowsteer.storage.arrays import read_arrays
from flowsteer.storage.files import read_json

ROOT = Path(__file__).parents[1]


def made(results):
    """The bytes of every prepared array, feature, potential and weight, and each row's metrics less the timings."""
    root = results / "quick" / "artifacts"
    files = [*root.glob("data/**/*.npy"), *root.glob("evaluate/*/features.safetensors")]
    found = {file.relative_to(root): file.read_bytes() for file in files}
    for file in root.glob("train/*/*.safetensors"):
        found |= {(file.relative_to(root), name): array.tobytes() for name, array in read_arrays(file)[0].items()}
    for file in root.glob("evaluate/*/scores.json"):
        (row,) = read_json(file)["rows"]
        assert row["status"] == "ok"
        metrics = {
            name: value for name, value in row["metrics"].items() if "seconds" not in name and "wait" not in name
        }
        found[file.relative_to(root)] = metrics
    return found


@pytest.mark.parametrize(
    ("case", "share", "stages"),
    [("images", 0.001, {"imaging.prepare", "imaging.encode", "imaging.features"}), ("cells", 0.002, {"cells.prepare"})],
)
def test_killed_jobs_end_as_unbroken_ones(tmp_path, monkeypatch, case, share, stages):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.rehearsal import CASES, rehearse, stage_of

    experiment = CASES[case](tmp_path, share)
    attempts = list(rehearse(experiment, tmp_path / "killed", 0, whole_fit=True))
    assert {stage_of(job) for job, _ in attempts} == {*stages, "jobs.semidiscrete", "run.scoring"}
    assert all([use.killed for use in uses] == [True, False] for _, uses in attempts)
    assert not list(rehearse(experiment, tmp_path / "unbroken", 300, killing=False))
    assert made(tmp_path / "killed") == made(tmp_path / "unbroken")
    assert not [*tmp_path.glob("killed/**/checkpoint*"), *tmp_path.glob("killed/**/.partial-*")]
