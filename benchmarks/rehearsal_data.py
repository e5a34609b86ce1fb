"""Generated inputs with the layouts and row counts of ImageNet and HLCA, or a share of them, and narrow rows."""

import csv
import struct
import zlib
from pathlib import Path
from typing import Any

import anndata
import numpy as np
from scipy import sparse

IMAGES, CLASSES, SAMPLES, SIDE = {"train": 1_281_167, "val": 50_000}, 1000, 50_000, 4
CELLS, TYPES, GENES = {"train": 467_955, "test": 116_989}, 50, 100
# Each cell type is this much rarer than the one before, so the largest holds an eighth of the cells.
RARER = 0.875
BRIEF = {"train": {"steps": 20, "warmup": 0}}
SHARED = {
    "couplings": ["independent", "semidiscrete_ot"],
    "guidance": ["none"],
    "projections": ["none"],
    "seeds": [0],
    **BRIEF,
    **dict.fromkeys(["grids", "tables", "figures", "claims", "sweep"]),
}
POTENTIAL = {"semidiscrete": {"settings": {"components": 8, "tolerance": 0.5}}}


def images(folder: Path, share: float) -> dict[str, Any]:
    """One PNG file an image in class folders, and a table of captions, of which one in a thousand is empty."""
    chance, classes = np.random.default_rng(0), max(4, round(CLASSES * share))
    means = chance.integers(160, size=(classes, SIDE, 3 * SIDE), dtype=np.uint8)
    with (folder / "captions.csv").open("w", newline="") as file:
        captions = csv.writer(file)
        captions.writerow(["image_id", "caption_enriched"])
        for split, whole in IMAGES.items():
            for label, rows in enumerate(np.array_split(np.arange(round(whole * share)), classes)):
                (place := folder / "images" / split / f"n{label:08}").mkdir(parents=True)
                pixels = means[label] + chance.integers(96, size=(len(rows), SIDE, 3 * SIDE), dtype=np.uint8)
                for row, lines in zip(rows.tolist(), np.pad(pixels, [(0, 0), (0, 0), (1, 0)]), strict=True):
                    (place / f"{split}_{row}.png").write_bytes(_png(lines.tobytes()))
                    captions.writerow([f"{split}_{row}", f"picture {row} of class {label}" * (row % 1000 != 999)])
    files = {"path": str(folder / "images"), "captions": str(folder / "captions.csv")}
    return SHARED | {
        "like": "class_images",
        "dataset": files | {"size": SIDE, "channels": 3, "labelled": True, "test": 0, "threads": 1},
        "network": {"width": 32, "patch": 2},
        "helpers": POTENTIAL | {"judge": BRIEF},
        "sample": {"count": round(SAMPLES * share), "steps": 2, "block": "model"},
        "metrics": ["fd_classifier", "accuracy"],
    }


def cells(folder: Path, share: float) -> dict[str, Any]:
    """A training and a test file, as CFGen has them."""
    chance, weights = np.random.default_rng(0), RARER ** np.arange(TYPES)
    rates = chance.gamma(0.5, 2, (TYPES, GENES))
    for split, whole in CELLS.items():
        types = chance.choice(TYPES, round(whole * share), p=weights / weights.sum())
        parts = [sparse.csr_matrix(chance.poisson(rates[part]), dtype=np.float32) for part in np.array_split(types, 20)]
        data = anndata.AnnData(layers={"X_counts": sparse.vstack(parts)}, shape=(len(types), GENES))
        data.obs["cell_type"] = [f"type {number}" for number in types]
        data.write_h5ad(folder / f"{split}.h5ad")
    files = {"path": str(folder / "train.h5ad"), "test_path": str(folder / "test.h5ad")}
    return SHARED | {
        "like": "cells",
        "dataset": files | {"label": "cell_type", "layer": "X_counts", "min_cells": 2},
        "helpers": POTENTIAL | {"autoencoder": BRIEF},
        "sample": {"count": 200_000, "steps": 2, "block": "model"},
        "metrics": ["mmd", "w2", "accuracy"],
    }


def _png(lines: bytes) -> bytes:
    """Pillow would take minutes longer over a million files. Each line starts with its filter, 0."""
    parts = b"IHDR" + struct.pack(">2I5B", SIDE, SIDE, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(lines, 0), b"IEND"
    chunks = (struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)
