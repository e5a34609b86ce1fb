"""Streams generated cells to an .h5ad: integer counts, the user's `var`, and each condition column in `obs`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import torch
from anndata.io import sparse_dataset, write_elem
from scipy import sparse
from torch import Tensor

from flowsteer.domains.cells.latents import counts_of
from flowsteer.domains.cells.prepared import FORMAT, VAR, Description, as_sparse, storable
from flowsteer.domains.shared.case import network_in
from flowsteer.errors import InputError
from flowsteer.randomness import seed_of
from flowsteer.storage.files import atomic

SUFFIX = ".h5ad"
CELLS_AT_ONCE = 512
PACKING = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
CHUNK_VALUES = 2**16

Block = tuple[Tensor, Tensor]  # latents in their own units, as `restore` gives them, and labels


def write_cells(
    path: Path,
    blocks: Iterable[Block],
    *,
    data: Path,
    autoencoder: Path | None,
    seed: int,
    about: Mapping[str, object],
    learned: bool = False,
) -> None:
    """Decode and write the blocks as they come. None is drawn before the path has been checked.

    `data` is the prepared folder, whose cells are not opened. An embedding has no `autoencoder`, and is written as it
    is. A cell's total is log-normal within its class. The file is the same however the cells are cut into blocks.
    """
    if path.suffix.lower() != SUFFIX:
        raise InputError(f"Cells are written as {SUFFIX}, so not as {path.name}.")
    cells, chance = Description(data), np.random.default_rng(seed_of("counts", seed))
    if cells.has_counts != (autoencoder is not None):
        raise ValueError("Counts need their autoencoder, and an embedding has none.")
    all_labels = []
    with atomic(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name in ("obsm", "layers", "obsp", "varm", "varp"):
            write_elem(file, name, {})
        for latents, labels in _evenly(blocks):
            all_labels.append(labels.numpy())
            _append_points(file["obsm"], "X_latent", latents.numpy())
            if autoencoder is None:
                _append_points(file, "X", latents.numpy())
                continue
            network = network_in(autoencoder)
            totals = chance.lognormal(*np.array(network.about["log_totals"])[labels.numpy()].T)
            _append_counts(file, as_sparse(counts_of(latents, totals, network, chance, learned=learned)))
        if not all_labels:
            raise ValueError("There are no cells to write.")
        write_elem(file, "obs", _obs(cells, np.concatenate(all_labels)))
        _write_var(file, cells)
        write_elem(file, "uns", {"flowsteer": json.dumps({"format": FORMAT, **about})})


def _evenly(blocks: Iterable[Block]) -> Iterator[Block]:
    latents, labels = torch.empty(0), torch.empty(0, dtype=torch.long)
    for more_latents, more_labels in blocks:
        if len(more_latents) != len(more_labels):
            raise ValueError(f"A block has {len(more_latents)} cells and {len(more_labels)} labels.")
        latents = torch.cat([latents, more_latents.detach().float().cpu()])
        labels = torch.cat([labels, more_labels.cpu()])
        while len(labels) >= CELLS_AT_ONCE:
            yield latents[:CELLS_AT_ONCE], labels[:CELLS_AT_ONCE]
            latents, labels = latents[CELLS_AT_ONCE:], labels[CELLS_AT_ONCE:]
    if len(labels):
        yield latents, labels


def _append_points(group: h5py.Group, key: str, points: np.ndarray) -> None:
    if key not in group:
        width = points.shape[1]
        growing = {"maxshape": (None, width), "chunks": (CELLS_AT_ONCE, width)}
        write_elem(group, key, points, dataset_kwargs=PACKING | growing)
    else:
        group[key].resize(len(group[key]) + len(points), axis=0)
        group[key][-len(points) :] = points


def _append_counts(file: h5py.File, counts: sparse.csr_matrix) -> None:
    if "X" not in file:
        # A million cells may hold more than 2^31 counts.
        growing = {"chunks": (CHUNK_VALUES,), "indptr_dtype": "int64"}
        write_elem(file, "X", counts, dataset_kwargs=PACKING | growing)
    else:
        sparse_dataset(file["X"]).append(counts)


def _obs(cells: Description, labels: np.ndarray) -> pd.DataFrame:
    # Plain object strings, which every anndata release writes and reads.
    columns = {}
    for name, values in zip(storable(list(cells.conditions)), cells.conditions.values(), strict=True):
        codes, categories = pd.factorize(np.array(values, dtype=object))
        columns[name] = pd.Categorical.from_codes(codes[labels], pd.Index(categories, dtype=object))
    return pd.DataFrame(columns, index=pd.Index([f"generated-{row}" for row in range(len(labels))], dtype=object))


def _write_var(file: h5py.File, cells: Description) -> None:
    if "conditions" not in cells.summary:  # such a folder holds the genes' names alone
        write_elem(file, "var", pd.DataFrame(index=pd.Index(cells.genes, dtype=object)))
        return
    with h5py.File(cells.folder / VAR) as stored:
        file.copy(stored["var"], "var")
