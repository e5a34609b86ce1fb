"""Puts a guidance, a projection and the sampler together on a domain's problem, and keeps the accounts."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from flowsteer.accounting import CallCounter, Monitor, clock
from flowsteer.energy import Energy
from flowsteer.fields import Field, flat, per_sample
from flowsteer.guidance.selection import Selection
from flowsteer.pieces.code import call_with, needs_of
from flowsteer.precision import in_precision, tf32
from flowsteer.projection import Constraint, Descent, projected
from flowsteer.randomness import Sampler, draw_rows
from flowsteer.samplers.loop import Loop
from flowsteer.sampling import Diverged, Solver, sample
from flowsteer.settings import Solving

LARGEST_SANE_VALUE = 1e4
REPORTED = "reported "


@dataclass(frozen=True)
class Problem:
    """One batch to generate.

    Args:
        rows: the samples' numbers. With `key` they fix the noise, whatever the method and the batch size.
        offers: what a guidance may need, by name: `field` always; `energy`, `unconditional`, `source` and so on.
        typical_speed: the root mean square of |x1 - x0| over independent pairs; it sets the speed limit.
        free, given: coordinates where `free` is zero start at `given` and stay there.
        drift: an extra velocity that no guidance or projection touches, such as Langevin noise.
        watched: whether the monitor counts this batch's steps. It changes no sample.
        matched: turns the noise that `start` gives these samples into that of a matched source.
        alike: all samples share one field and one energy.
    """

    rows: Tensor
    key: tuple[object, ...]
    start: Sampler
    offers: Mapping[str, Any]
    typical_speed: float
    free: Tensor | None = None
    given: Tensor | None = None
    drift: Field | None = None
    watched: bool = True
    matched: Callable[[Tensor], Tensor] | None = None
    alike: bool = False

    def hold(self, x: Tensor) -> Tensor:
        return x if self.free is None or self.given is None else torch.where(self.free > 0, x, self.given)

    def noise(self, candidate: int, device: torch.device) -> Tensor:
        noise = draw_rows(self.start, self.rows, *self.key, candidate)
        return self.hold((self.matched(noise) if self.matched else noise).to(device))


@dataclass
class Steering:
    """One row of a table: a guidance with its settings bound, a projection and a solver.

    `solver` is the function that `solving` names, and is needed only for one of a user's own. `forgiven` is how many
    samples may run away, beyond any data, before the whole row counts as diverged. Unless it is `watched`, no monitor
    counts its steps.
    """

    guidance: Callable[..., Field | Selection | Tensor]
    constraint: Constraint = field(default_factory=Constraint)
    solving: Solving = field(default_factory=Solving)
    solver: Solver | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    counter: CallCounter = field(default_factory=CallCounter)
    totals: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    trail: dict[str, Tensor] = field(default_factory=dict)
    forgiven: int = 0
    watched: bool = True

    def counted(self, network: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Domains pass each velocity or guidance network through this. Only the network runs in lower precision."""
        return self.counter.counted(in_precision(network, self.solving.precision))

    @torch.no_grad()
    def run(self, problem: Problem) -> Tensor:
        """Generate one batch. `trail` then holds the paths of those of its samples that are numbered lowest."""
        # Offers are made on demand, and loading a network is no cost of the method.
        offers = {need: problem.offers[need] for need in (*needs_of(self.guidance), "energy") if need in problem.offers}
        started = clock(self.device)
        with tf32(self.device, enabled=False):
            if "loop" in needs_of(self.guidance):
                samples, watching = self._delegate(offers, problem), 0.0
            else:
                samples, watching = self._follow(call_with(self.guidance, offers), problem)
        self.seconds += clock(self.device) - started - watching
        self.totals.update(samples=len(samples))
        return samples if samples.abs().max() < LARGEST_SANE_VALUE else self._without_runaways(samples, problem)

    def accounts(self) -> dict[str, float]:
        """Sums, which add up over batches and shards. `costs` turns them into metrics."""
        calls = {"forward": self.counter.forward, "backward": self.counter.backward, "seconds": self.seconds}
        return {**self.totals, **calls}

    def _without_runaways(self, samples: Tensor, problem: Problem) -> Tensor:
        """Each is scored as the noise that it started from. Leaving it out would flatter its row."""
        sane = flat(samples).abs().amax(1) < LARGEST_SANE_VALUE
        self.totals["runaways"] += int((~sane).sum())
        if self.totals["runaways"] > self.forgiven:
            raise Diverged("the samples are not finite, or far beyond any data")
        trail = self.trail["trail"]
        self.trail["trail"] = torch.where(per_sample(sane[: len(trail)], trail), trail, trail[:, :1])
        return torch.where(per_sample(sane, samples), samples, problem.noise(0, self.device))

    def _delegate(self, offers: dict[str, Any], problem: Problem) -> Tensor:
        """To a sampler. It takes its own steps, so there is no path to watch or to keep."""
        if problem.drift is not None or self.solving.until != 1:
            raise ValueError("A sampler runs a flow from t = 0 to 1, and this problem has other times or a drift.")
        noise = problem.noise(0, self.device)
        shape, steps = tuple(noise.shape[1:]), self.solving.steps
        loop = Loop(problem.rows, shape, steps, problem.key, self.device, problem.alike, noise)
        if problem.free is not None and (flow := offers.get("field")):
            offers = offers | {"field": lambda x, t: flow(problem.hold(x), t)}
        samples = call_with(self.guidance, offers | {"loop": loop})
        if not isinstance(samples, Tensor) or samples.shape != noise.shape:
            raise ValueError(f"A guidance that needs `loop` returns its samples, of shape {tuple(noise.shape)}.")
        self.totals.update({REPORTED + name: float(values.sum()) for name, values in loop.reported.items()})
        self.trail = {"trail": noise.new_empty(0, 2, *shape), "trail_times": loop.times[[0, -1]]}
        return problem.hold(samples)

    def _follow(self, guided: Field | Selection, problem: Problem) -> tuple[Tensor, float]:
        """The samples, and the seconds spent on watching them."""
        selection = guided if isinstance(guided, Selection) else None
        steered, monitor = self._constrain(guided.field if isinstance(guided, Selection) else guided, problem)
        runs = [self._integrate(steered, monitor, problem, n) for n in range(selection.candidates if selection else 1)]
        samples, path, times = runs[0]
        if selection:
            finished = torch.stack([run[0] for run in runs], 1)
            uniform = draw_rows(lambda n, chance: torch.rand(n, generator=chance), problem.rows, *problem.key, "pick")
            picked = selection.pick(finished, uniform.to(self.device))
            samples = finished[torch.arange(len(picked)), picked]
            if len({len(run[2]) for run in runs}) == 1:
                followed = picked[problem.rows.to(self.device) < self.solving.trail_samples]
                path = torch.stack([run[1] for run in runs], 1)[torch.arange(len(followed)), followed]
        self.totals.update(monitor.totals if monitor else {})
        self.trail = {"trail": path, "trail_times": times}
        return samples, monitor.stopwatch.seconds() if monitor else 0.0

    def _constrain(self, guided: Field, problem: Problem) -> tuple[Field, Monitor | None]:
        free, energy = problem.free, problem.offers.get("energy")
        held = guided if free is None else lambda x, t: guided(x, t) * free
        if not isinstance(energy, Energy):
            return held, None
        variant, delta, margin = self.constraint.variant, self.constraint.delta, self.constraint.margin
        limit = self.constraint.speed_limit * problem.typical_speed
        corrected = projected(held, energy, variant=variant, delta=delta, speed_limit=limit, free=free, margin=margin)
        watched = self.watched and problem.watched and energy.differentiable
        return corrected, Monitor(Descent(energy, delta, limit, free, margin), variant) if watched else None

    def _integrate(
        self, steered: Field, monitor: Monitor | None, problem: Problem, candidate: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        noise = problem.noise(candidate, self.device)
        followed = int((problem.rows < self.solving.trail_samples).sum())
        states, times, drift = [], [], problem.drift

        def observe(x: Tensor, t: Tensor, velocity: Tensor) -> None:
            states.append(x[:followed].clone())
            times.append(t)
            if monitor:
                monitor.observe(x, t, velocity if drift is None else velocity - drift(x, t))

        samples = sample(
            steered if drift is None else lambda x, t: steered(x, t) + drift(x, t),
            noise,
            steps=self.solving.steps,
            solver=self.solver or self.solving.solver,
            until=self.solving.until,
            tolerance=self.solving.tolerance,
            observe=observe,
        )
        if monitor:
            monitor.finish(samples)
        states.append(samples[:followed])
        times.append(torch.full_like(times[0], self.solving.until))
        kept = torch.linspace(0, len(times) - 1, self.solving.trail_times).round().long().unique().tolist()
        return samples, torch.stack([states[at] for at in kept], 1), torch.stack([times[at] for at in kept])


def costs(accounts: Mapping[str, float]) -> dict[str, float]:
    """Calls a sample, seconds in all, the monitor's three shares of all steps, and the means of a sampler's reports."""
    metrics = {
        "network_calls": accounts["forward"] / accounts["samples"],
        "backward_calls": accounts["backward"] / accounts["samples"],
        "seconds": accounts["seconds"],
    }
    for name in (each for each in accounts if each.startswith(REPORTED)):
        metrics.setdefault(name.removeprefix(REPORTED), accounts[name] / accounts["samples"])
    metrics |= {"runaways": accounts["runaways"]} if accounts.get("runaways") else {}
    if accounts.get("steps"):
        shares = {"violation_rate": "violations", "limited_rate": "limited", "ascent_rate": "ascents"}
        metrics |= {name: accounts.get(count, 0) / accounts["steps"] for name, count in shares.items()}
    return metrics
