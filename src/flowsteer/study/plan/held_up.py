"""The part of a plan that has to wait for public data which is not in place. The rest can run without it."""

from collections.abc import Sequence

from flowsteer.study.plan.demands import missing_data
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.store import Artifact


class HeldUp:
    """Of all that the `last` jobs need, `jobs` are those that read a missing file, or wait for one that does."""

    def __init__(self, plan: Plan, last: Sequence[Artifact]) -> None:
        self.plan, self.jobs = plan, dict[Artifact, None]()
        for job in plan.store.unfinished(last):
            if any(parent in self.jobs for parent in job.parents) or missing_data([job]):
                self.jobs[job] = None

    def possible(self, last: Sequence[Artifact]) -> list[Artifact]:
        """The jobs to end with instead: as near to `last` as the data allows."""
        wanted = [*last, *(parent for job in self.jobs for parent in job.parents)]
        return [job for job in dict.fromkeys(wanted) if job not in self.jobs]

    def described(self, experiments: Sequence[str]) -> str:
        """Each experiment that waits, with its data sets that do; and each missing file, with how to get it."""
        waiting = []
        for name in experiments:
            scores = (job for job in self.plan.experiment(name).scores if job in self.jobs)
            datasets = dict.fromkeys(row.label.keys["dataset"] for job in scores for row in job.arguments["rows"])
            waiting += [f"{name} ({', '.join(datasets)})"] if datasets else []
        return "\n".join([f"Data is missing, so this run leaves out {', '.join(waiting)}:", *missing_data(self.jobs)])
