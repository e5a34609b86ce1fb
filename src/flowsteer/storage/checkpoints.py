"""Progress that survives a kill: tensors saved in place of the last ones, and checked when read back."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flowsteer.errors import InputError
from flowsteer.runtime import say
from flowsteer.storage.arrays import read_arrays, write_arrays

Save = Callable[[Path, Mapping[str, Tensor], Mapping[str, Any]], None]


def save_checkpoint(path: Path, state: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    arrays = {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in state.items()}
    write_arrays(path, arrays, {"facts": facts})


@contextmanager
def background_saving() -> Iterator[Save]:
    """Gives a `save_checkpoint` that returns once it has a copy. The next one, or the block's end, raises its fault."""
    writing: list[Future[None]] = []

    def save(path: Path, state: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
        if writing:
            writing.pop().result()
        copy = {name: tensor.detach().to("cpu", copy=True) for name, tensor in state.items()}
        writing.append(pool.submit(save_checkpoint, path, copy, dict(facts)))

    with ThreadPoolExecutor(1) as pool:
        yield save
    if writing:
        writing.pop().result()


@torch.no_grad()
def restore_checkpoint(path: Path | None, state: Mapping[str, Tensor]) -> dict[str, Any]:
    """Fill `state` in place and return the facts saved with it, or {} where there is nothing to resume."""
    if path is None or not path.exists():
        return {}
    try:
        arrays, header = read_arrays(path)
        if arrays.keys() != state.keys():
            raise InputError("it holds other tensors")
    except InputError as error:
        raise InputError(f"The checkpoint {path} is damaged. Delete it to start this job afresh.") from error
    for name, tensor in state.items():
        tensor.copy_(torch.from_numpy(arrays[name]))
    say(f"resuming from step {header['facts']['step']:,}")
    return header["facts"]
