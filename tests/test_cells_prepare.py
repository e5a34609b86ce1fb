from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from flowsteer.domains.cells import latents, reading_source, space_fitting
from flowsteer.domains.cells.checks import inspect
from flowsteer.domains.cells.comparison import comparison
from flowsteer.domains.cells.prepare import prepare
from flowsteer.domains.cells.prepared import SPLITS, Cells
from flowsteer.domains.cells.space import Space
from flowsteer.errors import InputError


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading_source, "BLOCK_VALUES", 3000)


def simulated(cells=300, genes=60):
    rng = np.random.default_rng(0)
    types = rng.choice(3, cells, p=[0.6, 0.3, 0.1])
    means = rng.lognormal(0, 1, genes) * rng.lognormal(0, 0.5, (3, genes))
    counts = rng.poisson(means[types] * rng.gamma(3, 1 / 3, (cells, genes)))
    obs = pd.DataFrame(
        {"type": np.array(["B", "T/NK", "é"])[types], "donor": rng.integers(8, size=cells)},
        index=[f"c{i}" for i in range(cells)],
    )
    var = pd.DataFrame({"symbol": [f"S{i}" for i in range(genes)]}, index=[f"g{i}" for i in range(genes)])
    return anndata.AnnData(sparse.csr_matrix(counts), obs=obs, var=var)


def prepared(tmp_path, data, name="out", **settings):
    data.write_h5ad(tmp_path / f"{name}.h5ad")
    prepare(tmp_path / name, path=tmp_path / f"{name}.h5ad", label="type", **settings)
    return Cells(tmp_path / name)


def assert_same_cells(cells, data):
    for split in SPLITS:
        original = data[cells.names(split), cells.genes]
        counts = original.X.toarray()
        rows = np.random.default_rng(0).integers(len(counts), size=20)
        np.testing.assert_array_equal(cells.dense(split, rows), counts[rows].astype(np.float32), strict=True)
        np.testing.assert_array_equal(cells.totals(split), counts.sum(axis=1))
        assert [cells.classes[code] for code in cells.labels(split)] == list(original.obs.type)
        assert cells.symbols == list(original.var.symbol)


@pytest.mark.parametrize("factor", [1, 10_000])
def test_each_cell_keeps_its_counts_and_label_in_one_stratified_split(tmp_path, factor):
    data = simulated()
    data.X = data.X * factor
    data.obs.loc[["c0", "c7"], "type"] = ["A rare one", None]
    cells = prepared(tmp_path, data)
    assert_same_cells(cells, data)
    names = [name for split in SPLITS for name in cells.names(split)]
    assert sorted(names) == sorted(set(data.obs_names) - {"c0", "c7"})
    assert cells.summary["classes"] == inspect(tmp_path / "out.h5ad", label="type")["classes"]
    sizes = np.array(list(cells.summary["classes"].values()))
    np.testing.assert_allclose(np.bincount(cells.labels("test")), 0.2 * sizes, atol=0.5)
    np.testing.assert_allclose(np.bincount(cells.labels("validation")), 0.08 * sizes, atol=0.6)


def test_the_seed_alone_decides_the_split(tmp_path):
    first, again, other = (prepared(tmp_path, simulated(), split_seed=seed).names("test") for seed in (0, 0, 1))
    assert first == again != other


def test_donors_are_held_out_whole(tmp_path):
    data = simulated()
    cells = prepared(tmp_path, data, split_by="donor")
    donors = {split: set(data.obs.donor[cells.names(split)]) for split in SPLITS}
    assert sorted(donor for split in SPLITS for donor in donors[split]) == list(range(8))

    data.obs["type"] = data.obs.type.astype(str)
    only_test, only_train = (data.obs.donor.isin(donors[split]) & (data.obs.type == "B") for split in ("test", "train"))
    data.obs.loc[only_test, "type"], data.obs.loc[only_train, "type"] = "A held out", "never held out"
    cells = prepared(tmp_path, data, split_by="donor")
    assert cells.summary["dropped_classes"]["A held out"] == only_test.sum()
    assert cells.summary["splits"]["test"]["too_few"] == ["never held out"]
    assert_same_cells(cells, data)

    data.obs["donor"] %= 2
    with pytest.raises(InputError, match="at least 3 groups"):
        prepared(tmp_path, data, split_by="donor")


