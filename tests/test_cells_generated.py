import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from test_cells_prepare import simulated
from test_cells_reading import mtx

from flowsteer.domains.cells import autoencoding, generated
from flowsteer.domains.cells.checks import inspect
from flowsteer.domains.cells.conditions import class_weights, draw_labels
from flowsteer.domains.cells.generated import write_cells
from flowsteer.domains.cells.prepare import prepare
from flowsteer.domains.cells.prepared import SPLITS, Cells, Description
from flowsteer.domains.cells.reading import open_cells
from flowsteer.domains.shared.case import network_in
from flowsteer.errors import InputError
from flowsteer.networks.autoencoder import CountAutoencoder
from flowsteer.settings import Optimiser

COLUMNS = ["type", "batch"]
NETWORK = {"kind": CountAutoencoder, "hidden": [8], "latent": 3}


def atlas():
    """Batch 2 is sequenced ten times as deeply, and has none of the type é."""
    data = simulated(600)
    data.obs["batch"] = np.where(data.obs["type"] == "é", 1, 1 + np.arange(600) % 2)
    data.X = data.X.multiply(np.where(data.obs["batch"] == 2, 10, 1)[:, None]).tocsr()
    data.obsm["points"] = np.random.default_rng(0).normal(size=(600, 3))
    data.var = data.var.rename_axis("gene").assign(
        length=np.arange(60, dtype=np.int32),
        share=np.r_[np.nan, np.linspace(0, 1, 59)].astype(np.float32),
        mito=np.arange(60) < 3,
        rank=pd.array([None, *range(59)], "Int64"),
        flagged=pd.array([None, *[True] * 59], "boolean"),
        band=pd.Categorical(["q", None, "p"] * 20, ["q", "unused", "p"], ordered=True),
        feature_types=pd.Categorical(["Antibody Capture", *["Gene Expression"] * 59]),
    )
    data.var.iloc[[0, 1], 2:6] = data.var.iloc[[1, 0], 2:6].to_numpy()
    return data


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """What is left once the user's file and the prepared cells are gone."""
    folder = tmp_path_factory.mktemp("cells")
    atlas().write_h5ad(folder / "my.h5ad")
    prepare(folder / "data", path=folder / "my.h5ad", condition=COLUMNS, genes=40)
    autoencoding.fit(folder / "autoencoder", folder / "data", NETWORK, Optimiser(steps=5, batch=32), 0)
    (folder / "my.h5ad").unlink()
    for split in SPLITS:
        shutil.rmtree(folder / "data" / split)
    return {"data": folder / "data", "autoencoder": folder / "autoencoder"}


def written(path, fitted, latents, labels, size, seed=0):
    blocks = zip(latents.split(size), labels.split(size), strict=True)
    write_cells(path, blocks, **fitted, seed=seed, about={"w": 2})
    return anndata.read_h5ad(path)


def test_each_combination_is_a_class(tmp_path):
    data = atlas()
    data.obs.loc["c0", "batch"], data.obs.loc["c1", "batch"] = np.nan, 3
    data.write_h5ad(tmp_path / "my.h5ad")
    prepare(tmp_path / "out", path=tmp_path / "my.h5ad", condition=COLUMNS)
    cells = Cells(tmp_path / "out")
    assert cells.classes == ["B | 1", "B | 2", "T/NK | 1", "T/NK | 2", "é | 1"]
    assert list(cells.summary["classes"].values()) == list(data.obs[2:].groupby(COLUMNS, observed=True).size())
    assert cells.summary["classes"] == inspect(tmp_path / "my.h5ad", label=COLUMNS)["classes"]
    assert (cells.summary["dropped"]["missing_label"], cells.summary["dropped"]["rare_class"]) == (1, 1)
    for split in SPLITS:
        obs, labels = data.obs.loc[cells.names(split)], cells.labels(split)
        assert [cells.conditions["type"][label] for label in labels] == list(obs["type"])
        assert [int(cells.conditions["batch"][label]) for label in labels] == list(obs["batch"])


def test_values_that_hold_the_joint_stay_apart(tmp_path):
    data = simulated()
    data.obs["a"], data.obs["b"] = ["x | y", "x"] * 150, ["z", "y | z"] * 150
    data.write_h5ad(tmp_path / "my.h5ad")
    assert list(inspect(tmp_path / "my.h5ad", label=["a", "b"])["classes"].values()) == [150, 150]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"condition": ["type", "bach"]}, "Unknown condition column 'bach'. Did you mean 'batch'"),
        ({"condition": "batch", "label": "type"}, "not both"),
        ({"condition": COLUMNS, "split_by": "batch"}, "cannot learn them as a condition"),
    ],
)
def test_unclear_conditions_are_refused(tmp_path, settings, message):
    atlas().write_h5ad(tmp_path / "my.h5ad")
    with pytest.raises(InputError, match=message):
        prepare(tmp_path / "out", path=tmp_path / "my.h5ad", **settings)


