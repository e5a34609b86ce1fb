"""Arrays with a JSON header, as safetensors. Every such file carries a format version."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from flowsteer.errors import InputError
from flowsteer.storage.files import FORMAT, Damaged, atomic

KINDS = {"f": "F", "i": "I", "u": "U", "c": "C"}


def write_arrays(path: Path, arrays: Mapping[str, Any], header: Mapping[str, Any]) -> None:
    """`arrays` holds NumPy arrays or tensors."""
    plain = {
        name: np.asarray(array.detach().cpu() if hasattr(array, "detach") else array, order="C")
        for name, array in arrays.items()
    }
    plain = {name: array.astype(array.dtype.newbyteorder("<"), copy=False) for name, array in plain.items()}
    index: dict[str, object] = {
        "__metadata__": {"flowsteer": json.dumps({"format": FORMAT, "checksum": _checksum(plain), **header})}
    }
    # The widest numbers come first, so that all are aligned.
    ordered, end = sorted(plain.items(), key=lambda pair: (-pair[1].itemsize, pair[0])), 0
    for name, array in ordered:
        kind = "BOOL" if array.dtype == bool else f"{KINDS[array.dtype.kind]}{8 * array.itemsize}"
        index[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    text = json.dumps(index).encode()
    text += b" " * (-len(text) % 8)
    # The library's `save` copies everything while it holds up all other threads, and `save_file` hides a full disk.
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *(_bytes_of(array) for _, array in ordered)])


def read_header(path: Path) -> dict[str, Any]:
    try:
        # Opening it in Python too shows an audit hook that the file is read.
        with path.open("rb"), safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})["flowsteer"])
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise Damaged(path) from error
    if header["format"] > FORMAT:
        raise InputError(f"{path} has format {header['format']}, from a newer flowsteer. Upgrade to read it.")
    return header


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    header = read_header(path)
    with safe_open(path, "np") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if "checksum" in header and header.pop("checksum") != _checksum(arrays):
        raise Damaged(path)
    return arrays, header


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(_bytes_of(arrays[name]), checksum)
    return checksum


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
