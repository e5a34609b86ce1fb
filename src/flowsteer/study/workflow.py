"""What the Snakefile asks: which files to make, what each job waits for, and what it needs of the machine."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from flowsteer import runtime
from flowsteer.errors import InputError
from flowsteer.files import read_json
from flowsteer.study import warm
from flowsteer.study.config import BUILT_IN, declared, experiment_names, preset, read_config, resolve, selected
from flowsteer.study.plan import Plan
from flowsteer.study.publishing import ledger
from flowsteer.study.specs import DONE, PROVENANCE, SPEC, references
from flowsteer.study.store import Artifact

RULES = ("all", "data", "train", "tune", "sample", "evaluate", "report")
LONGEST_MINUTES = 24 * 60


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        try:
            runtime.refuse(str(error))
        finally:
            # Snakemake would wrap an exit in a traceback.
            sys.stdout.flush()
            os._exit(2)


class Study:
    """Only the main process plans. A cluster job parses the Snakefile again, and reads its frozen spec instead."""

    def __init__(self, config: Mapping[str, Any], *, main: bool) -> None:
        self.plan: Plan | None = None
        self.asked: list[str] = []
        self.names: dict[str, list[str]] = {}
        if not main:
            return
        with refusing():
            self.plan = Plan(read_config(config))
            for name in self.plan.config.experiments:
                if name in RULES or name in declared("targets"):
                    raise InputError(f"An experiment cannot be called {name!r}, which names a target already.")
                resolve(self.plan.config, name)
            self.names = {name: [name] for name in experiment_names(self.plan.config)}
            self.names |= {target: [name] for name in BUILT_IN for target in preset(name).get("targets", {})}

    def targets(self, name: str | None = None) -> Callable[[Any], list[str]]:
        """The files of one named target, or of the default run. Nothing is planned until Snakemake wants it."""

        def files(_: Any) -> list[str]:
            if (plan := self.plan) is None:
                return []
            with refusing():
                experiments = self.names[name] if name else selected(plan.config)
                self.asked += [each for each in experiments if each not in self.asked]
                return [str(plan.store.root / folder / DONE) for each in experiments for folder in plan.targets(each)]

        return files

    def parents(self, wildcards: Any) -> list[str]:
        """A finished artifact waits for nothing, so no file's age or absence can bring it back."""
        folder = Path(wildcards.folder)
        if (folder / PROVENANCE).exists():
            return []
        found = self._artifact(folder)
        return [str(folder.parents[1] / each / DONE) for each in (found.parents if found else _spec(folder)["parents"])]

    def priority(self, wildcards: Any) -> int:
        """Experiments finish one after another, so the first table comes early."""
        found = self._artifact(Path(wildcards.folder))
        return len(self.plan.store.artifacts) - found.order if self.plan and found else 0

    def threads(self, wildcards: Any) -> int:
        work = self._work(wildcards)
        return work["threads"] * work["processes"]

    def memory(self, wildcards: Any, attempt: int) -> int:
        work = self._work(wildcards)
        return math.ceil(1000 * work["memory_gb"] * work["processes"] * min(attempt, 3))

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Twice the estimate, and more on a retry. A longer job than the limit resumes from its checkpoint."""
        return min(LONGEST_MINUTES, attempt * math.ceil(15 + 2 * self._work(wildcards)["seconds"] / 60))

    def gpus(self, wildcards: Any) -> int:
        found = self._artifact(Path(wildcards.folder))
        how = how_to_run(self.plan, found) if self.plan and found else _spec(Path(wildcards.folder))["how"]
        return how["gpus"] * how["promised"]

    def start(self, *, local: bool) -> None:
        """Claim the results folder, refuse to start without the data, and freeze the plan.

        `local` says that jobs run on this machine, in this Python.
        """
        if (plan := self.plan) is None:
            return
        with refusing():
            plan.store.root.mkdir(parents=True, exist_ok=True)
            # The system drops this lock when its holder dies, so a killed run needs no unlocking.
            self.lock = FileLock(plan.store.root / "run.lock", thread_local=False)
            try:
                self.lock.acquire(timeout=0)
            except Timeout as error:
                raise InputError(
                    f"Another run is using {plan.results}. Wait for it, or set another results_dir."
                ) from error
            jobs = plan.store.unfinished([folder for name in self.asked for folder in plan.targets(name)])
            if missing := missing_data(jobs):
                raise InputError("Data is missing:\n" + "\n".join(f"  {path}: {how}" for path, how in missing.items()))
            for artifact in jobs:
                plan.store.freeze(artifact, how_to_run(plan, artifact))
        if local and sys.platform == "linux" and any(job.stage != "report" for job in jobs):
            warm.start()

    def finish(self) -> None:
        if (plan := self.plan) is None:
            return
        for path in (ledger(plan.results, name, "tables") for name in self.asked):
            if path.exists():
                print(f"\n{read_json(path)['headline']}")
        for path in (ledger(plan.results, name, "exports") for name in self.asked):
            for file in read_json(path)["files"] if path.exists() else ():
                print(f"\nGenerated: {plan.results / file}")
        print(
            f"\nVerdicts, tables and figures: {plan.results / 'report.html'}\nEvery number: {plan.results / 'metrics.csv'}"
        )

    def _artifact(self, folder: Path) -> Artifact | None:
        return self.plan.store.artifacts.get(f"{folder.parent.name}/{folder.name}") if self.plan else None

    def _work(self, wildcards: Any) -> Mapping[str, Any]:
        found = self._artifact(Path(wildcards.folder))
        return vars(found.work) if found else _spec(Path(wildcards.folder))["work"]


def how_to_run(plan: Plan, artifact: Artifact) -> dict[str, Any]:
    """`auto` takes a GPU where the work is worth one, and insists on it at `paper`. `cuda` always insists."""
    config, work = plan.config, artifact.work
    everywhere = work.processes if artifact.stage in ("train", "tune", "sample") else work.gpus
    gpus = {"cpu": 0, "auto": work.gpus, "cuda": everywhere}[config.device]
    promised = config.device == "cuda" or config.tier == "paper"
    return {
        "gpus": gpus,
        "promised": promised,
        "compile": config.compile,
        "checkpoint_seconds": config.checkpoint_seconds,
    }


def missing_data(jobs: list[Artifact]) -> dict[str, str]:
    files = (file for job in jobs if job.stage in ("data", "train") for file in references(job.arguments, "$file"))
    return {file["$file"]: file.get("how_to_get", "") for file in files if not Path(file["$file"]).exists()}


@cache
def _spec(folder: Path) -> dict[str, Any]:
    return read_json(folder / SPEC)
