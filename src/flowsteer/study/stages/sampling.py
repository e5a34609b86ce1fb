"""Samples a block of rows. Cells that exist already cost nothing."""

from pathlib import Path
from typing import Any

from flowsteer.runtime import progress
from flowsteer.study.stages.cells import Cell


def run(folder: Path, cells: list[dict[str, Any]], shard: int, shards: int) -> None:
    for settings in progress(cells, "rows sampled"):
        Cell.for_test(folder.parents[1], settings).sample(shard, shards)
