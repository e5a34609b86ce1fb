"""How long jobs take on some number of GPUs, when each waits for its parents."""

import heapq
from collections import defaultdict
from collections.abc import Mapping

from flowsteer.study.plan.store import Artifact


def wall_seconds(gpus_of: Mapping[Artifact, int], gpus: int) -> float:
    """Of the jobs that are ready, the earliest in the plan that fits starts first, as in a run. CPUs are plenty.

    `gpus_of` has the GPUs that each job takes. None may take more than there are.
    """
    children, waits = defaultdict(list), dict.fromkeys(gpus_of, 0)
    for job in gpus_of:
        for parent in filter(waits.__contains__, job.parents):
            children[parent].append(job)
            waits[job] += 1
    ready, running = [job for job in gpus_of if not waits[job]], list[tuple[float, int, Artifact]]()
    now = 0.0
    while ready or running:
        queued, ready = sorted(ready, key=lambda job: job.order), []
        for job in queued:
            if gpus_of[job] > gpus:
                ready.append(job)
            else:
                gpus -= gpus_of[job]
                heapq.heappush(running, (now + job.work.seconds, job.order, job))
        now, _, ended = heapq.heappop(running)
        gpus += gpus_of[ended]
        for child in children[ended]:
            waits[child] -= 1
            ready += [] if waits[child] else [child]
    return now
