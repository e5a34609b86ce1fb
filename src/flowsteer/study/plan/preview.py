"""What a run would do and roughly cost, without running it or opening any public data."""

from collections.abc import Sequence

from tabulate import tabulate

from flowsteer.study.config.experiments import Study
from flowsteer.study.config.schema import Config
from flowsteer.study.plan.demands import how_to_run, missing_data
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.pretrained import has_model
from flowsteer.study.plan.store import Artifact

STAGES = ("data", "train", "tune", "sample", "evaluate", "report")
HEADER = ("experiment", "stage", "done", "to do", "GPU hours", "CPU hours", "disk GB")


def preview(study: Study, experiments: list[str]) -> str:
    plan, config, rows = Plan(study), study.config, []
    done: list[Artifact] = []
    waiting: dict[str, Artifact] = {}
    for name in experiments:
        known = len(plan.store.artifacts)
        own = [job for job in plan.store.unfinished(plan.experiment(name).last) if job.ref.folder not in waiting]
        finished = [job for job in list(plan.store.artifacts.values())[known:] if plan.store.finished(job)]
        for stage in STAGES:
            groups = [[job for job in jobs if job.stage == stage] for jobs in (finished, own)]
            rows += [[name, stage, *_figures(config, *groups)]] if any(groups) else []
        done += finished
        waiting |= {job.ref.folder: job for job in own}
    jobs = list(waiting.values())
    rows.append(["total", "", *_figures(config, done, jobs)])
    lines = [
        f"Tier {config.tier}, in {plan.results}",
        "",
        tabulate(rows, HEADER, disable_numparse=True, colalign=["left"] * 2 + ["right"] * 5),
        "",
        "A shared job counts under the first experiment that needs it. Hours and disk are for the jobs to do: rough",
        "guesses from the pace and sizes under `compute`, not measurements. CPU hours are those of jobs without a GPU.",
    ]
    if jobs:
        longest = max(jobs, key=lambda job: job.work.seconds)
        lines.append(f"The longest job takes about {_rough(longest.work.seconds / 3600)} hours: {longest.ref.folder}")
    if missing := missing_data(jobs):
        lines += ["", "Missing data:", *missing]
    if models := [name for name in sorted(plan.store.models) if jobs and not has_model(name)]:
        lines += ["", "Missing models, which `flowsteer fetch` gets:", *(f"  {name}" for name in models)]
    return "\n".join(lines)


def _figures(config: Config, done: Sequence[Artifact], waiting: Sequence[Artifact]) -> list[str]:
    gpu_seconds = cpu_seconds = 0.0
    for job in waiting:
        gpus = how_to_run(config, job)["gpus"]
        gpu_seconds += gpus * job.work.seconds
        cpu_seconds += 0 if gpus else job.work.seconds * job.work.threads * job.work.processes
    amounts = gpu_seconds / 3600, cpu_seconds / 3600, sum(job.work.bytes for job in waiting) / 1e9
    return [f"{len(done):,}", f"{len(waiting):,}", *map(_rough, amounts)]


def _rough(amount: float) -> str:
    """Two significant digits."""
    if 0 < amount < 0.1:
        return "<0.1"
    return f"{float(f'{amount:.2g}'):,.0f}" if amount >= 10 or not amount else f"{amount:.1f}"
