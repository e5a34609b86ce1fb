"""Energy Matching's two sampling phases as one Euler-Maruyama run: descent on V, with noise that sets in at tau.

It runs to a fixed time. A stop on path length would reward any faster drift with an earlier finish.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from flowsteer.domains.shared.case import Outputs, Sampler, network_in
from flowsteer.domains.shared.own_energy import energy_outputs
from flowsteer.domains.toy.sampler import under_floor
from flowsteer.domains.toy.tasks import MakeTask, open_task
from flowsteer.energy import Energy
from flowsteer.fields import Field, on_host
from flowsteer.objectives.energy_matching import temperature
from flowsteer.pieces.code import Offers
from flowsteer.randomness import draw_rows
from flowsteer.steering import Problem, Steering


@dataclass(frozen=True)
class LangevinSampler(Sampler):
    potential: Path
    task: MakeTask
    tau: float
    floor: str = "global"

    def generate(self, steering: Steering, offers: Offers, rows: Tensor) -> Outputs:
        about, key, steps = network_in(self.potential).about, self.case.key, steering.solving.steps
        step_size, shape = steering.solving.until / steps, (steps, *about["architecture"]["shape"])
        shocks = draw_rows(lambda n, chance: torch.randn(n, *shape, generator=chance), rows, *key, "langevin")
        heat = temperature(torch.arange(steps) * step_size, self.tau, about["hottest"])
        kicks = (shocks.movedim(1, -1) * (2 * heat / step_size).sqrt()).movedim(-1, 0).contiguous().to(steering.device)

        def langevin(x: Tensor, t: Tensor) -> Tensor:
            return kicks[(on_host(t) / step_size).round().long()]

        start = open_task(self.task).source.sample
        floored = under_floor(self.floor, offers, self.potential)
        samples = steering.run(Problem(rows, key, start, floored, about["typical_speed"], drift=langevin))
        return {"samples": samples} | energy_outputs(samples, offers)


def potential_energy(*, potential: Path) -> Energy:
    """The field and the projection both ask for V and its gradient at the same state, which is one pass."""
    network, last = network_in(potential), list[Tensor]()

    def evaluate(x: Tensor) -> list[Tensor]:
        if not last or x is not last[0]:
            last[:] = x, *network.value_and_slope(x)
        return last

    return Energy(lambda x: evaluate(x)[1], network.about["floor"], gradient=lambda x: evaluate(x)[2])


def descent(steering: Steering, energy: Energy) -> Field:
    return steering.counted(lambda x, t: -energy.value_and_gradient(x)[1])
