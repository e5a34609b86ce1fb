"""What each kind of change reruns, through real Snakemake runs on a copy of the project that the tests may edit."""

import copy
import shutil
from pathlib import Path

import pytest

WEIGHTS, SAMPLES, SCORES = "train/*/weights.safetensors", "samples/*/*.safetensors", "scores/*/*.safetensors"
CONFIG = {
    "experiments": {
        "mine": {
            "like": "toy",
            "guidance": ["none", "gradient"],
            "seeds": [0],
            "train": {"steps": 300, "lr": "1e-2"},
            "sample": {"count": 256},
            "tuning": {"trials": 0},
            "figures": None,
        }
    }
}


class Project:
    """A copy of the project and of a finished study. A test changes it, and sees which files are new or rewritten."""

    def __init__(self, study, finished):
        self.study, self.config = study, copy.deepcopy(CONFIG)
        self.experiment = self.config["experiments"]["mine"]
        shutil.copytree(finished.folder, study.folder, dirs_exist_ok=True)
        use_copy(study)

    def edit(self, name, old, new):
        path = self.study.root / "src/flowsteer" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    def rerun(self):
        before = [self.study.made(pattern) for pattern in (WEIGHTS, SAMPLES, SCORES)]
        self.output = self.study.run(self.config)
        after = [self.study.made(pattern) for pattern in (WEIGHTS, SAMPLES, SCORES)]
        assert all(old.items() <= new.items() for old, new in zip(before, after, strict=True)), (
            "a finished file was touched"
        )
        return [sorted(new.keys() - old.keys()) for old, new in zip(before, after, strict=True)]


def use_copy(study):
    study.root = study.folder / "project"
    study.environment = {"PYTHONPATH": str(study.root / "src")}


@pytest.fixture(scope="module")
def finished(shared_study):
    study, root = shared_study, shared_study.folder / "project"
    for name in ("src", "rules", "workflow_scripts", "profiles", "envs", "results/published"):
        shutil.copytree(study.root / name, root / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(study.root / name, root)
    use_copy(study)
    study.output = study.run(CONFIG)
    return study


@pytest.fixture
def project(study, finished):
    return Project(study, finished)


def test_the_run_gives_right_numbers_and_says_where_they_are(finished):
    study = finished
    assert {row["experiment"] for row in study.rows()} == {"mine"}
    assert list(study.rows()[0])[-11:] == [
        "experiment",
        "dataset",
        "coupling",
        "guidance",
        "projection",
        "settings",
        "seed",
        "metric",
        "value",
        "status",
        "grid",
    ]
    assert len(study.rows(guidance="reference", metric="w2")) == 20
    assert study.mean("w2", guidance="reference") < study.mean("w2", guidance="none", projection="none") < 0.35
    assert study.mean("mean_v", guidance="gradient") < study.mean("mean_v", guidance="none") - 0.05
    assert study.mean("violation_rate", projection="es") == 0 < study.mean("violation_rate", projection="none")
    assert study.mean("network_calls", guidance="gradient") == 6
    assert "reference" in study.output and "  Use " in study.output and "report.html" in study.output
    assert all((study.results / "tables" / f"mine.{suffix}").stat().st_size for suffix in ("md", "tex", "csv"))


def test_a_second_run_and_a_comment_do_nothing(project):
    project.edit("training.py", "LOOK_AHEAD = 4", "LOOK_AHEAD = 4  # A remark.\n\n# Another.")
    project.edit("training.py", "The one trainer", "The only trainer")
    assert project.rerun() == [[], [], []]
    assert "Nothing to be done" in project.output


def test_a_new_seed_adds_only_that_seed(project):
    project.experiment["seeds"] = [0, 1]
    weights, samples, _ = project.rerun()
    assert len(weights) == 2 and all("seed1" in name for name in weights)
    assert len(samples) == len(project.study.rows(metric="network_calls", seed="1"))


def test_a_new_guidance_trains_no_flow_and_an_edit_to_it_reruns_only_its_rows(project):
    own = project.study.folder / "my guidance.py"
    shutil.copy(Path(__file__).parents[1] / "examples/own_guidance.py", own)
    project.experiment["guidance"] = ["none", "gradient", "my guidance.py:Capped"]
    weights, samples, _ = project.rerun()
    # Each of its four rows has test samples and validation samples.
    assert (weights, len(samples)) == ([], 8)
    assert project.output.count("  Capped  ") == 2
    before = project.study.mean("mean_v", guidance="Capped")
    own.write_text(own.read_text().replace("velocity - self.scale", "velocity + self.scale"))
    weights, samples, _ = project.rerun()
    assert (weights, len(samples)) == ([], 8)
    assert project.study.mean("mean_v", guidance="Capped") > before


def test_an_edit_to_a_coupling_retrains_only_that_coupling(project):
    project.edit("couplings/global_ot.py", "assign(noise, data)", "assign(noise, 2 * data)")
    weights, _, _ = project.rerun()
    assert len(weights) == 1 and all("global_ot" in name for name in weights)


def test_a_table_edit_samples_nothing_and_a_lost_table_comes_back(project):
    project.experiment["tables"] = {"methods": {"caption": "Another caption"}}
    project.edit("study/report/render.py", "ROWS_A_PAGE = 45", "ROWS_A_PAGE = 44")
    assert project.rerun() == [[], [], []]
    table = project.study.results / "tables/mine_methods.md"
    assert "Another caption" in table.read_text()
    table.unlink()
    assert project.rerun() == [[], [], []]
    assert table.exists()


def test_a_new_metric_samples_nothing(project):
    project.edit("domains/toy/scorer.py", '"spread": spread', '"height": float(samples[:, 1].mean()), "spread": spread')
    weights, samples, scores = project.rerun()
    assert (weights, samples) == ([], []) and scores
    assert abs(project.study.mean("height", guidance="reference")) < 0.05


def test_two_experiments_share_a_model_and_tuning_and_divergence_are_shown(project):
    project.config["run"] = ["tuned"]
    project.config["experiments"]["tuned"] = {
        "like": "mine",
        "couplings": ["independent"],
        "guidance": ["gradient", "cov_a"],
        "tune": {"scale": [1e9, 0.1, 8], "delta": [0.1, 5]},
        "methods": {"cov_a": {"scale": 1e30, "schedule": "variance"}},
    }
    assert project.rerun()[0] == []
    rows = project.study.rows(experiment="tuned", metric="w2", guidance="gradient")
    assert {(row["scale"], row.get("delta")) for row in rows} == {(0.1, None), (0.1, 0.1)}
    assert {row["status"] for row in project.study.rows(experiment="tuned", guidance="cov_a", projection="none")} == {
        "diverged"
    }
    table = (project.study.results / "tables/tuned.md").read_text()
    assert "scale = 0.1†" in table and "1/1 diverged" in table
    assert project.study.rows(experiment="mine"), "an earlier experiment's numbers stay in metrics.csv"
