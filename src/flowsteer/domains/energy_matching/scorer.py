"""Scores Energy Matching along its whole path, to find when it first comes near the data, and near its own end."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowsteer.domains.shared.case import REFERENCE_DRAWS, Baselines, Outputs, Scorer, Scores
from flowsteer.domains.toy.tasks import MakeTask, open_task
from flowsteer.metrics.mmd import mmd, spread
from flowsteer.metrics.wasserstein import wasserstein2
from flowsteer.randomness import generator

TRAILS_SHOWN = 48


@dataclass(frozen=True)
class ArrivalScorer(Scorer):
    task: MakeTask
    threshold: float = 0.0

    def criterion(self, outputs: Outputs) -> float:
        return wasserstein2(outputs["samples"], self._real)

    def score(self, outputs: Outputs) -> Scores:
        """A run that never reaches the threshold is charged all of its steps, and has `reached` at 0."""
        trail, times = outputs["trail"], outputs["trail_times"]
        curve = torch.tensor([wasserstein2(states, self._real[: len(states)]) for states in trail.unbind(1)])
        # Lyapunov Guidance's Figure 7 measures the distance to the converged samples, whatever those are.
        to_end = torch.tensor([*(wasserstein2(states, trail[:, -1]) for states in trail.unbind(1)[:-1]), 0.0])
        spent = self._share_spent(curve, times)
        metrics = {
            "reached": float((curve <= self.threshold).any()),
            "steps_to_threshold": spent * float(outputs["network_calls"]),
            "seconds_to_threshold": spent * float(outputs["seconds"]),
            "steps_to_converge": self._share_spent(to_end, times) * float(outputs["network_calls"]),
        }
        arrays = {"w2": torch.stack([times, curve]), "w2_to_converged": torch.stack([times, to_end])}
        return self._fidelity(outputs["samples"]) | Scores(metrics, arrays | {"trail": trail[:TRAILS_SHOWN]})

    def baselines(self) -> Baselines:
        source = Scores({}, {"source": open_task(self.task).source.sample(self.case.count, generator("shown"))})
        for draw in range(REFERENCE_DRAWS):
            yield "reference", self.at_seed(draw)._fidelity(self._draw(generator("reference", draw))) | source

    @cached_property
    def _real(self) -> Tensor:
        return self._draw(self.case.target_generator())

    def _share_spent(self, curve: Tensor, times: Tensor) -> float:
        """Of the whole time, until the curve first falls to the threshold."""
        if not (within := curve <= self.threshold).any():
            return 1.0
        at = int(within.int().argmax())
        share = (curve[at - 1] - self.threshold) / (curve[at - 1] - curve[at]) if at else 1.0
        return float((times[at - 1] + share * (times[at] - times[at - 1])) / times[-1])

    def _draw(self, chance: torch.Generator) -> Tensor:
        return open_task(self.task).target.sample(self.case.count, chance)

    def _fidelity(self, samples: Tensor) -> Scores:
        real = self._real
        metrics = {"w2": wasserstein2(samples, real), "mmd": mmd(samples, real), "spread": spread(samples, real)}
        return Scores(metrics, {"shown": samples}, compared=lambda: [(samples, real)])
