"""Highly variable genes and marker genes, from passes over blocks of cells."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from flowsteer.domains.cells.reading_source import Matrix
from flowsteer.domains.cells.space import TARGET_TOTAL

LOESS_SPAN = 0.3
MIN_LOESS_MEANS = 30
MARKER_FOLD, MARKER_SCORE = 2, 4


def log_normalised(counts: Matrix) -> Iterator[sparse.csr_array]:
    for block in counts.blocks():
        scale = np.repeat(TARGET_TOTAL / np.maximum(block.sum(axis=1), 1), np.diff(block.indptr))
        yield sparse.csr_array((np.log1p(block.data * scale), block.indices, block.indptr), shape=block.shape)


def variable_genes(counts: Matrix, keep: int) -> tuple[np.ndarray, str]:
    """A mask of the `keep` most variable genes by Seurat v3's standardised variance, and the trend that was used."""
    cells, genes = counts.shape
    if genes <= keep:
        return np.ones(genes, bool), "all genes"
    sums, squares = _clipped_sums(counts, np.full(genes, np.inf))
    mean = sums / cells
    variance = (squares - sums * mean) / (cells - 1)
    varying = variance > 1e-12
    score, rule = variance, "all varying genes"
    if varying.sum() > keep:
        expected = np.ones(genes)
        trend, rule = _trend(np.log10(mean[varying]), np.log10(variance[varying]))
        expected[varying] = 10**trend
        sums, squares = _clipped_sums(counts, mean + np.sqrt(expected * cells))
        score = np.where(varying, (cells * mean**2 + squares - 2 * sums * mean) / expected, -1)
    chosen = np.zeros(genes, bool)
    chosen[np.argsort(-score, kind="stable")[:keep]] = True
    return chosen, rule


def _clipped_sums(counts: Matrix, ceiling: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums, squares = np.zeros((2, len(ceiling)))
    for block in counts.blocks():
        genes = block.indices.astype(np.intp)
        values = np.minimum(block.data, ceiling[genes])
        sums += np.bincount(genes, values, len(ceiling))
        squares += np.bincount(genes, values**2, len(ceiling))
    return sums, squares


def _trend(log_mean: np.ndarray, log_variance: np.ndarray) -> tuple[np.ndarray, str]:
    """Seurat's loess fit, or one quadratic where few cells or genes leave too few distinct means for it."""
    from skmisc.loess import loess

    if len(np.unique(log_mean)) >= MIN_LOESS_MEANS:
        try:
            model = loess(log_mean, log_variance, span=LOESS_SPAN, degree=2)
            model.fit()
        except ValueError:
            pass
        else:
            return np.array(model.outputs.fitted_values), "loess"
    design = np.vander(log_mean, 3)
    return design @ np.linalg.lstsq(design, log_variance, rcond=None)[0], "quadratic"


def marker_genes(counts: Matrix, labels: np.ndarray, count: int = 3) -> np.ndarray:
    """Each class's genes with the highest Welch t statistic against the other cells, on log-normalised values.

    Those that are detected twice as often in the class come first. Else ribosomal genes, which all cells have, win.
    """
    sizes = np.bincount(labels)[:, None]
    members = sparse.csc_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sums, squares, detected = np.zeros((3, len(sizes), counts.shape[1]))
    start = 0
    for block in log_normalised(counts):
        part = members[:, start : start + block.shape[0]].tocsr()
        start += block.shape[0]
        sums += (part @ block).toarray()
        block.data **= 2
        squares += (part @ block).toarray()
        detected += (part @ block.sign()).toarray()
    score, specific = sums, np.zeros(sums.shape, bool)
    if len(sizes) > 1:
        mean, error = _mean_and_squared_error(sums, squares, sizes)
        rest_mean, rest_error = _mean_and_squared_error(
            sums.sum(axis=0) - sums, squares.sum(axis=0) - squares, len(labels) - sizes
        )
        score = (mean - rest_mean) / np.sqrt(np.maximum(error + rest_error, 1e-12))
        elsewhere = (detected.sum(axis=0) - detected) / (len(labels) - sizes)
        specific = (detected / sizes > MARKER_FOLD * elsewhere) & (score > MARKER_SCORE)
    return np.lexsort((-score, ~specific))[:, :count]


def _mean_and_squared_error(sums: np.ndarray, squares: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = sums / sizes
    return mean, (squares - sums * mean) / ((sizes - 1) * sizes)