def test_open_conditions_keep_their_real_shares(fitted):
    cells, obs = Description(fitted["data"]), atlas().obs
    weights = class_weights(cells, {"Batch": 1.0})
    labels = draw_labels(weights, torch.arange(20_000), 0)
    shares = obs[obs["batch"] == 1]["type"].value_counts(normalize=True)
    np.testing.assert_allclose(labels.bincount() / 20_000, [shares["B"], 0, shares["T/NK"], 0, shares["é"]], atol=0.015)
    assert torch.equal(draw_labels(weights, torch.arange(700, 900), 0), labels[700:900])
    assert draw_labels(class_weights(cells, {"type": "t/nk", "batch": "2"}), torch.arange(50), 0).tolist() == [3] * 50


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "B"}, "Available: batch, type"),
        ({"type": "NK"}, "Available: B, T/NK, é"),
        ({"type": "é", "batch": 2}, r"no cells with type=é and batch=2.*B \| 1; B \| 2"),
    ],
)
def test_an_unknown_condition_lists_the_known_ones(fitted, given, message):
    with pytest.raises(InputError, match=message):
        class_weights(Description(fitted["data"]), given)


def test_cells_carry_the_users_var_each_condition_and_their_classs_depth(tmp_path, fitted):
    latents, labels = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0)), torch.arange(2000) % 5
    cells, real = written(tmp_path / "a.h5ad", fitted, latents, labels, 300), atlas()
    assert cells.shape == (2000, 40) and cells.X.dtype == np.int32 and "g0" not in cells.var_names
    pd.testing.assert_frame_equal(cells.var, real.var.loc[cells.var_names])
    assert list(cells.obs["type"]) == ["B", "B", "T/NK", "T/NK", "é"] * 400
    assert list(cells.obs["batch"]) == list("12121") * 400
    np.testing.assert_array_equal(cells.obsm["X_latent"], latents)
    assert json.loads(cells.uns["flowsteer"]) == {"format": 1, "w": 2}
    for batch in (1, 2):
        own = (labels == batch - 1).numpy()
        depth = real[(real.obs["type"] == "B") & (real.obs["batch"] == batch), cells.var_names].X.sum(1).mean()
        mean = network_in(fitted["autoencoder"]).decode(latents[own], torch.full((400,), depth)).mean(0)
        np.testing.assert_allclose(cells.X[own].toarray().mean(0), mean, rtol=0.2, atol=0.15)


def test_the_seed_changes_the_counts_and_the_blocks_do_not(tmp_path, fitted):
    latents, labels = torch.zeros(1100, 3), torch.arange(1100) % 5
    first, again, other = (
        written(tmp_path / "a.h5ad", fitted, latents, labels, size, seed).X.toarray()
        for size, seed in ((1100, 0), (37, 0), (1100, 1))
    )
    assert (first == again).all() and (first != other).any()


def test_blocks_are_written_as_they_come_and_a_failure_leaves_no_file(tmp_path, fitted, monkeypatch):
    decoded, plain = [], generated.counts_of
    monkeypatch.setattr(
        generated, "counts_of", lambda *given, **how: decoded.append(len(given[0])) or plain(*given, **how)
    )

    def blocks():
        for number in range(3):
            assert sum(decoded) == 512 * number
            yield torch.zeros(512, 3), torch.zeros(512, dtype=torch.long)
        raise KeyboardInterrupt

    with pytest.raises(InputError, match=r"not as a\.csv"):
        write_cells(tmp_path / "a.csv", blocks(), **fitted, seed=0, about={})
    with pytest.raises(KeyboardInterrupt):
        write_cells(tmp_path / "a.h5ad", blocks(), **fitted, seed=0, about={})
    assert not list(tmp_path.iterdir())


def test_an_embedding_is_written_as_it_is(tmp_path):
    atlas().write_h5ad(tmp_path / "my.h5ad")
    prepare(tmp_path / "data", path=tmp_path / "my.h5ad", condition="type", embedding="points")
    points, parts = torch.arange(1800.0).view(600, 3), {"data": tmp_path / "data", "autoencoder": None}
    cells = written(tmp_path / "a.h5ad", parts, points, torch.arange(600) % 3, 100)
    np.testing.assert_array_equal(cells.X, points)
    assert list(cells.obs["type"]) == ["B", "T/NK", "é"] * 200


def test_cell_rangers_lists_become_var(tmp_path):
    assert list(open_cells(mtx(tmp_path)).var_table()["gene_ids"]) == [f"E{number}" for number in range(8)]


def test_a_folder_with_one_label_and_no_var_still_gives_cells(tmp_path, fitted):
    data = shutil.copytree(fitted["data"], tmp_path / "data", ignore=shutil.ignore_patterns("var.h5"))
    summary = json.loads((data / "summary.json").read_text(encoding="utf-8"))
    del summary["conditions"]
    (data / "summary.json").write_text(json.dumps(summary | {"label": "kind/sort"}))
    cells = written(tmp_path / "a.h5ad", fitted | {"data": data}, torch.zeros(2, 3), torch.arange(2), 2)
    assert (list(cells.obs["kind_sort"]), list(cells.var_names)) == (["B | 1", "B | 2"], Description(data).genes)
