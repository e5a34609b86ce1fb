"""Open a folder of prepared cells. The counts stay on disk, memory-mapped."""

from pathlib import Path

import numpy as np
from scipy import sparse

from flowsteer.errors import InputError, unknown
from flowsteer.storage.files import read_json

FORMAT = 1
SPLITS = ("train", "validation", "test")
VAR = "var.h5"


class Split:
    """One split's folder: CSR counts with their totals, or an embedding's points."""

    def __init__(self, folder: Path, *, width: int, has_counts: bool) -> None:
        self.width, self.has_counts = width, has_counts
        self.labels = np.load(folder / "labels.npy")
        if has_counts:
            self.totals = np.load(folder / "totals.npy")
            self.csr = (_mapped(folder / "data.npy"), _mapped(folder / "indices.npy"), np.load(folder / "indptr.npy"))
        else:
            self.points = _mapped(folder / "points.npy")

    def dense(self, rows: np.ndarray | slice) -> np.ndarray:
        rows = rows if isinstance(rows, slice) else np.asarray(rows)
        if not self.has_counts:
            return np.array(self.points[rows])
        data, indices, indptr = self.csr
        starts, stops = indptr[:-1][rows].tolist(), indptr[1:][rows].tolist()
        batch = np.zeros((len(starts), self.width), np.float32)
        for cell, start, stop in zip(batch, starts, stops, strict=True):
            cell.put(indices[start:stop], data[start:stop])
        return batch


class Description:
    """All that `prepare` wrote but the cells. Labels index `classes`. With an embedding, `genes` names its columns.

    `conditions` holds, for each condition column, every class's value in it.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        path = self.folder / "summary.json"
        self.summary = read_json(path) if path.is_file() else {}
        if self.summary.get("format") != FORMAT:
            raise InputError(f"{folder} does not hold finished cells of format {FORMAT}. Prepare them again.")
        names = read_json(self.folder / "genes.json")
        self.genes: list[str] = names["names"]
        self.symbols: list[str] = names["symbols"]  # for figures: gene symbols where the file has them, else the names
        self.classes: list[str] = list(self.summary["classes"])
        self.conditions: dict[str, list[str]] = self.summary.get("conditions") or {self.summary["label"]: self.classes}
        self.has_counts: bool = self.summary["has_counts"]
        self.markers: dict[str, list[str]] = self.summary["markers"]


class Cells(Description):
    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder)
        self._splits = {
            name: Split(self.folder / name, width=len(self.genes), has_counts=self.has_counts) for name in SPLITS
        }

    def labels(self, split: str) -> np.ndarray:
        return self._split(split).labels

    def totals(self, split: str) -> np.ndarray:
        """Each cell's total count over the prepared genes, as float32. None is zero."""
        if not self.has_counts:
            raise ValueError("These cells are an embedding, which has no counts to total.")
        return self._split(split).totals

    def dense(self, split: str, rows: np.ndarray | slice) -> np.ndarray:
        """The counts (or embedding) of some cells, as a new float32 array."""
        return self._split(split).dense(rows)

    def matrix(self, split: str) -> sparse.csr_matrix:
        """All the counts of a split, in memory, as float32."""
        return sparse.csr_matrix(self._split(split).csr, (len(self.labels(split)), len(self.genes)), np.float32)

    def names(self, split: str) -> list[str]:
        """The cells' names in the user's file."""
        self._split(split)
        return read_json(self.folder / split / "names.json")

    def _split(self, name: str) -> Split:
        if name not in self._splits:
            raise unknown("split", name, SPLITS)
        return self._splits[name]


def as_sparse(counts: np.ndarray) -> sparse.csr_matrix:
    """SciPy's own conversion goes through pairs of indices, and takes several times as long."""
    entries, (height, width) = np.flatnonzero(counts != 0), counts.shape
    starts = np.searchsorted(entries, np.arange(height + 1) * width)
    return sparse.csr_matrix((counts.ravel()[entries], entries % width, starts), counts.shape, dtype=np.int32)


def storable(columns: list[str]) -> list[str]:
    """Distinct names that a table in an .h5ad can have. HDF5 takes a slash for a path, and AnnData keeps `_index`."""
    names: list[str] = []
    for column in columns:
        name = column.replace("/", "_")
        while name in ("", ".", "_index", *names) or (name != column and name in columns):
            name += "_"
        names.append(name)
    return names


def _mapped(path: Path) -> np.ndarray:
    # As a plain array: slicing np.memmap costs several times more.
    return np.asarray(np.load(path, mmap_mode="r"))
