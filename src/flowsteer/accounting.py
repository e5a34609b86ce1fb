"""The accounts of sampling: network calls, seconds, and whether V does what a projection promises."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from flowsteer.fields import dot, flat
from flowsteer.projection import Descent, Variant, cs_strict

ROUNDING = 1e-4
HELD_VALUES = 1 << 24


@dataclass
class CallCounter:
    """Counts the samples that pass forward and backward through the networks that it wraps.

    >>> counter = CallCounter()
    >>> _ = counter.counted(torch.nn.Identity())(torch.zeros(5, 2))
    >>> counter.forward
    5
    """

    forward: int = 0
    backward: int = 0

    def counted(self, network: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def call(x: Tensor, *rest: object) -> Tensor:
            self.forward += len(x)
            output = network(x, *rest)
            if output.requires_grad:
                output.register_hook(self._count_backward)
            return output

        return call

    def _count_backward(self, gradient: Tensor) -> None:
        self.backward += len(gradient)


def clock(device: torch.device) -> float:
    """Seconds of finished work. On a CPU it is this thread's time, so that a busy machine does not inflate it."""
    if device.type == "cpu":
        return time.thread_time()
    torch.accelerator.synchronize(device)
    return time.perf_counter()


class Stopwatch:
    """Adds up the seconds of several blocks. A GPU notes the times itself, so only `seconds` waits for it."""

    def __init__(self) -> None:
        self._on_cpu, self._marks = 0.0, list[tuple[torch.Event, torch.Event]]()

    @contextmanager
    def running(self, device: torch.device) -> Iterator[None]:
        if device.type == "cpu":
            started = clock(device)
            yield
            self._on_cpu += clock(device) - started
            return
        start, end = (torch.Event(device, enable_timing=True) for _ in range(2))
        start.record()
        yield
        end.record()
        self._marks.append((start, end))

    def seconds(self) -> float:
        for _, end in self._marks:
            end.synchronize()
        return self._on_cpu + sum(start.elapsed_time(end) for start, end in self._marks) / 1000


@dataclass
class Monitor:
    """Counts steps where the rate was limited, where the velocity broke the variant's inequality, and where V rose.

    Steps are held back and judged in bulk, on a separate clock, so that watching is not charged to the method.
    The counts stay on the device until `finish` adds them to `totals`.
    """

    descent: Descent
    variant: Variant
    totals: Counter[str] = field(default_factory=Counter)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    _counts: dict[str, Tensor] = field(default_factory=dict)
    _held: list[tuple[Tensor, Tensor, Tensor]] = field(default_factory=list)
    _previous: Tensor | None = None

    def observe(self, x: Tensor, t: Tensor, velocity: Tensor) -> None:
        self._held.append((x, t, velocity))
        if len(self._held) * x.numel() > HELD_VALUES:
            with self.stopwatch.running(x.device):
                self._judge()

    @torch.no_grad()
    def finish(self, samples: Tensor) -> None:
        with self.stopwatch.running(samples.device):
            self._judge()
            self._compare(self.descent.energy.above_floor(self.descent.energy(samples)))
            self.totals.update({name: int(count) for name, count in self._counts.items()})
        self._counts, self._previous = {}, None

    @torch.no_grad()
    def _judge(self) -> None:
        for x, t, velocity in self._held:
            demand = self.descent.under(self.variant)(x, t)
            # Rounding is relative to the velocity before its correction, which may have left almost none of it.
            slack = ROUNDING * (dot(velocity, velocity).sqrt() + self.descent.limit(x))
            broken = flat(dot(velocity, demand.direction) + demand.speed > slack).any(1)
            if self.variant is cs_strict:
                broken |= flat(velocity * demand.direction > slack).any(1)
            self.totals["steps"] += len(x)
            self._count("violations", broken)
            self._count("limited", demand.limited)
            self._compare(demand.value)
        self._held.clear()

    def _compare(self, value: Tensor) -> None:
        if self._previous is not None:
            self._count("ascents", value > self._previous * (1 + 1e-6))
        self._previous = value

    def _count(self, name: str, happened: Tensor) -> None:
        self._counts[name] = self._counts.get(name, 0) + happened.sum()
