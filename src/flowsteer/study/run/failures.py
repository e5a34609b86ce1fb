"""A failure costs only what failed, and one that the user can mend is told in one message."""

import errno
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flowsteer import runtime
from flowsteer.errors import InputError, explain
from flowsteer.storage.files import Damaged, read_json, write_json
from flowsteer.study.artifacts import FAILURE, LOG, RAISED

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NO_RIGHT = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST)


class OutOfGpuMemory(InputError):
    """The same job on the same kind of card would run out again."""


@contextmanager
def refusing() -> Iterator[None]:
    """Ends with one message, and no traceback, on a fault that the user can mend."""
    try:
        yield
    except (InputError, OSError) as error:
        if (refusal := as_refusal(error)) is None:
            raise
        runtime.refuse(str(refusal))


def as_refusal(error: BaseException) -> InputError | None:
    if (torch := sys.modules.get("torch")) and isinstance(error, torch.OutOfMemoryError):
        return OutOfGpuMemory(
            "The GPU's memory ran out. Lower `gpu_memory_gb` or `train.micro_batch` for training, or `sample.batch` "
            f"for sampling, or use a larger card. The cause: {' '.join(str(error).split())[:300]}"
        )
    if not isinstance(error, OSError):
        return error if isinstance(error, InputError) else None
    if error.errno in NO_ROOM:
        cause = os.strerror(error.errno or 0)
        return InputError(
            f"The disk is full ({cause}). Free some space and run the command again; nothing finished is lost."
        )
    return InputError(f"Cannot use {error.filename}: {error.strerror}.") if error.errno in NO_RIGHT else None


def record_failure(folder: Path, error: BaseException) -> None:
    """For the tables and the run's last lines. `final` spares the job further attempts in this run."""
    refusal, final = isinstance(error, InputError), isinstance(error, OutOfGpuMemory)
    with suppress(OSError):
        write_json(folder / FAILURE, {"cause": explain(error), "refusal": refusal, "final": final})


def is_final(folder: Path) -> bool:
    return (folder / FAILURE).exists() and read_json(folder / FAILURE).get("final", False)


def failure_of(work: Callable[[], object], folder: Path, row: str) -> str:
    """Does the work. If that raises, it returns the cause in one line, and the job's log gets the traceback."""
    try:
        work()
    except (Exception, SystemExit) as error:
        if getattr(error, "errno", None) in NO_ROOM or lost_file(error, folder.parents[1]):
            raise
        cause = explain(refusal if isinstance(refusal := as_refusal(error), OutOfGpuMemory) else error)
        runtime.say(f"{row} failed: {cause}")
        with (folder / LOG).open("a", encoding="utf-8") as log:
            traceback.print_exc(file=log)
        with (folder / RAISED).open("a", encoding="utf-8") as raised:
            print(f"{row}: {cause}", file=raised)
        return cause
    return ""


def lost_file(error: BaseException, root: Path) -> Path | None:
    """The stored file whose damage or absence caused the error, if any did."""
    name = error.path if isinstance(error, Damaged) else isinstance(error, FileNotFoundError) and error.filename
    return Path(name) if isinstance(name, str | Path) and Path(name).is_relative_to(root) else None
