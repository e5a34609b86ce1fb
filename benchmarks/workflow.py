"""Runs the real workflow in a scratch folder."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml


def timed(command: list[str], folder: Path | None = None) -> tuple[float, str]:
    """Wall-clock seconds, start-up included, and what the command printed."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stdout


def run_experiment(folder: Path, experiment: dict[str, Any], tier: str = "quick") -> float:
    """On one core. The results land in `folder`/results/`tier`."""
    (folder / "config.yaml").write_text(yaml.safe_dump({"tier": tier, "experiments": {"timed": experiment}}))
    return timed(["flowsteer.cli", "run", "--cores", "1"], folder)[0]
