"""What planned jobs ask for: devices, memory, time and files."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowsteer.domains.base import Work
from flowsteer.sizing.paces import assumed_paces, measured_paces
from flowsteer.sizing.sizer import Sizer
from flowsteer.study.config.schema import Config
from flowsteer.study.plan.store import Artifact

START_MINUTES = 15


def sizer_for(config: Config) -> Sizer:
    """At the paces that `flowsteer doctor` measured, if it has run on a GPU."""
    paces = measured_paces(Path(config.results_dir).expanduser()) or assumed_paces()
    return Sizer(paces, config.gpu_memory_gb or paces.memory_gb)


def how_to_run(config: Config, artifact: Artifact, *, local: bool = True) -> dict[str, Any]:
    """`auto` takes a GPU where the work is worth one, and insists on it at `paper`. `cuda` always insists.

    On a cluster, a GPU that was not asked for is someone else's.
    """
    work = artifact.work
    everywhere = work.processes if artifact.stage in ("train", "tune", "sample") else work.gpus
    gpus = {"cpu": 0, "auto": work.gpus, "cuda": everywhere}[config.device]
    promised = config.device == "cuda" or config.tier == "paper"
    return {
        "gpus": gpus if local or promised else 0,
        "promised": promised,
        "compile": config.compile,
        "checkpoint_seconds": config.checkpoint_seconds,
    }


def megabytes(work: Work, attempt: int) -> int:
    """Half as much again on a retry, up to double: later retries are for time."""
    return math.ceil(1000 * work.memory_gb * work.processes * min(2, (attempt + 1) / 2))


def minutes(work: Work, attempt: int) -> int:
    """Twice the estimate, and that much more on each retry."""
    return attempt * math.ceil(START_MINUTES + 2 * work.seconds / 60)


def longest_minutes(jobs: Iterable[Artifact], rule: str) -> int:
    return max(minutes(job.work, 1) for job in jobs if job.rule == rule)


def public_files(jobs: Iterable[Artifact]) -> dict[Path, str]:
    """The public files that the jobs read, each with how to get it. Planning has checked the user's own."""
    return {file.path: file.how_to_get for job in jobs for file in job.files if not file.members}


def missing_data(jobs: Iterable[Artifact]) -> list[str]:
    return [f"  {path}: {how}" for path, how in public_files(jobs).items() if not path.exists()]
