"""Gives a job its GPUs. Jobs that see the same ones, as on a workstation, take turns through file locks."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flowsteer import runtime
from flowsteer.errors import InputError

POLL_SECONDS = 0.2


def visible_gpus() -> list[str]:
    """Their names on this machine, in torch's order."""
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in named.split(",")[:count]] if named else [str(n) for n in range(count)]


@contextmanager
def claim_gpus(wanted: int, *, promised: bool) -> Iterator[list[int]]:
    """The numbers of the GPUs to use; none means the CPU. Without a promise, a job makes do with fewer."""
    fault = None
    if wanted:
        from flowsteer.driver import mismatch

        fault = mismatch()
    names = visible_gpus() if wanted and not fault else []
    if promised and len(names) < wanted:
        fewer = "lower compute.train_devices, " if names else ""
        remedy = fault or f"Run it where there are enough, {fewer}or set `device: cpu`."
        raise InputError(f"This job was promised {wanted} GPU(s) and finds {len(names)}. {remedy}")
    if fault:
        runtime.say(f"running on the CPU. {fault}")
    if not names:
        yield []
        return
    # Slurm may number each allocation's GPUs from 0.
    slots = [f"{os.environ.get('SLURM_JOB_ID', 'gpu')}-{name}" for name in names]
    folder = Path(tempfile.gettempdir()) / f"flowsteer-gpus-{os.getuid()}"
    with free_slots(slots, min(wanted, len(names)), folder) as numbers:
        yield numbers


@contextmanager
def free_slots(names: list[str], wanted: int, folder: Path) -> Iterator[list[int]]:
    """Wait for enough free slots, holding none meanwhile so that two jobs cannot block each other."""
    folder.mkdir(exist_ok=True)
    told = False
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
        if not told:
            runtime.say(f"waiting for {wanted} free GPU(s)")
            told = True
        time.sleep(POLL_SECONDS)
