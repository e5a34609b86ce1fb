"""Write one shard of latents, so that a killed job goes on from its last saved row."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flowsteer import runtime
from flowsteer.domains.imaging.stored import FORMAT
from flowsteer.errors import InputError
from flowsteer.storage.files import read_json, write_json


@dataclass
class LatentSet:
    """What all the shards of a set share. The arrays are stored before scaling."""

    source: str
    count: int
    shards: int
    shape: list[int]
    arrays: list[str]
    vae: str | None
    scale: float
    classes: list[str]


def shard_rows(count: int, shard: int, shards: int) -> range:
    if not 0 <= shard < shards <= count:
        raise InputError(
            f"There is no shard {shard} of {shards} for {count} images. Shards count from 0; none is empty."
        )
    return range(count * shard // shards, count * (shard + 1) // shards)


def write_shard(
    folder: Path,
    whole: LatentSet,
    shard: int,
    labels: np.ndarray,
    compute: Callable[[range], Sequence[np.ndarray]],
    batch: int,
    save_seconds: float,
) -> dict[str, Any]:
    """Fill `whole.arrays` with `compute(rows)`, a batch at a time. `labels` are those of this shard."""
    if batch < 1:
        raise InputError(f"`batch` must be at least 1, not {batch}.")
    rows = shard_rows(whole.count, shard, whole.shards)
    summary = {"format": FORMAT, "set": asdict(whole), "shard": shard, "start": rows.start}
    progress = folder / "progress.json"
    saved = read_json(progress) if progress.exists() else {}
    done = saved["done"] if saved.get("summary") == summary else 0
    (folder / "latents.json").unlink(missing_ok=True)
    write_json(progress, {"summary": summary, "done": done})
    arrays = [
        np.lib.format.open_memmap(folder / f"{name}.npy", "r+" if done else "w+", np.float32, (len(rows), *whole.shape))
        for name in whole.arrays
    ]
    timer = runtime.CheckpointTimer()
    timer.interval = min(timer.interval, save_seconds)
    while done < len(rows):
        part = rows[done : done + batch]
        for array, values in zip(arrays, compute(part), strict=True):
            if not np.isfinite(values).all():
                raise InputError(f"The latents of rows {part.start} to {part.stop - 1} hold NaN or infinite values.")
            array[done : done + len(part)] = values
        done += len(part)
        if done == len(rows) or timer.due():
            for array in arrays:
                array.flush()
            write_json(progress, {"summary": summary, "done": done})
    np.save(folder / "labels.npy", labels)
    write_json(folder / "latents.json", summary)
    progress.unlink()
    return summary
