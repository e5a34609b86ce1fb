"""Gives a job its GPUs. Slurm assigns them itself; on a workstation, jobs take turns through file locks."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flowsteer.errors import InputError

POLL_SECONDS = 0.2


def visible_gpus() -> list[str]:
    import torch

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else [str(n) for n in range(torch.cuda.device_count())])[
        : torch.cuda.device_count()
    ]


@contextmanager
def claim_gpus(wanted: int, *, promised: bool) -> Iterator[list[int]]:
    """The numbers of the GPUs to use; none means the CPU."""
    names = visible_gpus() if wanted else []
    if len(names) < wanted:
        if promised:
            raise InputError(
                f"This job was promised {wanted} GPU(s) and finds {len(names)}. Run it where there are enough, lower "
                "compute.train_devices, or set `device: cpu`."
            )
        yield []
    elif not wanted or "SLURM_JOB_ID" in os.environ:
        yield list(range(wanted))
    else:
        with free_slots(names, wanted, Path(tempfile.gettempdir()) / f"flowsteer-gpus-{os.getuid()}") as numbers:
            yield numbers


@contextmanager
def free_slots(names: list[str], wanted: int, folder: Path) -> Iterator[list[int]]:
    """Wait for enough free slots, holding none meanwhile so that two jobs cannot block each other."""
    folder.mkdir(exist_ok=True)
    while True:
        with ExitStack() as held:
            numbers: list[int] = []
            for number, name in enumerate(names):
                with suppress(Timeout):
                    held.enter_context(FileLock(folder / f"{name.replace('/', '_')}.lock", timeout=0))
                    numbers.append(number)
                if len(numbers) == wanted:
                    yield numbers
                    return
        time.sleep(POLL_SECONDS)
