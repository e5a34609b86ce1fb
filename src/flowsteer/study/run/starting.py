"""Readies the store for a run."""

from collections.abc import Collection, Sequence

from flowsteer.study.artifacts import as_recorded, discard, provenance_of
from flowsteer.study.plan.demands import how_to_run
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.store import Artifact


def freeze_jobs(plan: Plan, jobs: Sequence[Artifact], forced: Collection[Artifact] = (), *, local: bool = True) -> None:
    """Writes each job's spec, parents first. A forced job, and all that follows from it, reuses nothing of its own."""
    store, afresh = plan.store, set(forced)
    store.remember()
    for job in jobs:
        provenance = provenance_of(job.path)
        if afresh.intersection(job.parents) or not as_recorded(job.path, provenance or {}, "noted"):
            afresh.add(job)
        if job in afresh or (provenance and not store.finished(job, now=True)):
            discard(job.path, with_shared=job in afresh)
        store.freeze(job, how_to_run(plan.config, job, local=local) | {"card_gb": store.sizer.card_gb})
