import os
import subprocess
import sys
import zipfile
from pathlib import Path

CONFIG = """
tier: smoke
experiments:
  mine: {like: cells, couplings: [independent], guidance: [cfg], projections: [none], figures: null}
"""


def test_the_wheel_runs_the_study_in_an_empty_folder_with_a_space(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=Path(__file__).parents[1],
        check=True,
    )
    installed, folder = tmp_path / "site packages", tmp_path / "my study"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    folder.mkdir()
    (folder / "config.yaml").write_text(CONFIG)
    environment = os.environ | {"PYTHONPATH": str(installed)}
    done = subprocess.run(
        [sys.executable, "-m", "flowsteer.cli", "run"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (folder / "results/smoke/generated/mine_pbmc68k_reduced.h5ad").exists()
    # Only a checkout knows its commit, so this shows that the jobs ran the wheel's code.
    assert ",none,CPU" in (folder / "results/smoke/provenance.csv").read_text()