def test_given_test_cells_never_shape_the_model(tmp_path):
    data = simulated()
    train, test = data[:240].copy(), data[240:].copy()
    test.write_h5ad(tmp_path / "test.h5ad")
    cells = prepared(tmp_path, train, test_path=tmp_path / "test.h5ad", genes=20)
    assert cells.names("test") == list(test.obs_names)
    assert len(cells.genes) == 20
    assert_same_cells(cells, data)

    for part, names in ((test, test.obs_names), (train, cells.names("validation"))):
        counts, rows = part.X.toarray(), part.obs_names.isin(names)
        counts[rows] = 50 * counts[rows, ::-1]
        part.X = sparse.csr_matrix(counts)
    test.write_h5ad(tmp_path / "test.h5ad")
    other = prepared(tmp_path, train, "other", test_path=tmp_path / "test.h5ad", genes=20)
    assert (other.genes, other.markers) == (cells.genes, cells.markers)

    test[:, ::-1].copy().write_h5ad(tmp_path / "test.h5ad")
    with pytest.raises(InputError, match="same genes"):
        prepared(tmp_path, train, test_path=tmp_path / "test.h5ad")


def test_cells_without_counts_in_the_chosen_genes_are_dropped(tmp_path):
    data = simulated()
    data.X = sparse.csr_matrix(data.X.toarray() // 3)
    cells = prepared(tmp_path, data, genes=2)
    empty = int((data[:, cells.genes].X.sum(axis=1) == 0).sum())
    assert cells.summary["dropped"]["empty_in_chosen_genes"] == empty > 0
    assert_same_cells(cells, data)


@pytest.mark.filterwarnings("ignore")
def test_space_and_markers_match_scanpy(tmp_path, monkeypatch):
    import scanpy

    monkeypatch.setattr(space_fitting, "GENES", 100)
    data = simulated(600, 400)
    data.X = data.X.astype(np.float64)
    cells = prepared(tmp_path, data)
    train, test = (data[cells.names(split)].copy() for split in ("train", "test"))
    scanpy.pp.highly_variable_genes(test, flavor="seurat_v3", n_top_genes=100)
    for part in (train, test):
        part.X = part.X.toarray()
        scanpy.pp.normalize_total(part, target_sum=1e4)
        scanpy.pp.log1p(part)
    scanpy.pp.pca(test, n_comps=30, mask_var="highly_variable", svd_solver="full")

    space = Space(cells.folder, "test")
    signs = np.sign((space.real("test") * test.obsm["X_pca"]).sum(axis=0))
    np.testing.assert_allclose(space.real("test") * signs, test.obsm["X_pca"], atol=1e-3)
    expected = (train.X - test.X.mean(axis=0)) @ test.varm["PCs"]
    np.testing.assert_allclose(space.real("train") * signs, expected, atol=1e-3)
    np.testing.assert_allclose(space.project(cells.dense("train", slice(None))) * signs, expected, atol=1e-3)

    scanpy.tl.rank_genes_groups(train, "type", method="t-test", pts=True)
    for name in cells.classes:
        genes = scanpy.get.rank_genes_groups_df(train, name)
        genes["specific"] = (genes.pct_nz_group > 2 * genes.pct_nz_reference) & (genes.scores > 4)
        assert cells.markers[name] == list(genes.sort_values(["specific", "scores"], ascending=False).names[:3])


def test_few_cells_give_a_smaller_space(tmp_path, monkeypatch):
    monkeypatch.setattr(space_fitting, "GENES", 100)
    data = simulated(40, 400)
    data.X = sparse.csr_matrix(data.X.toarray() // 3)
    cells = prepared(tmp_path, data, min_cells=8)
    space = Space(cells.folder, "validation")
    assert cells.summary["spaces"]["validation"] == {"dimensions": 3, "genes": 100, "gene_rule": "quadratic"}
    assert np.isfinite(space.project(np.zeros((2, 400), int))).all()
    with pytest.raises(ValueError, match="400"):
        space.project(np.zeros((2, 100)))


def test_training_points_are_capped_by_class(tmp_path, monkeypatch):
    monkeypatch.setattr(space_fitting, "MAX_TRAINING_POINTS", 60)
    cells = prepared(tmp_path, simulated())
    space = Space(cells.folder, "test")
    rows, labels = space.rows("train"), cells.labels("train")
    assert 50 <= len(rows) <= 60
    np.testing.assert_array_equal(space.labels("train"), labels[rows])
    np.testing.assert_allclose(np.bincount(labels[rows]) / len(rows), np.bincount(labels) / len(labels), atol=0.02)
    np.testing.assert_allclose(space.real("train"), space.project(cells.dense("train", rows)), atol=1e-4)


UNITS = np.array([1e-6, 1, 1, 1e3, 1e8])


def with_embedding(units):
    data = simulated()
    data.obsm["points"] = np.c_[np.random.default_rng(0).normal(3, size=(300, 5)) * units, np.full(300, 0.1)]
    return data


def test_an_embeddings_units_change_neither_training_nor_scores(tmp_path):
    found = []
    for name, units in (("plain", 1), ("mixed", UNITS)):
        data = with_embedding(units)
        cells = prepared(tmp_path, data, name, embedding="points")
        assert (cells.has_counts, len(cells.genes), cells.summary["cells"]) == (False, 6, 300)
        original = data[cells.names("train")].obsm["points"]
        training = latents.training_set(cells.folder)
        points = training.take(torch.arange(training.size), torch.Generator())["data"]
        np.testing.assert_allclose(points.std(0), [1, 1, 1, 1, 1, 0], atol=1e-5)
        flow = SimpleNamespace(about={"normaliser": training.normaliser})
        np.testing.assert_allclose(latents.restore(points, flow), original, rtol=1e-4)
        np.testing.assert_allclose(Space(cells.folder, "test").real("train"), points, atol=1e-5)

        against = comparison(cells.folder, "test", 1000)
        wide = cells.dense("test", against.rows)
        wide[:, 0] *= 16
        found.append(against.scores(against.project(wide)).metrics)
    assert found[0] == pytest.approx(found[1], rel=1e-3)
    assert found[1]["spread"] > 5  # about the root of (16² + 4) / 5


def test_a_flow_with_one_scale_restores():
    flow = SimpleNamespace(about={"normaliser": {"centre": [1.0, -2.0], "scale": 0.3}})
    samples = torch.randn(50, 2, generator=torch.Generator().manual_seed(0))
    assert torch.equal(latents.restore(samples, flow), samples * 0.3 + torch.tensor([1.0, -2.0]))


def test_corrected_counts_are_rounded_without_undoing_the_correction(tmp_path):
    data = simulated()
    counts = data.X.toarray()
    corrected = counts * np.random.default_rng(0).uniform(0.85, 1, counts.shape)
    data.X = sparse.csr_matrix(corrected)
    cells = prepared(tmp_path, data)
    assert cells.summary["notes"]["rounded_values"] == data.X.nnz
    found, given = cells.dense("train", slice(None)), data[cells.names("train")].X.toarray()
    assert np.abs(found - given).max() < 1 and (found == np.rint(found)).all()
    assert found.sum() == pytest.approx(given.sum(), rel=0.01) != np.rint(given).sum()
    np.testing.assert_array_equal(cells.totals("train"), found.sum(axis=1))
    data.X = corrected
    np.testing.assert_array_equal(prepared(tmp_path, data, "dense").dense("train", slice(None)), found)


def test_one_label_table_serves_two_files_unless_they_share_a_barcode(tmp_path):
    data = simulated()
    data.obs.rename(columns={"type": "kind"}).to_csv(tmp_path / "labels.csv")
    settings = {"path": tmp_path / "a.h5ad", "test_path": tmp_path / "b.h5ad", "labels": tmp_path / "labels.csv"}
    data[:240].copy().write_h5ad(tmp_path / "a.h5ad")
    data[240:].copy().write_h5ad(tmp_path / "b.h5ad")
    prepare(tmp_path / "out", label="kind", **settings)
    assert_same_cells(Cells(tmp_path / "out"), data)
    assert Cells(tmp_path / "out").summary["notes"]["unmatched_label_rows"] == 0
    data[239:].copy().write_h5ad(tmp_path / "b.h5ad")
    with pytest.raises(InputError, match=r"more than once.*c239"):
        prepare(tmp_path / "out", label="kind", **settings)


def test_builtin_and_unfinished_folders(tmp_path):
    with pytest.raises(InputError, match="finished"):
        Cells(tmp_path)
    prepare(tmp_path, builtin="pbmc68k_reduced", min_cells=8)
    cells = Cells(tmp_path)
    assert (cells.summary["cells"], len(cells.genes), len(cells.classes)) == (700, 765, 10)
    assert all(np.bincount(cells.labels(split), minlength=10).min() >= 2 for split in SPLITS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "exactly one"),
        ({"builtin": "pbmc"}, "pbmc68k_reduced"),
        ({"builtin": "pbmc68k_reduced", "test_share": 1}, "test_share"),
        ({"builtin": "pbmc68k_reduced", "layer": "counts"}, "go with `path`"),
        ({"builtin": "pbmc68k_reduced", "split_by": "donor"}, "Available: .*phase"),
    ],
)
def test_bad_settings_write_nothing(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        prepare(tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
