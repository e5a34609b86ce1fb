"""Single elements of an .h5ad file, from anndata 0.5 on. anndata's own readers load the layers and all annotations."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np
from scipy import sparse

from flowsteer.domains.cells.reading_source import (
    Column,
    Matrix,
    Source,
    column_of,
    csr_on_disk,
    dense_on_disk,
    in_memory,
    texts,
)
from flowsteer.errors import InputError, unknown

SYMBOL_COLUMNS = ("symbol", "gene_symbol", "gene_symbols", "feature_name", "gene_name", "gene_names")
PEEKED_VALUES = 100_000


def read_h5ad(path: Path, *, layer: str | None, embedding: str | None) -> Source:
    with h5py.File(path) as file:
        cells = _names(file, "obs")
        if embedding is not None:
            matrix = _embedding(path, file, embedding)
            element = f"obsm[{embedding!r}]"
            genes = symbols = [f"{embedding}_{i + 1}" for i in range(matrix.shape[1])]
        else:
            keys = _matrix_keys(file)
            if layer is None and "X" not in keys:
                raise InputError(f"{path} has no X matrix. {_advice(path)}")
            if (layer or "X") not in keys:
                raise InputError(f"{path}: {unknown('layer', layer, keys.keys() - {'.raw'})}")
            element = keys[layer or "X"]
            matrix = _matrix(path, file[element])
            table = element[:-1] + "var" if element in ("raw/X", "raw.X") else "var"
            genes = _names(file, table)
            symbols = _symbols(file, table, genes)
        source = Source(path, element, matrix, cells, genes, symbols, embedding is None, advice=partial(_advice, path))
        source.columns = {name: partial(_read_column, path, name) for name in _column_names(file["obs"])}
    return source


def _matrix_keys(file: h5py.File) -> dict[str, str]:
    """The values that the setting `layer` can take, and where each lies in the file."""

    def is_matrix(key: str) -> bool:
        return key in file and (isinstance(file[key], h5py.Group) or file[key].ndim == 2)

    keys = {name: key for name in ("raw", ".raw") for key in ("raw/X", "raw.X") if is_matrix(key)}
    keys |= {"X": "X"} if is_matrix("X") else {}
    return keys | {name: f"layers/{name}" for name in file.get("layers", ())}


def _embedding_names(file: h5py.File) -> list[str]:
    obsm = file.get("obsm", ())
    return list(obsm.dtype.names or ()) if isinstance(obsm, h5py.Dataset) else list(obsm)


def _advice(path: Path) -> str:
    """Which settings would give counts, judged on the first values of each matrix."""
    with h5py.File(path) as file:
        layers = [name for name, key in _matrix_keys(file).items() if name != ".raw" and _starts_as_counts(file[key])]
        embeddings = _embedding_names(file)
    if layers:
        return "Set " + " or ".join(f"`layer: {name}`" for name in layers) + ", which looks like raw counts."
    advice = "No matrix in the file looks like raw counts. Save them in a layer and set `layer` to its name"
    return advice + (f", or set `embedding` to model an embedding ({', '.join(embeddings)})." if embeddings else ".")


def _starts_as_counts(element: h5py.Group | h5py.Dataset) -> bool:
    if isinstance(element, h5py.Group):
        values = element["data"][:PEEKED_VALUES] if "data" in element else np.zeros(0)
    else:
        values = element[: 1 + PEEKED_VALUES // max(element.shape[1], 1)]
    return bool(values.any() and (values >= 0).all() and (values == np.rint(values)).all())


def _matrix(path: Path, element: h5py.Group | h5py.Dataset) -> Matrix:
    key = element.name
    if isinstance(element, h5py.Dataset):
        if element.ndim != 2:
            raise InputError(f"{path}: {key} has shape {element.shape}, but a matrix with a row a cell is needed.")
        return dense_on_disk(path, key, element.shape)
    height, width = map(int, element.attrs.get("shape", element.attrs.get("h5sparse_shape")))
    if "csr" in str(element.attrs.get("encoding-type", element.attrs.get("h5sparse_format"))):
        return csr_on_disk(path, key, (height, width))

    def load() -> sparse.csr_array:
        with h5py.File(path) as file:
            parts = tuple(file[key][part][:] for part in ("data", "indices", "indptr"))
        by_gene = sparse.csc_array(parts, shape=(height, width))
        by_gene.check_format()
        return by_gene.tocsr()

    return in_memory(load, (height, width))


def _embedding(path: Path, file: h5py.File, name: str) -> Matrix:
    if name not in _embedding_names(file):
        raise InputError(f"{path}: {unknown('embedding', name, _embedding_names(file))}")
    element = file["obsm"][name]
    if isinstance(element, h5py.Group) and "column-order" in element.attrs:
        parts = [element[column] for column in _column_names(element)]
        if any(isinstance(part, h5py.Group) or "categories" in part.attrs or part.dtype == object for part in parts):
            raise InputError(
                f"{path}: obsm[{name!r}] has columns that are not plain numbers. Choose another embedding."
            )
        element = np.column_stack(parts)
    if isinstance(element, np.ndarray):
        return in_memory(lambda: sparse.csr_array(element), (element.shape[0], element.shape[1]))
    return _matrix(path, element)


def _column_names(table: h5py.Group | h5py.Dataset) -> list[str]:
    if isinstance(table, h5py.Dataset):  # before anndata 0.7: records that start with the index
        return list(table.dtype.names[1:])
    return texts(np.asarray(table.attrs["column-order"]))


def _names(file: h5py.File, key: str) -> list[str]:
    table = file[key]
    index = table[table.dtype.names[0] if isinstance(table, h5py.Dataset) else table.attrs["_index"]]
    if not isinstance(index, h5py.Group):
        return texts(index[:])
    return texts(index["categories"][:][index["codes"][:]] if "codes" in index else index["values"][:])


def _symbols(file: h5py.File, table: str, genes: list[str]) -> list[str]:
    for name in _column_names(file[table]):
        if name.lower() in SYMBOL_COLUMNS:
            column = _column(file, table, name)
            values = texts(column.values)
            return [values[code] if code >= 0 else gene for gene, code in zip(genes, column.codes, strict=True)]
    return genes


def _read_column(path: Path, name: str) -> Column:
    with h5py.File(path) as file:
        return _column(file, "obs", name)


def _column(file: h5py.File, table: str, name: str) -> Column:
    element = file[table][name]
    if isinstance(element, np.ndarray):  # before 0.7
        categories = file.get(f"uns/{name}_categories")
        return column_of(element) if categories is None else Column(element, np.atleast_1d(categories[()]))
    if isinstance(element, h5py.Dataset):
        if "categories" in element.attrs:  # 0.7
            return Column(element[:], file[element.attrs["categories"]][:])
        return column_of(element[:])
    if "codes" in element:
        categories = element["categories"]
        return Column(
            element["codes"][:], (categories["values"] if isinstance(categories, h5py.Group) else categories)[:]
        )
    present = ~element["mask"][:]
    known = column_of(element["values"][:][present])
    codes = np.full(len(present), -1)
    codes[present] = known.codes
    return Column(codes, known.values)
