"""How long a run has left. The plan's guesses give the jobs' proportions, and the finished jobs give the pace."""

from collections import defaultdict
from collections.abc import Sequence

from flowsteer.study.plan.store import Artifact

# In seconds of the plan's guesses: what any job takes to start, and how much the guessed pace counts against the seen.
START, TRUST = 1.0, 5.0
# The seconds of other rules are limits for a queue, and no guesses.
GUESSED = ("potential", "train", "tune", "sample", "evaluate")


def weight(job: Artifact) -> float:
    return START + job.work.seconds * (job.rule in GUESSED)


class Forecast:
    """Times are in seconds since the run began."""

    def __init__(self, jobs: Sequence[Artifact]) -> None:
        self.total, self.done = len(jobs), 0
        self.running: dict[Artifact, float] = {}
        self._open, self._children = set(jobs), defaultdict[Artifact, list[Artifact]](list)
        # By rule, since the guesses for training and for tuning err in their own ways.
        self._guessed, self._seen, self._taken = (defaultdict[str, float](float) for _ in range(3))
        self._whole, self._busy = sum(map(weight, jobs)), 0.0
        for job in jobs:
            self._guessed[job.rule] += weight(job)
            for parent in job.parents:
                self._children[parent].append(job)

    @property
    def share(self) -> float:
        """Of the guessed work, that which is over."""
        return min(1, max(0, 1 - sum(self._guessed.values()) / self._whole)) if self._whole else 1

    def start(self, job: Artifact, now: float) -> None:
        self.running[job] = now
        self._reopen(job)

    def finish(self, job: Artifact, now: float) -> None:
        took = now - self.running.pop(job, now)
        self._busy += took
        self._taken[job.rule] += took
        self._seen[job.rule] += weight(job)
        self.done += 1
        self._close(job)

    def fail(self, job: Artifact, now: float) -> None:
        """All that waits for it will not run, unless it is started again."""
        self._busy += now - self.running.pop(job, now)
        self._give_up(job)

    def left(self, now: float) -> float | None:
        """None until some job has shown the pace."""
        if not self.done or not now:
            return None
        usual = (sum(self._taken.values()) + TRUST) / (sum(self._seen.values()) + TRUST)
        pace = {rule: (self._taken[rule] + usual * TRUST) / (self._seen[rule] + TRUST) for rule in self._guessed}
        ran = {job: now - began for job, began in self.running.items()}
        rests = [max(0, pace[job.rule] * weight(job) - seconds) for job, seconds in ran.items()]
        waiting = sum(pace[rule] * guessed for rule, guessed in self._guessed.items())
        waiting -= sum(pace[job.rule] * weight(job) for job in ran)
        abreast = (self._busy + sum(ran.values())) / now or 1
        return max([(waiting + sum(rests)) / abreast, *rests])

    def _close(self, job: Artifact) -> None:
        if job in self._open:
            self._open.remove(job)
            self._guessed[job.rule] -= weight(job)

    def _give_up(self, job: Artifact) -> None:
        if job in self._open:
            self._close(job)
            for child in self._children[job]:
                self._give_up(child)

    def _reopen(self, job: Artifact) -> None:
        if job not in self._open:
            self._open.add(job)
            self._guessed[job.rule] += weight(job)
            for child in self._children[job]:
                self._reopen(child)


def in_words(seconds: float) -> str:
    """As roughly as it is known.

    >>> [in_words(seconds) for seconds in (2, 44, 100, 3500, 7300, 400_000)]
    ['5 s', '45 s', '2 min', '58 min', '2.0 h', '4.6 days']
    """
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:.1f} days"
