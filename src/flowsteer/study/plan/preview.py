"""What a run would do and roughly cost, without running it or opening any public data."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate

from flowsteer.pieces.code import deferred_imports
from flowsteer.sizing.paces import assumed_paces
from flowsteer.study.artifacts import job_name
from flowsteer.study.config.experiments import Study
from flowsteer.study.config.schema import Config
from flowsteer.study.plan.demands import how_to_run, missing_data
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.pretrained import has_model
from flowsteer.study.plan.schedule import wall_seconds
from flowsteer.study.plan.store import Artifact

with deferred_imports():
    from flowsteer.sizing.counting import count

STAGES = ("data", "train", "tune", "sample", "evaluate", "report")
HEADER = ("experiment", "stage", "done", "to do", "GPU hours", "CPU hours", "disk GB")


def preview(study: Study, experiments: list[str]) -> str:
    plan, config, rows = Plan(study), study.config, []
    plan.store.sizer.count = count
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
        _table(rows, HEADER, 2),
        "",
        "A shared job counts under the first experiment that needs it. Hours and disk are for the jobs to do.",
        "CPU hours are those of jobs without a GPU. They and the disk are rough guesses, from `compute`.",
    ]
    if any(how_to_run(config, job)["gpus"] for job in jobs):
        lines += _on_gpus(plan, experiments, jobs)
    if jobs:
        longest = max(jobs, key=lambda job: job.work.seconds)
        lines.append(f"The longest job takes about {_rough(longest.work.seconds / 3600)} hours: {longest.ref.folder}")
    if missing := missing_data(jobs):
        lines += ["", "Missing data:", *missing]
    if models := [name for name in sorted(plan.store.models) if jobs and not has_model(name)]:
        lines += ["", "Missing models, which `flowsteer fetch` gets:", *(f"  {name}" for name in models)]
    return "\n".join(lines)


def _on_gpus(plan: Plan, experiments: list[str], jobs: Sequence[Artifact]) -> list[str]:
    config, sizer = plan.config, plan.store.sizer
    gpus = {job: how_to_run(config, job)["gpus"] for job in jobs}
    counted = [job for job in jobs if gpus[job] and job.work.gpu_gb]
    share = gpu_hours(config, counted) / (gpu_hours(config, jobs) or 1)
    paces = "assumed" if sizer.paces == assumed_paces() else "measured"
    lines = [
        f"Of the GPU hours, {share:.0%} are counted from the real networks and batches, at the {paces} paces of one",
        f"{sizer.paces.card}; the rest are guesses. `flowsteer doctor` on a GPU node measures that card's paces.",
    ]
    if (most := max(gpus.values())) > config.gpu_count:
        lines += ["", f"A job takes {most} GPUs, but gpu_count is {config.gpu_count}. Lower compute.train_devices."]
    else:
        alone = {name: plan.store.unfinished(plan.experiment(name).last) for name in experiments}
        rows = []
        for name, own in sorted([*alone.items(), ("all", jobs)], key=lambda pair: gpu_hours(config, pair[1])):
            taken = {job: gpus[job] for job in own}
            days = (_rough(wall_seconds(taken, each) / 86_400) for each in (config.gpu_count, sum(taken.values())))
            rows += [[name, _rough(gpu_hours(config, own)), *days]] if any(taken.values()) else []
        header = "by itself", "GPU hours", f"days on {config.gpu_count} GPUs", "days on any number"
        lines += ["", _table(rows, header, 1)]
    return [*lines, "", *_on_memory(counted, sizer.card_gb), ""]


def _on_memory(counted: Sequence[Artifact], card_gb: float) -> list[str]:
    """The trainings that are cut into pieces, and the jobs that do not fit."""
    rows = {
        (job_name(job.path), job.work.processes, job.work.micro_batch, f"{job.work.gpu_gb:.0f}")
        for job in counted
        if 0 < job.work.micro_batch * job.work.processes < getattr(job.arguments.get("train"), "batch", 0)
    }
    lines = [_table(sorted(rows), ("in pieces", "GPUs", "micro_batch", "GB"), 1), ""] if rows else []
    if large := {job_name(job.path): job.work.gpu_gb for job in counted if job.work.gpu_gb > card_gb}:
        lines.append(f"These do not fit {card_gb:.3g} GB. Lower their sample.batch, or use a larger card:")
        return lines + [f"  {name}: {needed:.0f} GB" for name, needed in large.items()]
    return [*lines, f"Every counted job fits a card of {card_gb:.3g} GB."] if counted else []


def gpu_hours(config: Config, jobs: Iterable[Artifact]) -> float:
    return sum(how_to_run(config, job)["gpus"] * job.work.seconds for job in jobs) / 3600


def _table(rows: Sequence[Sequence[object]], header: Sequence[str], names: int) -> str:
    return tabulate(rows, header, disable_numparse=True, colalign=["left"] * names + ["right"] * (len(header) - names))


def _figures(config: Config, done: Sequence[Artifact], waiting: Sequence[Artifact]) -> list[str]:
    on_cpus = [job.work for job in waiting if not how_to_run(config, job)["gpus"]]
    cpu_seconds = sum(work.seconds * work.threads * work.processes for work in on_cpus)
    amounts = gpu_hours(config, waiting), cpu_seconds / 3600, sum(job.work.bytes for job in waiting) / 1e9
    return [f"{len(done):,}", f"{len(waiting):,}", *map(_rough, amounts)]


def _rough(amount: float) -> str:
    """Two significant digits."""
    if 0 < amount < 0.1:
        return "<0.1"
    return f"{float(f'{amount:.2g}'):,.0f}" if amount >= 10 or not amount else f"{amount:.1f}"
