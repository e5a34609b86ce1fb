"""The checks of generated counts, the baselines that give counts, and the dispersion that counts are drawn with."""

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from running import planned, run_here
from scipy import sparse

from flowsteer.domains.cells import recipe
from flowsteer.domains.cells.prepare import prepare
from flowsteer.domains.cells.prepared import Cells, as_sparse
from flowsteer.domains.cells.realism import Realism
from flowsteer.errors import InputError
from flowsteer.networks.autoencoder import CountAutoencoder, draw_counts

NAMES = [each.name for each in recipe.CHECKS]
LABELS, GENES = np.arange(300) % 2, 40


def counts(seed, labels=LABELS, *, shape=1e6, state=0.5):
    """Gene 0 marks type 0, and gene 1 type 1. A hidden state moves the next ten genes together."""
    chance = np.random.default_rng(seed)
    means = np.tile(np.r_[0.5, 0.5, np.full(10, 8), np.geomspace(0.3, 30, GENES - 12)], (len(labels), 1))
    means[np.arange(len(labels)), labels] = 10
    means[:, 2:12] *= chance.lognormal(-(state**2) / 2, state, (len(labels), 1))
    return chance.poisson(means * chance.gamma(shape, 1 / shape, means.shape))


def checked(cells, names=NAMES, labels=LABELS):
    markers = [[label] for label in np.unique(labels)]
    return Realism(as_sparse(counts(0)), labels, np.arange(GENES), markers).scores(as_sparse(cells), names).metrics


def test_cells_from_the_same_law_pass_every_check():
    found = checked(counts(1))
    assert found.pop("correlations") > 0.75
    assert found == pytest.approx({"forest_auc": 0.5, "dispersion": 1, "detected": 1, "marker_contrast": 1}, abs=0.07)


def test_each_fault_shows_in_its_check():
    noisy = checked(counts(1, shape=2))
    assert noisy["forest_auc"] > 0.9 and noisy["dispersion"] > 1.3 and noisy["detected"] < 0.97
    assert checked(counts(1, state=0), ["correlations"]) == pytest.approx({"correlations": 0}, abs=0.15)
    assert checked(counts(1, 1 - LABELS), ["marker_contrast"]) == pytest.approx({"marker_contrast": -1}, abs=0.1)


def test_the_checks_within_types_agree_with_pandas():
    cells, centred = counts(1, shape=5), []
    for each in (cells, counts(0)):
        logged = pd.DataFrame(np.log1p(each * 1e4 / each.sum(1, keepdims=True)))
        centred.append(logged - logged.groupby(LABELS).transform("mean"))
    pairs = [each.corr().to_numpy()[np.triu_indices(GENES, 1)] for each in centred]
    wanted = {"dispersion": (centred[0].std() / centred[1].std()).median(), "correlations": np.corrcoef(pairs)[0, 1]}
    assert checked(cells, list(wanted)) == pytest.approx(wanted, rel=1e-4)


def test_a_single_type_has_no_marker_contrast():
    assert list(checked(counts(1), ["detected", "marker_contrast"], np.zeros(300, int))) == ["detected"]


def test_markers_are_specific_before_they_are_abundant(tmp_path):
    means = np.array([[4, 1600, 5000, 5000], [0.5, 1000, 5000, 5000]])
    data = anndata.AnnData(sparse.csr_matrix(np.random.default_rng(0).poisson(means[LABELS])))
    data.obs["type"] = np.array(["a", "b"])[LABELS]
    data.write_h5ad(tmp_path / "my.h5ad")
    prepare(tmp_path / "out", path=tmp_path / "my.h5ad", label="type")
    assert Cells(tmp_path / "out").markers["a"][:2] == ["0", "1"]


def test_refitting_finds_each_genes_dispersion():
    r, shares = np.tile([0.5, 5, 50, 1e9], 100), np.full(400, 1 / 400)
    cells = draw_counts(np.tile(shares * 8000, (4000, 1)), r, np.random.default_rng(0))
    network = CountAutoencoder(genes=400, hidden=[4], latent=2).eval()
    network.start_from(torch.from_numpy(shares))
    network.decoder[-1].weight.data.zero_()
    network.refit_dispersion(torch.from_numpy(cells).float().split(1000))
    found = (-network.log_inverse_dispersion.detach()).exp().view(100, 4).mean(0)
    np.testing.assert_allclose(found, 1 / r[:4], rtol=0.03, atol=0.003)


def config(study, **settings):
    data = anndata.AnnData(
        sparse.csr_matrix(counts(0, labels := np.arange(1000) % 2)), obsm={"X": labels[:, None] * 1.0}
    )
    data.obs["type"] = np.array(["a", "b"])[labels]
    data.write_h5ad(study.folder / "my.h5ad")
    mine = {"like": "cells", "dataset": {"path": "my.h5ad", "label": "type"}, "couplings": ["independent"]}
    mine |= {"grids": dict.fromkeys(["best_w", "classifier"]), **dict.fromkeys(["tables", "figures", "claims"])}
    return {"experiments": {"mine": mine | settings}}


def test_a_study_checks_its_counts_and_only_the_refitted_dispersion_passes(study):
    run_here(study, config(study, sweep={"w": [2], "dispersion_fit": ["moments", "learned"]}))
    refitted, learned = ({"guidance": "none", "dispersion_fit": each} for each in ("moments", "learned"))
    assert study.mean("forest_auc", **refitted) < 0.8 < 0.9 < study.mean("forest_auc", **learned)
    assert study.mean("dispersion", **refitted) == pytest.approx(1, abs=0.1)
    assert study.mean("correlations", guidance="poisson") < 0.2 < 0.7 < study.mean("correlations", guidance="reference")
    assert study.rows(guidance="cfg", metric="mmd") and not study.rows(guidance="cfg", metric="forest_auc")
    assert "forest AUC" in (study.results / "tables/mine_counts_full.md").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"helpers": {"scvi": {}}}, "pip install scvi-tools"),
        ({"helpers": {"scvi": {"train": {"steps": 5}}}}, "epochs"),
        ({"helpers": {"scvi": {}}, "dataset": {"path": "my.h5ad", "label": "type", "embedding": "X"}}, "models counts"),
    ],
)
def test_scvi_is_refused_before_any_work_where_it_cannot_run(study, monkeypatch, settings, message):
    monkeypatch.setattr(recipe, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=message):
        planned(study, config(study, **settings))


@pytest.mark.filterwarnings("ignore")
def test_scvi_is_a_baseline_that_knows_the_type(study):
    pytest.importorskip("scvi")
    run_here(study, config(study, guidance=["none"], sweep=None, helpers={"scvi": {"settings": {"epochs": 40}}}))
    assert len({row["value"] for row in study.rows(guidance="scvi", metric="mmd")}) == 3
    assert study.mean("marker_contrast", guidance="scvi") > 0.1
