"""What the Snakefile asks: which files to make, what each job waits for, and what it needs of the machine."""

import atexit
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from flowsteer.domains.base import Work
from flowsteer.errors import InputError
from flowsteer.storage.files import read_json, write_json
from flowsteer.study.artifacts import FAILURE, SPEC
from flowsteer.study.config.experiments import Study
from flowsteer.study.plan import demands
from flowsteer.study.plan.held_up import HeldUp
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.store import Artifact
from flowsteer.study.plan.targets import target_rules
from flowsteer.study.report.digest import first_answer
from flowsteer.study.run import warm
from flowsteer.study.run.ending import INTERRUPTED, end_of_run
from flowsteer.study.run.engine import Engine, leave, plugin_name, signed
from flowsteer.study.run.failures import is_final, refusing
from flowsteer.study.run.lock import claim
from flowsteer.study.run.progress import Progress, progress_of
from flowsteer.study.run.starting import freeze_jobs

CONFIG = "FLOWSTEER_CONFIG"
UNFIT_FOR_CLUSTERS = "'\",%\\"
Wildcards = Any


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        with refusing():
            yield
    except SystemExit:
        leave(2)
    except KeyboardInterrupt:
        _interrupted()


def _interrupted(*_: object) -> None:
    print(INTERRUPTED, file=sys.stderr, flush=True)
    leave(130)


