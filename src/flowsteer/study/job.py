"""Makes one artifact from its spec.json, without Snakemake. To debug: `python -m pdb -m flowsteer.study.job FOLDER`."""

import os
import resource
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from flowsteer import runtime
from flowsteer.errors import InputError
from flowsteer.pieces.code import WORKFLOW
from flowsteer.pieces.fingerprints import code_fingerprint, recall
from flowsteer.pieces.own import code_at, confirm_files
from flowsteer.pieces.reads import Changed, Reads
from flowsteer.sizing.loads import CARD_GB
from flowsteer.storage.contents import Contents, signature
from flowsteer.storage.files import FORMAT, read_json, sync, write_json
from flowsteer.study.artifacts import (
    FAILURE,
    PROVENANCE,
    RAISED,
    RULES,
    SPEC,
    Made,
    discard,
    is_finished,
    job_name,
    manifest,
    provenance_of,
)
from flowsteer.study.references import decode, tagged
from flowsteer.study.run import ranks
from flowsteer.study.run.devices import claim_gpus
from flowsteer.study.run.failures import as_refusal, lost_file, record_failure, refusing
from flowsteer.study.run.provenance import environment

RSS_BYTES = 1 if sys.platform == "darwin" else 1024
Spec = dict[str, Any]


def run(folder: Path) -> None:
    if not (folder / SPEC).exists():
        raise InputError(f"{folder} is not a job's folder: it has no {SPEC}.")
    spec = read_json(folder / SPEC)
    if "rule" not in spec:
        raise InputError(f"{folder} was planned by another flowsteer. Start `flowsteer run` again.")
    # torch.func raises this about its own insides, and users can do nothing about it.
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
    os.environ["FLOWSTEER_JOB"] = job_name(folder)
    os.environ["FLOWSTEER_COMPILE"] = str(int(spec["how"]["compile"]))
    os.environ["FLOWSTEER_CHECKPOINT_SECONDS"] = str(spec["how"]["checkpoint_seconds"])
    os.environ[CARD_GB] = str(spec["how"].get("card_gb", "inf"))
    if ranks.MEETING in os.environ:
        _select_gpu()
        with _recording_refusal(folder), ranks.joined():
            _work(folder, spec)
        return
    with _alone_in(folder):
        if not is_finished(folder):
            with _recording_failure(folder):
                _make(folder, spec)
        for leftover in [*folder.glob("checkpoint*"), *folder.glob(".partial-*")]:
            leftover.unlink()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        runtime.say("waiting for the same job of an earlier run, which is still at work")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _recording_failure(folder: Path) -> Iterator[None]:
    """The tables read the cause from failure.json. An artifact whose file turns out lost is made again next time."""
    for name in (FAILURE, RAISED):
        (folder / name).unlink(missing_ok=True)
    root = folder.parents[1]
    try:
        yield
    except (Exception, Changed) as raised:
        error = InputError(str(raised)) if isinstance(raised, Changed) else as_refusal(raised) or raised
        if (lost := lost_file(raised, root)) and not lost.is_relative_to(folder):
            discard(root.joinpath(*lost.relative_to(root).parts[:2]), with_shared=False)
            lost.unlink(missing_ok=True)
            error = InputError(f"{lost} was missing or damaged. Run the command again, and it will be made anew.")
        record_failure(folder, error)
        if error is raised:
            raise
        raise error from raised


@contextmanager
def _recording_refusal(folder: Path) -> Iterator[None]:
    """In one of several processes. The others then fail for want of it, and must not hide the cause."""
    try:
        yield
    except Exception as raised:
        if (refusal := as_refusal(raised)) is None:
            raise
        record_failure(folder, refusal)
        raise refusal from None


