"""Makes one artifact from its spec.json. It needs no Snakemake: `python -m pdb -m flowsteer.study.job FOLDER` debugs it."""

import errno
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from filelock import FileLock

from flowsteer import runtime
from flowsteer.errors import InputError
from flowsteer.files import read_json, write_json
from flowsteer.loading import load
from flowsteer.study.devices import claim_gpus
from flowsteer.study.fingerprints import code_fingerprint, file_signature
from flowsteer.study.provenance import environment
from flowsteer.study.specs import DONE, FORMAT, PROVENANCE, SPEC, references, resolve


def run(folder: Path) -> None:
    if not (folder / SPEC).exists():
        raise InputError(f"{folder} is not a job's folder: it has no {SPEC}.")
    spec = read_json(folder / SPEC)
    os.environ["FLOWSTEER_JOB"] = f"{spec['stage']} {folder.name.rsplit('-', 2)[0]}"
    os.environ["FLOWSTEER_COMPILE"] = str(int(spec["how"]["compile"]))
    os.environ["FLOWSTEER_CHECKPOINT_SECONDS"] = str(spec["how"]["checkpoint_seconds"])
    if "FLOWSTEER_GPUS" in os.environ:
        _work_as_rank(folder, spec)
        return
    # A job that outlived its killed scheduler may still be at work here.
    with FileLock(folder / ".lock"):
        if not (folder / PROVENANCE).exists():
            _check_unchanged(spec)
            started, work = time.monotonic(), spec["work"]
            with claim_gpus(spec["how"]["gpus"], promised=spec["how"]["promised"]) as gpus:
                os.environ["FLOWSTEER_DEVICE"] = f"cuda:{gpus[0]}" if gpus else "cpu"
                if work["processes"] > 1:
                    _launch_ranks(folder, work["processes"], gpus)
                else:
                    _work(folder, spec)
            facts = {"format": FORMAT, "seconds": round(time.monotonic() - started, 2)}
            write_json(folder / PROVENANCE, facts | environment(os.environ["FLOWSTEER_DEVICE"]))
        for leftover in [*folder.glob("checkpoint*"), *folder.glob(".partial-*")]:
            leftover.unlink()
        (folder / DONE).touch()


def _work(folder: Path, spec: dict[str, Any]) -> None:
    load(spec["function"]["$code"])(folder, **resolve(spec["arguments"], folder.parents[1]))


def _launch_ranks(folder: Path, processes: int, gpus: list[int]) -> None:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*launcher, "--nproc-per-node", str(processes), "-m", "flowsteer.study.job", str(folder)]
    subprocess.run(command, env=os.environ | {"FLOWSTEER_GPUS": ",".join(map(str, gpus))}, check=True)


def _work_as_rank(folder: Path, spec: dict[str, Any]) -> None:
    import torch

    if gpus := os.environ["FLOWSTEER_GPUS"]:
        os.environ["FLOWSTEER_DEVICE"] = f"cuda:{gpus.split(',')[int(os.environ['LOCAL_RANK'])]}"
        torch.cuda.set_device(runtime.device())
    torch.distributed.init_process_group("nccl" if gpus else "gloo")
    _work(folder, spec)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def _check_unchanged(spec: dict[str, Any]) -> None:
    """The folder's name vouches for its code and data, so neither may have changed since the plan."""
    content = [spec["function"], spec["arguments"]]
    for entry, planned in {each["$code"]: each["hash"] for each in references(content, "$code")}.items():
        if code_fingerprint(entry) != planned:
            raise InputError(f"The code of {entry} has changed since this run was planned. Run the command again.")
    for name, file in {each["$file"]: each for each in references(content, "$file")}.items():
        if not Path(name).exists():
            raise InputError(f"{name} is missing. {file.get('how_to_get', '')}")
        if "signature" in file and file_signature(Path(name)) != file["signature"]:
            raise InputError(f"{name} has changed since this run was planned. Run the command again.")


def main(folder: str) -> None:
    try:
        run(Path(folder))
    except (InputError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if not full and not isinstance(error, InputError):
            raise
        advice = "The disk is full. Free some space and run the command again; nothing finished is lost."
        runtime.refuse(advice if full else str(error))


if __name__ == "__main__":
    main(sys.argv[1])
