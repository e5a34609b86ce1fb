import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

# Tests run side by side, and results are compared bit for bit.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


class StudyFolder:
    """A user's folder, in which the real workflow runs at the smoke tier."""

    def __init__(self, folder):
        self.folder, self.results = folder, folder / "results" / "smoke"
        self.root, self.environment = ROOT, {}

    def command(self, config, *arguments):
        (self.folder / "study.yaml").write_text(yaml.safe_dump({"tier": "smoke", **config}, sort_keys=False))
        snakemake = [sys.executable, "-m", "snakemake", *arguments, "--snakefile", str(self.root / "Snakefile")]
        return [*snakemake, "--configfile", "study.yaml", "--cores", "1"]

    def run(self, config, *arguments, status=0):
        """Returns what it printed."""
        command, environment = self.command(config, *arguments), os.environ | self.environment
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def rows(self, **wanted):
        """The rows of metrics.csv, with each setting as a column of its own, that have the wanted values."""
        with (self.results / "metrics.csv").open(encoding="utf-8") as file:
            rows = [json.loads(row["settings"]) | row for row in csv.DictReader(file)]
        return [row for row in rows if all(row.get(name) == value for name, value in wanted.items())]

    def mean(self, metric, **wanted):
        values = [float(row["value"]) for row in self.rows(metric=metric, **wanted)]
        assert values, f"no {metric} for {wanted}"
        return sum(values) / len(values)

    def made(self, pattern):
        """Files under artifacts/, each with the time that it was written."""
        artifacts = self.results / "artifacts"
        return {str(path.relative_to(artifacts)): path.stat().st_mtime_ns for path in artifacts.glob(pattern)}


@pytest.fixture
def study(tmp_path):
    return StudyFolder(tmp_path)


@pytest.fixture(scope="module")
def shared_study(tmp_path_factory):
    """For several tests of one run."""
    return StudyFolder(tmp_path_factory.mktemp("study"))
