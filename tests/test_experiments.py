"""The numbers of the low-dimensional and cell experiments, and the shipped examples, from config to report."""

import json
import re
import runpy
import shutil
import subprocess

import anndata
import numpy as np
import pytest
import yaml
from running import run_here

from flowsteer.domains.toy.pairs_file import read_pairs
from flowsteer.errors import InputError

ONE_SEED = {"seeds": [0], "couplings": ["independent"]}


def test_exact_guidance_cannot_be_told_from_the_reference(study):
    exact = {
        "like": "toy",
        "datasets": ["exact_2d"],
        "guidance": ["exact", "mc"],
        "seeds": [0, 1, 2],
        "couplings": ["independent"],
        "grids": None,
    }
    exact |= {
        "projections": ["none", "es", "as", "cs", "cs_strict"],
        "sample": {"count": 512, "steps": 24, "solver": "midpoint"},
    }
    run_here(study, {"experiments": {"exact": exact}})
    floor = [float(row["value"]) for row in study.rows(guidance="reference", metric="w2")]
    assert abs(study.mean("w2", guidance="exact", projection="none") - np.mean(floor)) < 2 * np.std(floor)
    assert study.mean("w2", guidance="mc", projection="none") < 0.4 * study.mean(
        "w2", guidance="none", projection="none"
    )
    assert [study.mean("violation_rate", projection=name) for name in ("es", "as", "cs_strict")] == [0, 0, 0]
    assert study.mean("violation_rate", projection="cs") > 0.01


def test_the_other_2d_experiments_and_the_report(study):
    points = np.random.default_rng(0).normal(size=(200, 2))
    lines = [f"{x:.4f};{y:.4f};{(x - 1) ** 2:.4f}".replace(".", ",") for x, y in points]
    (study.folder / "scored.csv").write_text("\n".join(["My points", "x;y;Score", *lines]))
    own = {
        "like": "toy_fewshot",
        "dataset": {"task": "moons", "scores": "scored.csv"},
        "figures": None,
        "helpers": {"potential": {"train": {"steps": 200}}},
    }
    experiments = {"toy_ablation": ONE_SEED, "toy_fewshot": ONE_SEED, "<own> & co": own | ONE_SEED}
    run_here(study, {"run": [*experiments, "energy_matching", "gmm40"], "experiments": experiments})

    ablation = {"experiment": "toy_ablation", "guidance": "gradient", "projection": "es", "initial": None}
    assert study.mean("mean_v", delta=1, **ablation) < study.mean("mean_v", delta=0.2, **ablation)
    assert study.mean("network_calls", experiment="toy_fewshot", guidance="learned") == 12
    learned = {"experiment": "<own> & co", "guidance": "none"}
    assert study.mean("mean_v", projection="es", **learned) < 0.8 * study.mean("mean_v", projection="none", **learned)
    assert study.mean("violation_rate", experiment="energy_matching", projection="es") == 0
    mixture = {"experiment": "gmm40", "guidance": "cfg", "tuned": None}
    assert (
        study.mean("accuracy", coupling="global_ot", w=1, **mixture)
        < study.mean("accuracy", coupling="global_ot", w=3, **mixture) - 0.1
    )
    assert (
        study.mean("transport_cost", coupling="global_ot", **mixture)
        < study.mean("transport_cost", coupling="independent", **mixture) / 3
    )

    page = (study.results / "report.html").read_text()
    assert (
        page.index('id="answers"')
        < page.index('id="experiment-')
        < page.index('id="verdicts"')
        < page.index('id="provenance"')
    )
    assert "&lt;own&gt; &amp; co" in page and "<own>" not in page
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page), "the page has to work offline"
    assert (
        page.count("<img")
        == len(list(study.results.glob("figures/*.png")))
        == len(list(study.results.glob("figures/*.pdf")))
        > 8
    )
    claims = (study.results / "claims.csv").read_text()
    assert claims.startswith("claim,paper,experiment,effect,low,high,verdict,remark\n")
    assert "petrovic2026global" in (study.results / "tables/references.bib").read_text()
    if shutil.which("pdflatex"):
        inputs = "".join(rf"\input{{{path.name}}}\clearpage" for path in study.results.glob("tables/*.tex"))
        paper = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{inputs}\end{{document}}"
        subprocess.run(
            ["pdflatex", "-halt-on-error", paper],
            cwd=study.results / "tables",
            check=True,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )


