"""`python -m benchmarks.rehearsal [images] [cells]`: the jobs that follow the data's size, at a tenth and at all of it.

The plan's own jobs run on generated inputs. Each is killed once just after it has saved progress, and started again.
"""

import itertools
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.rehearsal_data import cells, images
from flowsteer.storage import files
from flowsteer.storage.arrays import read_arrays
from flowsteer.study import job
from flowsteer.study.config.experiments import Study
from flowsteer.study.config.reading import Typed
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.store import Artifact
from flowsteer.study.run.starting import freeze_jobs

CASES = {"images": images, "cells": cells}
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["torch", "torch._dynamo", __name__])


class Kill(NamedTuple):
    """A job is killed when it has saved a file like `pattern` this many `times`."""

    pattern: str
    times: int = 1


# By the module of a job's function. A progress file is first written before any work.
KILLS = {
    "imaging.prepare": Kill("progress.json", 2),
    "imaging.encode": Kill("progress.json", 2),
    "imaging.features": Kill("*.safetensors"),
    "cells.prepare": Kill("genes.json"),
    "jobs.semidiscrete": Kill("checkpoint*"),
    "run.scoring": Kill("scores/*/*"),
}


@dataclass(frozen=True)
class Use:
    """What one process took."""

    seconds: float
    megabytes: float
    killed: bool


def rehearse(
    experiment: dict[str, Any], results: Path, save_seconds: float, *, killing: bool = True, whole_fit: bool = False
) -> Iterator[tuple[Artifact, list[Use]]]:
    """Runs the jobs up to the rows' scores, and yields those of `KILLS`, each with its attempts.

    A whole semi-discrete fit compares every point with millions of draws. Without `whole_fit`, it is killed after its
    first step and again after its second, and what would follow from it is left out.
    """
    config = {"results_dir": str(results), "checkpoint_seconds": save_seconds, "experiments": {"mine": experiment}}
    plan = Plan(Study(Typed(config)))
    jobs, undone = plan.store.unfinished(plan.experiment("mine").scores), set[Artifact]()
    freeze_jobs(plan, jobs)
    for each in jobs:
        if undone.intersection(each.parents):
            undone.add(each)
        elif (kill := KILLS.get(stage_of(each))) is None or not killing:
            _attempt(each.path, None)
        elif each.rule == "potential" and not whole_fit:
            undone.add(each)
            steps, uses = [], []
            for _ in range(2):
                uses.append(_attempt(each.path, kill))
                steps.append(read_arrays(next(each.path.glob("checkpoint*")))[1]["facts"]["step"])
            if steps != [1, 2]:
                raise RuntimeError(f"The fit was killed after the steps {steps}, not after 1 and 2.")
            yield each, uses
        else:
            yield each, [_attempt(each.path, kill), _attempt(each.path, None)]


def stage_of(artifact: Artifact) -> str:
    return ".".join(artifact.function.module.split(".")[-2:])


def _attempt(folder: Path, kill: Kill | None) -> Use:
    ours, theirs = FORKS.Pipe(duplex=False)
    (process := FORKS.Process(target=_work, args=(Path(folder), kill, theirs))).start()
    process.join()
    if not ours.poll():
        raise RuntimeError(f"{folder} failed with status {process.exitcode}.")
    return Use(*ours.recv(), killed=process.exitcode == -signal.SIGKILL)


def _work(folder: Path, kill: Kill | None, answer: Connection) -> None:
    put_in_place, saves = files.put_in_place, itertools.count(1)

    def report() -> None:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        answer.send((usage.ru_utime + usage.ru_stime, usage.ru_maxrss * job.RSS_BYTES / 1e6))

    def save_and_die(temporary: Path, path: Path) -> None:
        put_in_place(temporary, path)
        if kill and path.match(kill.pattern) and next(saves) == kill.times:
            report()
            os.kill(os.getpid(), signal.SIGKILL)

    files.put_in_place = save_and_die
    job.run(folder)
    report()


def main(names: list[str]) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| job | a tenth (s) | whole (s) | ratio | a tenth (MB) | whole (MB) |\n|---|--:|--:|--:|--:|--:|")
    for name in names:
        found: dict[str, list[list[Use]]] = {}
        for share in (0.1, 1):
            with tempfile.TemporaryDirectory() as folder:
                for each, uses in rehearse(CASES[name](Path(folder), share), Path(folder, "results"), 2 * share):
                    found.setdefault(job.job_name(each.path), []).append(uses)
                    print(f"{name} at {share}: {job.job_name(each.path)}: {uses}", file=sys.stderr, flush=True)
        for stage, sizes in found.items():
            seconds = [sum(use.seconds for use in uses) for uses in sizes]
            peaks = [f"{max(use.megabytes for use in uses):,.0f}" for uses in sizes]
            figures = [*(f"{each:,.1f}" for each in (*seconds, seconds[1] / seconds[0])), *peaks]
            print(f"| {stage} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
