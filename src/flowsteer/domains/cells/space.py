"""The space in which generated cells are scored: CFGen's principal components of one held-out split."""

from pathlib import Path

import numpy as np

from flowsteer.errors import unknown

HELD_OUT = ("validation", "test")
TARGET_TOTAL = 1e4


def column_moments(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. A constant column's is exactly 0."""
    centre, scale = points.mean(axis=0, dtype=np.float64), points.std(axis=0, dtype=np.float64, ddof=1)
    return centre.astype(np.float32), np.where(np.ptp(points, axis=0) > 0, scale, 0).astype(np.float32)


def standardised(points: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return ((points - centre) / np.where(scale > 0, scale, 1)).astype(np.float32, copy=False)


class Space:
    """The space of a prepared folder's validation or test cells.

    The components are fitted to the held-out cells, which therefore spread wider in it than any other real cells.
    An embedding keeps its columns, each standardised on the training cells, so that their units do not matter.
    """

    def __init__(self, folder: str | Path, split: str) -> None:
        if split not in HELD_OUT:
            raise unknown("held-out split", split, HELD_OUT)
        self.split = split
        with np.load(Path(folder) / split / "space.npz") as stored:
            self._arrays = dict(stored)
        if "components" not in self._arrays:
            self._moments = column_moments(self._arrays["train_points"])
            for key in ("train_points", f"{split}_points"):
                self._arrays[key] = standardised(self._arrays[key], *self._moments)

    def project(self, counts: np.ndarray) -> np.ndarray:
        """Counts over all prepared genes, (n, genes), as float32 coordinates (n, 30). Small data have fewer."""
        counts = np.asarray(counts)
        width = int(self._arrays["width"])
        if counts.ndim != 2 or counts.shape[1] != width:
            raise ValueError(f"Expected an array of shape (cells, {width}), not {counts.shape}.")
        if "components" not in self._arrays:
            return standardised(counts, *self._moments)
        scale = TARGET_TOTAL / np.maximum(counts.sum(axis=1, keepdims=True, dtype=np.float64), 1)
        logged = np.log1p(counts[:, self._arrays["genes"]] * scale)
        return ((logged - self._arrays["mean"]) @ self._arrays["components"]).astype(np.float32)

    @property
    def genes(self) -> np.ndarray:
        """The positions of its variable genes."""
        return self._arrays["genes"]

    def real(self, split: str) -> np.ndarray:
        """The coordinates of this space's own cells, or of the training cells (a stratified 50,000 at most)."""
        return self._stored(split, "points")

    def labels(self, split: str) -> np.ndarray:
        """The class of each row of `real(split)`."""
        return self._stored(split, "labels")

    def rows(self, split: str) -> np.ndarray:
        """The position of each row of `real(split)` in its split."""
        return self._stored(split, "rows")

    def _stored(self, split: str, name: str) -> np.ndarray:
        if split not in ("train", self.split):
            raise unknown(f"split in the {self.split} space", split, ("train", self.split))
        return self._arrays[f"{split}_{name}"]