def test_the_manual_s_cell_config_takes_a_file_to_generated_cells(study):
    chance, kinds = np.random.default_rng(0), np.repeat(["B cell", "CD4+/CD25 T", "Müller"], 80)
    rates = chance.gamma(0.7, 3, (3, 60))[np.repeat(range(3), 80)]
    cells = anndata.AnnData(
        np.log1p(rates),
        layers={"counts": chance.poisson(rates)},
        obsm={"X_pca": rates[:, :5] + chance.normal(size=(240, 5))},
    )
    cells.obs["cell_type"] = kinds
    cells.write_h5ad(study.folder / "my.h5ad")
    original = (study.folder / "my.h5ad").read_bytes()
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (study.root / "docs/cells.md").read_text(), re.DOTALL)[1])
    config["experiments"]["mine"] |= {
        "seeds": [0],
        "train": {"steps": 200, "lr": "4e-3"},
        "couplings": ["independent", "semidiscrete_ot"],
    }
    embedded = {"path": "my.h5ad", "label": "cell_type", "embedding": "X_pca"}
    config["experiments"]["embedded"] = {
        "like": "cells",
        "dataset": embedded,
        "guidance": ["none"],
        "projections": ["none"],
        "figures": None,
        **ONE_SEED,
    }
    run_here(study, config | {"tier": "smoke", "run": ["mine", "embedded"]})

    for experiment in ("mine", "embedded"):
        flow, shuffled, floor = (
            study.mean("w2", experiment=experiment, guidance=name, base=None)
            for name in ("none", "shuffled", "reference")
        )
        assert flow - floor < (shuffled - floor) * 0.7
    assert study.mean("accuracy", experiment="mine", coupling="independent", guidance="cfg") > 0.9
    assert study.mean("chi_squared") <= 0.05
    generated = anndata.read_h5ad(study.results / "generated/mine_my.h5ad")
    assert generated.X.dtype.kind == "i" and list(generated.var_names) == list(cells.var_names)
    assert json.loads(generated.uns["flowsteer"])["format"] == 1
    for kind in set(kinds):
        profile = generated.X[(generated.obs["cell_type"] == kind).to_numpy()].toarray().mean(0)
        assert np.corrcoef(profile, rates[kinds == kind][0])[0, 1] > 0.8
    assert (study.folder / "my.h5ad").read_bytes() == original


def test_the_examples_of_own_methods_run(study):
    shutil.copytree(study.root / "examples", study.folder / "examples")
    experiments = {}
    for name in ("own_guidance", "own_methods"):
        experiments |= yaml.safe_load((study.root / f"examples/{name}.yaml").read_text())["experiments"]
    run_here(
        study, {"experiments": {name: given | {"seeds": [0], "figures": None} for name, given in experiments.items()}}
    )
    assert {row["guidance"] for row in study.rows(experiment="capped", tuned="scale")} >= {
        "Capped",
        "mc",
        "ceg",
        "learned",
        "resample",
    }
    unguided = {"experiment": "spiral", "coupling": "sliced", "guidance": "none"}
    lowered = [study.mean("mean_v", projection=name, **unguided) for name in ("es", "halfway", "none")]
    assert lowered == sorted(lowered)


def test_the_example_of_an_own_model_runs(study):
    pytest.importorskip("torchcfm")
    found = runpy.run_path(str(study.root / "examples/own_model.py"))
    assert found["after"] < found["before"] / 2


def test_coordinates_go_by_their_names(tmp_path):
    (tmp_path / "pairs.csv").write_text("Y,score,remark,X\n1,5,checked,2\n3,6,,4\n")
    assert read_pairs(tmp_path / "pairs.csv")[0].tolist() == [[2, 1], [4, 3]]


def test_pairs_come_from_npz_too_and_faults_are_named(tmp_path):
    np.savez(tmp_path / "pairs.npz", points=np.eye(2), scores=[[1], [2]])
    assert [each.tolist() for each in read_pairs(tmp_path / "pairs.npz")] == [[[1, 0], [0, 1]], [1, 2]]
    np.savez(tmp_path / "pairs.npz", points=np.eye(2), scores=[1, np.nan])
    with pytest.raises(InputError, match="Pair 2"):
        read_pairs(tmp_path / "pairs.npz")
    np.savez(tmp_path / "pairs.npz", x=np.eye(2))
    with pytest.raises(InputError, match="It has: x"):
        read_pairs(tmp_path / "pairs.npz")
