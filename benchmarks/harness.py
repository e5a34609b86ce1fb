"""Timing and reporting that the benchmarks share. Every figure is a ratio of two timings from the same run."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Row:
    """One piece of work, timed for us and for a peer. `target` is the least ratio that counts as met."""

    work: str
    peer: str
    ours_seconds: float
    peer_seconds: float
    target: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.ours_seconds

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


def best_of(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The least process CPU time of `repeats` calls on one BLAS and OpenMP thread, and the last call's result."""
    from threadpoolctl import threadpool_limits  # The GPU benchmarks run without it.

    if repeats < 1:
        raise ValueError(f"repeats must be at least 1, not {repeats}")
    seconds = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            result = work()
            seconds.append(time.process_time() - start)
    return min(seconds), result


def print_table(rows: Iterable[Row]) -> list[Row]:
    """Print a Markdown table, each row as soon as it is measured, and return the rows."""
    print("| work | against | ours (ms) | theirs (ms) | ratio | target | met |\n|---|---|--:|--:|--:|--:|---|")
    printed = []
    for row in rows:
        print(
            f"| {row.work} | {row.peer} | {row.ours_seconds * 1e3:,.2f} | {row.peer_seconds * 1e3:,.2f} "
            f"| {row.ratio:.2f}x | {row.target:.3g}x | {'yes' if row.met else '**no**'} |",
            flush=True,
        )
        printed.append(row)
    return printed
