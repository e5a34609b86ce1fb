"""Scores the low-dimensional tasks against exact samples of p exp(-J)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.shared.case import REFERENCE_DRAWS, Baselines, Outputs, Scorer, Scores
from flowsteer.domains.toy.tasks import MakeTask, open_task
from flowsteer.domains.toy.tilting import tilted
from flowsteer.energy import Energy
from flowsteer.metrics.contraction import contraction_rate, pair_rate, relative_distance
from flowsteer.metrics.mmd import mmd, spread
from flowsteer.metrics.wasserstein import wasserstein2
from flowsteer.randomness import generator

OVERSAMPLING = 32
SHOWN = 1024
TRAILS_SHOWN = 48
MMD_POINTS = 1024
LANDSCAPE_SIDE = 96
MOST_PATHS = 2048


@dataclass(frozen=True)
class ToyScorer(Scorer):
    """`learned` is the energy that the row's method sees, where that is not the true one."""

    task: MakeTask
    truth: Callable[[], Energy]
    learned: Callable[[], Energy] | None = None

    def criterion(self, outputs: Outputs) -> float:
        """W2 from few points rewards shrunken samples in many dimensions, so MMD chooses there."""
        samples = outputs["samples"]
        return wasserstein2(samples, self._seen) if samples.shape[1] <= 3 else mmd(samples, self._seen)

    def score(self, outputs: Outputs) -> Scores:
        trail, times = outputs["trail"], outputs["trail_times"]
        scores = self._fidelity(outputs["samples"]) | Scores({}, {"trail": trail[:TRAILS_SHOWN, :, :2]})
        if self.learned and trail.shape[-1] == 2:
            scores |= Scores({}, _landscape(self.learned(), self._real))
        if len(trail) == self.case.count:
            curve = torch.tensor([wasserstein2(states, self._real) for states in trail.unbind(1)])
            scores |= Scores(
                {"w2_over_time": float(torch.trapezoid(curve, times))}, {"w2": torch.stack([times, curve])}
            )
        if len(outputs.get("paths", ())):
            scores |= _contraction(outputs["paths"][:MOST_PATHS], float(times[-1]))
        return scores

    def baselines(self) -> Baselines:
        task = open_task(self.task)
        for draw in range(REFERENCE_DRAWS):
            samples = tilted(task.target, self._energy)(self.case.count, generator("reference", draw))
            scores = self.at_seed(draw)._fidelity(samples)
            if draw == 0:
                scores |= Scores({}, {"source": task.source.sample(SHOWN, generator("shown"))[:, :2]})
                scores |= Scores({}, _landscape(self._energy, self._real) if self._real.shape[1] == 2 else {})
            yield "reference", scores

    @cached_property
    def _energy(self) -> Energy:
        return self.truth()

    @cached_property
    def _real(self) -> Tensor:
        return self._target(self._energy)

    @cached_property
    def _seen(self) -> Tensor:
        """Tuning sees only the energy that the method sees, so a learned one gets no help from the true one."""
        return self._target(self.learned()) if self.learned else self._real

    def _target(self, energy: Energy) -> Tensor:
        """Exact samples, stratified by mode, so that chance in their own mode masses does not blur every score."""
        target = open_task(self.task).target
        pool = tilted(target, energy)(OVERSAMPLING * self.case.count, self.case.target_generator())
        if hasattr(target, "means"):
            pool = pool[_mode(pool, target.means).argsort(stable=True)]
        return pool[OVERSAMPLING // 2 :: OVERSAMPLING].clone()

    def _fidelity(self, samples: Tensor) -> Scores:
        real, energy = self._real, self._energy
        metrics = {
            "w2": wasserstein2(samples, real),
            "mmd": mmd(samples[:MMD_POINTS], real[:: max(1, len(real) // MMD_POINTS)]),
            "spread": spread(samples, real),
            "mean_v": float(energy.above_floor(energy(samples.to(runtime.device()))).mean()),
        }
        if (means := getattr(open_task(self.task).target, "means", None)) is not None:
            masses = [_mode(points, means).bincount(minlength=len(means)) / len(points) for points in (samples, real)]
            metrics["mode_error"] = float((masses[0] - masses[1]).abs().sum() / 2)
        return Scores(metrics, {"shown": samples[:SHOWN, :2]}, compared=lambda: [(samples, real)])


def _mode(points: Tensor, means: Tensor) -> Tensor:
    return torch.cdist(points, means).argmin(1)


def _contraction(paths: Tensor, until: float) -> Scores:
    (one, other), times = paths.unbind(1), torch.linspace(0, until, paths.shape[2])
    relative = relative_distance(one, other)
    metrics = {
        "distance_left": float(relative[-1]),
        "contraction_rate": contraction_rate(relative, times),
        "pair_rate": pair_rate(one, other, times),
    }
    return Scores(metrics, {"distance_left": torch.stack([times, relative])})


def _landscape(energy: Energy, points: Tensor) -> dict[str, Tensor]:
    reach = 1.25 * points.abs().max()
    axis = torch.linspace(-reach, reach, LANDSCAPE_SIDE)
    values = energy.above_floor(energy(torch.cartesian_prod(axis, axis).to(runtime.device())))
    return {"landscape": values.view(LANDSCAPE_SIDE, LANDSCAPE_SIDE).T, "landscape_axis": axis}
