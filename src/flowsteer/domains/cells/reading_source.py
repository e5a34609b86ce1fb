"""What every reader returns: names, annotations read on demand, and a matrix read in blocks of cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from scipy import sparse

BLOCK_VALUES = 4_000_000


@dataclass
class Matrix:
    """Cells by genes. Each call of `blocks` is one pass over the cells, in order, as float64 CSR."""

    shape: tuple[int, int]
    blocks: Callable[[], Iterator[sparse.csr_array]]
    read_whole: bool = False  # the format cannot be read cell by cell, so its sparse form is held in memory


@dataclass
class Column:
    """An annotation of each cell. Code -1 is a missing value."""

    codes: np.ndarray
    values: np.ndarray


@dataclass
class Source:
    path: Path
    element: str  # where the matrix lies in the file, for messages
    matrix: Matrix
    cells: list[str]
    genes: list[str]
    symbols: list[str]
    has_counts: bool = True
    columns: dict[str, Callable[[], Column]] = field(default_factory=dict)
    advice: Callable[[], str] = lambda: "Use the raw counts, as Cell Ranger wrote them."
    notes: dict[str, int] = field(default_factory=dict)


def column_of(values: np.ndarray) -> Column:
    distinct, codes = np.unique(values, return_inverse=True)
    return Column(codes, distinct)


def texts(values: np.ndarray) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values.tolist()]


def row_ranges(indptr: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges of rows that hold about BLOCK_VALUES stored values each."""
    start = 0
    while start < len(indptr) - 1:
        stop = max(start + 1, int(np.searchsorted(indptr, int(indptr[start]) + BLOCK_VALUES, side="right")) - 1)
        yield start, stop
        start = stop


def csr_blocks(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> Iterator[sparse.csr_array]:
    """Blocks of CSR arrays that may lie on disk, without stored zeros or repeated entries."""
    indptr = np.asarray(indptr).astype(np.int64)
    for start, stop in row_ranges(indptr):
        span = slice(indptr[start], indptr[stop])
        offsets = (indptr[start : stop + 1] - indptr[start]).astype(np.int32)
        block = sparse.csr_array(
            (data[span].astype(np.float64), indices[span].astype(np.int32), offsets), shape=(stop - start, width)
        )
        block.check_format()
        block.sum_duplicates()
        block.eliminate_zeros()
        yield block


def csr_on_disk(path: Path, key: str, shape: tuple[int, int]) -> Matrix:
    def blocks() -> Iterator[sparse.csr_array]:
        with h5py.File(path) as file:
            yield from csr_blocks(file[key]["data"], file[key]["indices"], file[key]["indptr"], shape[1])

    return Matrix(shape, blocks)


def dense_on_disk(path: Path, key: str, shape: tuple[int, int]) -> Matrix:
    def blocks() -> Iterator[sparse.csr_array]:
        with h5py.File(path) as file:
            # Whole chunks, within reason: a compressed chunk is unpacked again for each block that cuts it.
            rows = max(1, BLOCK_VALUES // max(shape[1], 1))
            rows = min(max(rows, (file[key].chunks or (1,))[0]), 8 * rows)
            for start in range(0, shape[0], rows):
                values = file[key][start : start + rows]
                yield sparse.csr_array(values.astype(np.result_type(values, np.float32), copy=False), dtype=np.float64)

    return Matrix(shape, blocks)


def in_memory(load: Callable[[], sparse.csr_array], shape: tuple[int, int]) -> Matrix:
    """A matrix that is loaded at its first pass and kept."""
    loaded = cache(load)
    return Matrix(shape, lambda: csr_blocks(loaded().data, loaded().indices, loaded().indptr, shape[1]), True)


def subset(matrix: Matrix, *, cells: np.ndarray | None = None, genes: np.ndarray | None = None) -> Matrix:
    """The cells and genes where the masks are true."""

    def blocks() -> Iterator[sparse.csr_array]:
        start = 0
        for block in matrix.blocks():
            rows = block if cells is None else block[cells[start : start + block.shape[0]]]
            start += block.shape[0]
            yield rows if genes is None else rows[:, genes]

    height = matrix.shape[0] if cells is None else int(cells.sum())
    return Matrix((height, matrix.shape[1] if genes is None else int(genes.sum())), blocks, matrix.read_whole)
