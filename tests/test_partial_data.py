"""With only some public data in place, a run does what it can, names the rest, and ends with status 2."""

import re

import anndata
import numpy as np
from running import planned, small_toy
from scipy import sparse

GENES = {"pbmc3k": 8573, "dentategyrus": 17002}
BRIEF = {"train": {"steps": 2, "batch": 8}}
CELLS = {
    "like": "cells",
    "datasets": list(GENES),
    "couplings": ["independent"],
    "guidance": ["none"],
    "projections": ["none"],
    "helpers": {"autoencoder": BRIEF},
    "sample": {"steps": 2, "block": "model"},
    "metrics": ["w2"],
    **BRIEF,
    **dict.fromkeys(["grids", "tables", "figures", "claims", "sweep"]),
}


def place(study, atlas):
    """Generated counts, under the names and keys of CFGen's files."""
    (study.folder / "data/cfgen").mkdir(parents=True, exist_ok=True)
    for seed, split in enumerate(("train", "test")):
        counts = sparse.csr_matrix(np.random.default_rng(seed).poisson(0.05, (60, GENES[atlas])))
        cells = anndata.AnnData(counts, layers={"X_counts": counts})
        cells.obs["cell_type"] = cells.obs["clusters"] = ["a", "b"] * 30
        cells.write_h5ad(study.folder / f"data/cfgen/{atlas}_{split}.h5ad")


def test_a_run_does_what_its_data_allows_and_later_only_the_rest(study):
    config = small_toy()
    config["experiments"] |= {"atlases": CELLS, "faces": {"like": "inverse", "dataset": "celeba_hq"}}
    config["datasets"] = {name: {"genes": 50} for name in GENES}
    place(study, "pbmc3k")
    for _ in range(2):
        printed = study.run(config, status=2)
        told = printed.rpartition("flowsteer: ")[2]
        assert "leaves out atlases (dentategyrus), faces (celeba_hq)" in told
        assert "dentategyrus_test.h5ad: Run `flowsteer fetch`" in told and "pbmc3k" not in told
        assert "The report: " in printed and "up to date" not in printed
    rows = {(row["experiment"], row["dataset"], row["status"]) for row in study.rows(guidance="none")}
    assert rows == {("mine", "small", "ok"), ("atlases", "pbmc3k", "ok")}
    assert re.search(r"dentategyrus.*1/1 missing", (study.results / "tables/atlases.md").read_text())

    del config["experiments"]["faces"]
    left = [job.path.name for job in planned(study, config)[1] if job.rule in ("data", "train", "sample", "evaluate")]
    assert left and all(name.startswith("dentategyrus") for name in left)
