"""Turn a file of cells into checked, split, memory-mappable arrays, with their evaluation spaces."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flowsteer.domains.cells.annotations import Annotation, candidate_labels, read_annotation
from flowsteer.domains.cells.checks import MIN_CELLS, Survey, as_columns, describe, survey
from flowsteer.domains.cells.genes import marker_genes, variable_genes
from flowsteer.domains.cells.label_table import with_label_table
from flowsteer.domains.cells.prepared import FORMAT, SPLITS, VAR, Split
from flowsteer.domains.cells.reading import BUILTIN_LABELS, blamed_on, open_builtin, open_cells
from flowsteer.domains.cells.reading_source import Source, subset
from flowsteer.domains.cells.space import HELD_OUT
from flowsteer.domains.cells.space_fitting import fit_space, matrix_of
from flowsteer.domains.cells.writing import write_matrix, write_var
from flowsteer.domains.shared.splits import ENOUGH, TRAIN, assign_splits
from flowsteer.errors import InputError
from flowsteer.storage.files import write_json


def prepare(
    folder: Path,
    *,
    path: str | Path | None = None,
    builtin: str | None = None,
    test_path: str | Path | None = None,
    label: str | None = None,
    condition: str | Sequence[str] | None = None,
    layer: str | None = None,
    embedding: str | None = None,
    labels: str | Path | None = None,
    split_by: str | None = None,
    min_cells: int = MIN_CELLS,
    test_share: float = 0.2,
    validation_share: float = 0.1,
    genes: int | None = None,
    split_seed: int = 0,
) -> None:
    """Write what `Cells` and `Space` open. `summary.json` comes last, and marks the folder as finished.

    `condition` stands in for `label`, and may name several columns. Their combinations are then the classes.
    """
    for name, share in (("test_share", test_share), ("validation_share", validation_share)):
        if not 0 < share < 1:
            raise InputError(f"`{name}` must lie between 0 and 1, not {share}.")
    if genes is not None and (genes < 2 or embedding is not None):
        raise InputError("`genes` must be at least 2, and applies to counts, not to an `embedding`.")
    columns = as_columns(condition) or as_columns(label)
    if label is not None and label not in columns:
        raise InputError(f"Set `label` or `condition`, not both. To use all, set `condition: {[label, *columns]}`.")
    if split_by in columns:
        raise InputError(
            f"`split_by` holds out whole groups of {split_by!r}, so the flow cannot learn them as a condition. "
            "Split by another column, or remove the setting."
        )
    sources = _open(path, builtin, test_path, layer, embedding)
    if not columns and builtin is not None:
        columns = [BUILTIN_LABELS[builtin]]
    if labels is not None:
        sources = with_label_table(sources, labels, columns)
    if not columns:
        candidates = ", ".join(candidate_labels(sources[0]) or sources[0].columns)
        hint = f"Candidates: {candidates}" if candidates else "Name a CSV or TSV of barcodes and labels with `labels:`"
        raise InputError(f"Set `label` to the column that holds the cell types of {sources[0].path}. {hint}.")
    groups = None if split_by is None else read_annotation(sources, split_by, setting="split_by")
    found = survey(sources, columns=columns, min_cells=min_cells, setting="condition" if condition else "label")
    if groups is not None:
        found.drop("missing_group", groups.codes < 0)
    splits = assign_splits(
        found.labels.codes,
        found.kept,
        groups=None if groups is None else groups.codes,
        given_test=None if test_path is None else np.arange(len(found.kept)) >= len(sources[0].cells),
        test_share=test_share,
        validation_share=validation_share,
        seed=split_seed,
    )
    _drop_untrainable(found, splits)
    with blamed_on(sources[0].path):
        symbols, var = sources[0].symbols, sources[0].var_table()
    selection: dict[str, object] = {"genes_in_file": len(found.genes)}
    if genes is not None:
        chosen, rule = variable_genes(subset(found.matrix, cells=found.kept & (splits == TRAIN)), genes)
        selection["gene_rule"] = rule
        symbols, var = [symbols[i] for i in np.flatnonzero(chosen)], var[chosen]
        _keep_genes(found, chosen)
        _drop_untrainable(found, splits)

    members = {name: found.kept & (splits == code) for code, name in enumerate(SPLITS)}
    (folder / "summary.json").unlink(missing_ok=True)
    _write_splits(folder, found, members, np.array([name for source in sources for name in source.cells], object))
    write_json(folder / "genes.json", {"names": found.genes, "symbols": symbols})
    write_var(folder / VAR, var, found.genes)
    summary: dict[str, Any] = {"format": FORMAT, "conditions": found.conditions()} | found.report() | selection
    summary["splits"] = {name: _describe_split(found, cells, groups) for name, cells in members.items()}
    write_json(folder / "summary.json", summary | _fit(folder, found, list(summary["classes"])))


def _open(
    path: str | Path | None, builtin: str | None, test_path: str | Path | None, layer: str | None, embedding: str | None
) -> list[Source]:
    if (path is None) == (builtin is None):
        raise InputError("Set exactly one of `path` (your file) and `builtin`.")
    if builtin is not None:
        if any(setting is not None for setting in (test_path, layer, embedding)):
            raise InputError("`test_path`, `layer` and `embedding` go with `path`, not with `builtin`.")
        return [open_builtin(builtin)]
    sources = [open_cells(file, layer=layer, embedding=embedding) for file in (path, test_path) if file is not None]
    if len(sources) == 2 and sources[0].path.samefile(sources[1].path):
        raise InputError(f"`path` and `test_path` are both {path}. Remove `test_path` to have the file split.")
    return sources


def _drop_untrainable(found: Survey, splits: np.ndarray) -> None:
    found.drop_classes("untrained_class", found.class_sizes(splits == TRAIN) < ENOUGH)
    for code, name in enumerate(SPLITS):
        if found.class_sizes(splits == code).max() < ENOUGH:
            raise InputError(
                f"No class has {ENOUGH} cells in the {name} split and {ENOUGH} to train on "
                f"(dropped: {describe(found.dropped) or 'none'}). Give more cells, or check that `split_by` or "
                "`test_path` does not part the classes from each other."
            )


def _keep_genes(found: Survey, chosen: np.ndarray) -> None:
    found.matrix = subset(found.matrix, genes=chosen)
    found.genes = [found.genes[i] for i in np.flatnonzero(chosen)]
    found.entries = np.concatenate([np.diff(block.indptr) for block in found.matrix.blocks()])
    found.drop("empty_in_chosen_genes", found.entries == 0)


def _write_splits(folder: Path, found: Survey, members: dict[str, np.ndarray], names: np.ndarray) -> None:
    renumbered = np.cumsum(found.class_sizes() > 0, dtype=np.int64) - 1
    for name, cells in members.items():
        write_json(folder / name / "names.json", names[cells].tolist())
        np.save(folder / name / "labels.npy", renumbered[found.labels.codes[cells]])
    write_matrix(found, {folder / name: cells for name, cells in members.items()})


def _describe_split(found: Survey, cells: np.ndarray, groups: Annotation | None) -> dict[str, Any]:
    counts = found.class_sizes(cells)
    sizes = {found.labels.names[i]: int(counts[i]) for i in np.flatnonzero(found.class_sizes())}
    description = {"cells": int(cells.sum()), "classes": sizes, "too_few": [k for k, n in sizes.items() if n < ENOUGH]}
    if groups is not None:
        description["groups"] = [groups.names[code] for code in np.unique(groups.codes[cells])]
    return description


def _fit(folder: Path, found: Survey, classes: list[str]) -> dict[str, Any]:
    splits = {name: Split(folder / name, width=len(found.genes), has_counts=found.has_counts) for name in SPLITS}
    train, markers = splits["train"], {}
    if found.has_counts:
        best = marker_genes(matrix_of(train), train.labels)
        markers = {name: [found.genes[i] for i in row] for name, row in zip(classes, best, strict=True)}
    spaces = {name: fit_space(folder / name / "space.npz", name, splits[name], train) for name in HELD_OUT}
    return {"markers": markers, "spaces": spaces}