def _make(folder: Path, spec: Spec) -> None:
    recall(folder.parents[1] / "fingerprints")
    _check_unchanged(spec)
    parents = [provenance_of(folder.parents[1] / each) for each in spec["parents"]]
    if None in parents:
        raise InputError(
            f"{spec['parents'][parents.index(None)]} has to be made before this job. Run the command again."
        )
    with claim_gpus(spec["how"]["gpus"], promised=spec["how"]["promised"]) as gpus:
        devices = [f"cuda:{number}" for number in gpus] or ["cpu"] * spec["work"]["processes"]
        os.environ["FLOWSTEER_DEVICE"] = devices[0]
        code_at(spec["function"]["$code"]).load()  # its imports count as the start, not as work
        started, start_seconds = time.monotonic(), _cpu_seconds()
        if len(devices) == 1:
            _select_gpu()
        made = _work(folder, spec) if len(devices) == 1 else _work_in_ranks(folder, devices)
        facts = {
            "format": FORMAT,
            "seconds": round(time.monotonic() - started, 2),
            "cpu_seconds": round(_cpu_seconds() - start_seconds, 3),
            "start_seconds": round(start_seconds, 3),
            "peak_mb": round(max(each.ru_maxrss for each in _usage()) * RSS_BYTES / 1e6),
            "processes": len(devices),
        }
        # What was made from a failure is made again with it.
        made = replace(made, failed=made.failed or any(each and each.get("failed") for each in parents))
        precision = getattr(decode(spec["arguments"].get("train"), folder.parents[1]), "precision", None)
        listed = manifest(folder, made)
        # Arrays that are written in place would otherwise pass for whole after a power cut.
        for name in listed["files"]:
            sync(folder / name)
        write_json(folder / PROVENANCE, facts | environment(devices[0], precision) | listed)


def _usage() -> list[resource.struct_rusage]:
    return [resource.getrusage(whose) for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def _cpu_seconds() -> float:
    return sum(each.ru_utime + each.ru_stime for each in _usage())


def _work_in_ranks(folder: Path, devices: list[str]) -> Made:
    if status := ranks.launch([sys.executable, str(WORKFLOW / "workflow_scripts" / "job.py"), str(folder)], devices):
        runtime.say(f"one of its {len(devices)} processes ended with status {status}")
        sys.exit(max(1, status))
    return Made()


def _select_gpu() -> None:
    """Seeds and pinned memory go to the current GPU, whichever holds the tensors. Only networks get TF32."""
    if os.environ["FLOWSTEER_DEVICE"] != "cpu":
        import torch

        from flowsteer.precision import set_tf32

        torch.cuda.set_device(runtime.device())
        set_tf32(products=False, convolutions=False)


def _work(folder: Path, spec: Spec) -> Made:
    root = folder.parents[1]
    reads, pieces = Reads(root / "reads", Contents(root / "fingerprints")), decode(spec["own"], root)
    # Tables and figures run no own code.
    reads.hold_to(pieces if RULES[spec["rule"]].stage != "report" else [])
    confirm_files()
    if spec["own"] and spec["rule"] in ("data", "potential", "train"):
        from flowsteer.randomness import seed_globals

        seed_globals("training", spec["arguments"].get("seed"))
    try:
        made = decode(spec["function"], root)(folder, **decode(spec["arguments"], root))
    except SystemExit as stop:
        raise RuntimeError(f"It called sys.exit({stop.code!r})").with_traceback(stop.__traceback__) from None
    confirm_files()
    _check_unchanged(spec)
    notes = [note for each in pieces for note in reads.notes(each.tried)]
    return replace(made if isinstance(made, Made) else Made(), noted=notes)


def _check_unchanged(spec: Spec) -> None:
    """The folder's name vouches for its code and data. Own code is checked as it is read."""
    content = [spec["function"], spec["arguments"]]
    for entry, planned in {
        each["$code"]: each["hash"] for each in tagged(content, "$code") if "tried" not in each
    }.items():
        if code_fingerprint(*entry.split(":")) != planned:
            raise InputError(f"The code of {entry} has changed since this run was planned. Run the command again.")
    for (name, members), file in {(each["$file"], each["members"]): each for each in tagged(content, "$file")}.items():
        if not Path(name).exists():
            raise InputError(f"{name} is missing. {file['how_to_get']}")
        if members and signature(code_at(members)(Path(name))) != file["signature"]:
            raise InputError(f"{name} has changed since this run was planned. Run the command again.")


def main(folder: str) -> None:
    with refusing():
        run(Path(folder).absolute())


if __name__ == "__main__":
    main(sys.argv[1])