class Workflow:
    """Only the main process plans. A cluster job parses the Snakefile again, and reads its frozen spec instead.

    `snakemake` is Snakemake's object `workflow`.
    """

    def __init__(self, snakemake: Any) -> None:
        self.engine, self.rules = Engine(snakemake), dict[str, str]()
        self._awaited: dict[Artifact | None, Sequence[Artifact]] = {}
        self._progress: Progress | None = None
        self.jobs, self._left_out = list[Artifact](), ""
        self.engine.on_idle = self._idle
        self.priority, self.threads, self.folder = map(signed, (self._priority, self._threads, self._folder))
        self.resources: dict[str, object] = {name: signed(function) for name, function in self._resources().items()}
        if self.engine.shows_no_jobs:
            # Nothing would show or use them, and asking for them is a seventh of a large dry run.
            self.resources, self.threads = {"nodes": 1}, 1  # type: ignore[assignment]
        if not self.engine.is_main:
            return
        # A DAG is millions of small objects that all stay, and the collector would scan them again and again,
        # and take them apart at the end.
        gc.set_threshold(2_000_000)
        atexit.register(gc.freeze)
        # Until a job starts there is nothing to tidy up, and Snakemake would put Ctrl-C off until the plan is made.
        signal.signal(signal.SIGINT, _interrupted)
        with _refusing():
            files, pairs = json.loads(os.environ.pop(CONFIG, "[[], []]"))
            given = self.engine.config_sources()
            self.study = Study.read([*map(Path, files), *given[0]], [*pairs, *given[1]])
            if set("{}") & set(str(self.study.results)):
                raise InputError("Snakemake takes braces in results_dir for a wildcard. Use another folder, or a link.")
            self.plan, self.rules = Plan(self.study), target_rules(self.study)
            for name in self.study.config.experiments:
                self.study.resolve(name)

    @cached_property
    def asked(self) -> list[str]:
        targets = self.engine.targets()
        named = [experiment for rule, experiment in self.rules.items() if rule in targets]
        return list(dict.fromkeys(named + (self.study.selected() if "all" in targets or not named else [])))

    def targets(self, _: Wildcards) -> list[str]:
        """Nothing is planned until Snakemake wants it. A run leaves out what lacks its data, and a dry run does not."""
        if not self.engine.is_main:
            return []
        wanted = self._last
        if self.engine.runs_jobs and (held_up := HeldUp(self.plan, wanted)).jobs:
            wanted, self._left_out = held_up.possible(wanted), held_up.described(self.asked)
        return [job.output for job in wanted]

    def made_by(self, *rules: str) -> Callable[[Wildcards], list[str]]:
        """A job's inputs from these rules."""
        return signed(lambda wildcards: [job.output for job in self._inputs(self._job(wildcards)) if job.rule in rules])

    def start(self) -> None:
        """Claim the results folder, refuse a job that was asked for without its data, and freeze the plan."""
        if not self.engine.is_main:
            return
        store, local, forced = self.plan.store, self.engine.is_local, self.engine.to_run()
        self.jobs = [job for job in store.artifacts.values() if job.output in forced]
        with _refusing():
            if not local and (marks := set(str(self.study.results)) & set(UNFIT_FOR_CLUSTERS)):
                raise InputError(
                    f"Snakemake cannot hand a cluster job a path with {' or '.join(sorted(marks))} in it, as "
                    f"{self.study.results} has. Set results_dir to another folder, or to a link to this one."
                )
            if missing := demands.missing_data(self.jobs):
                raise InputError("\n".join(["Data is missing:", *missing]))
            self.lock = claim(self.study.results)
            afresh = [job for job in self.jobs if forced[job.output] or job in self._redone]
            freeze_jobs(self.plan, self.jobs, afresh, local=local)
        if self._left_out and self.jobs:
            print(self._left_out, file=sys.stderr, flush=True)
        self.engine.is_final = lambda output: is_final(Path(output).parent)
        self.engine.take_over(
            {rule: demands.longest_minutes(self.jobs, rule) for rule in {job.rule for job in self.jobs}}
        )
        if self.engine.shows_progress:
            self.engine.on_job = self._progress = progress_of(self.jobs, self._news)
        if (
            local
            and sys.platform == "linux"
            and self.engine.same_python
            and any(job.stage != "report" for job in self.jobs)
        ):
            warm.start()

    def finish(self, *, whole: bool) -> None:
        """`whole` is false where a job failed, or the run was interrupted."""
        if not self.engine.is_main:
            return
        if self._progress:
            self._progress.close()
        with _refusing():
            for job in self.jobs:
                cause = None if self.engine.interrupted else self.engine.errors.get(job.output)
                if cause and not (job.path / FAILURE).exists():
                    write_json(job.path / FAILURE, {"cause": cause, "refusal": False})
            whole, interrupted = whole and not self._left_out, self.engine.interrupted
            status = end_of_run(self.plan, self.asked, self.jobs, whole=whole, interrupted=interrupted)
            if self._left_out and not interrupted:
                raise InputError(f"{self._left_out}\nOnce it is in place, the same command does what is left.")
        if status:
            leave(status)

    def _idle(self) -> None:
        if not self._left_out:
            print("Nothing to be done: these results are up to date.", file=sys.stderr, flush=True)
        self.finish(whole=True)

    def _news(self, job: Artifact) -> str:
        """Where several experiments run, each gives its answer as soon as it has one."""
        return first_answer(read_json(Path(job.output))) if job.rule == "tables" and len(self.asked) > 1 else ""

    @cached_property
    def _last(self) -> list[Artifact]:
        with _refusing():
            last = self.plan.targets(self.asked)
        self.plan.store.own.probe.close()
        return last

    @cached_property
    def _redone(self) -> set[Artifact]:
        """Forcing an experiment tunes, samples and scores its rows again. Its models, which others may share, stay."""
        forced = self.engine.forced()
        names = self.asked if "all" in forced else [name for rule, name in self.rules.items() if rule in forced]
        scores = [job for name in names for job in self.plan.experiment(name).last[0].parents]
        return {job for each in scores for job in (each, *each.parents) if job.rule in ("tune", "sample", "evaluate")}

    @cached_property
    def _by_wildcards(self) -> dict[tuple[str, str], Artifact]:
        ledgers = {
            (job.rule, Path(job.output).name.partition(".")[0]): job for job in self._last if job.stage == "report"
        }
        return {("", str(job.path)): job for job in self.plan.store.artifacts.values()} | ledgers

    def _inputs(self, job: Artifact | None) -> Sequence[Artifact]:
        """In a plain run, only what it has yet to wait for. So no file's age or absence brings a finished job back."""
        if job not in self._awaited and job is not None:
            finished = self.plan.store.finished
            if not finished(job) or job in self._redone:
                self.engine.force(job.output)
            waiting = [] if finished(job) else [each for each in job.parents if not finished(each)]
            implied = {each for parent in waiting for each in parent.parents}
            self._awaited[job] = (
                job.parents if self.engine.whole_graph else [each for each in waiting if each not in implied]
            )
        return self._awaited.get(job, ())

    def _job(self, wildcards: Wildcards) -> Artifact | None:
        if not self.engine.is_main:
            return None
        kind = wildcards.get("kind")
        return self._by_wildcards.get((kind, wildcards.get("experiment", kind)) if kind else ("", wildcards.folder))

    def _folder(self, wildcards: Wildcards) -> str:
        return str(job.path) if (job := self._job(wildcards)) else wildcards.get("folder", "")

    def _priority(self, wildcards: Wildcards) -> int:
        """Experiments finish one after another, so the first table comes early. Users' files are checked first."""
        if (job := self._job(wildcards)) is None:
            return 0
        return len(self.plan.store.artifacts) * (1 + (job.stage == "data" and bool(job.files))) - job.order

    def _threads(self, wildcards: Wildcards) -> int:
        return (work := self._work(wildcards)).threads * work.processes

    def _resources(self) -> dict[str, Callable[..., object]]:
        found: dict[str, Callable[..., object]] = {
            "mem_mb": lambda wildcards, attempt: demands.megabytes(self._work(wildcards), attempt),
            "runtime": lambda wildcards, attempt: demands.minutes(self._work(wildcards), attempt),
            "gpu": self._gpus,
        }
        # Of a profile's default-resources, these two are for the jobs with a GPU alone.
        site = self.engine.default_resources()
        if "gpu_model" in site:
            found["gpu_model"] = lambda wildcards: plugin_name(site["gpu_model"]) if self._gpus(wildcards) else ""
        if "gpu_partition" in site:
            found["slurm_partition"] = lambda wildcards: site.get(
                "gpu_partition" if self._gpus(wildcards) else "slurm_partition", ""
            )
        return found

    def _gpus(self, wildcards: Wildcards) -> int:
        job = self._job(wildcards)
        how = demands.how_to_run(self.study.config, job) if job else _spec(wildcards.folder)["how"]
        return how["gpus"] * how["promised"]

    def _work(self, wildcards: Wildcards) -> Work:
        return job.work if (job := self._job(wildcards)) else Work(**_spec(wildcards.folder)["work"])


@cache
def _spec(folder: str) -> dict[str, Any]:
    return read_json(Path(folder) / SPEC)
