"""Guided sampling on the unconditional low-dimensional tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.shared.case import POINTS, Case, Outputs, Sampler, network_in, tensors_in
from flowsteer.domains.shared.fitting import PAIRS
from flowsteer.domains.shared.own_energy import decoded
from flowsteer.domains.shared.providers import data_support
from flowsteer.domains.toy.tasks import MakeTask, open_task
from flowsteer.domains.toy.tilting import tilted, tilted_mixture
from flowsteer.energy import Energy
from flowsteer.fields import Field
from flowsteer.minima import with_local_floor
from flowsteer.pieces.code import Offers
from flowsteer.sources import Source, Support
from flowsteer.steering import Problem, Steering

DESCENTS = 256


@dataclass(frozen=True)
class ToySampler(Sampler):
    flow: Path
    initial: str = "source"
    floor: str = "global"

    def generate(self, steering: Steering, offers: Offers, rows: Tensor) -> Outputs:
        """From `both`, the samples are those from the source, and `paths` has the two populations' trails."""
        offers = under_floor(self.floor, offers, self.flow)
        if self.initial != "both":
            return {"samples": self._run(self.initial, steering, offers, rows)}
        paths = []
        for initial in ("tilted", "source"):
            samples = self._run(initial, steering, offers, rows)
            paths.append(_at_even_times(steering))
        return {"samples": samples, "paths": torch.stack(paths, 1)}

    def _run(self, initial: str, steering: Steering, offers: Offers, rows: Tensor) -> Tensor:
        start = tilted(offers["source"], offers["energy"]) if initial == "tilted" else offers["source"].sample
        speed = network_in(self.flow).about["typical_speed"]
        samples = decoded(steering.run(Problem(rows, self.case.key, start, offers, speed, alike=True)), self.flow)
        if len(trail := steering.trail["trail"]):
            steering.trail["trail"] = decoded(trail.flatten(0, 1), self.flow).unflatten(0, trail.shape[:2])
        return samples


def _at_even_times(steering: Steering) -> Tensor:
    """The last trail, at times that all runs share. An adaptive solver's own do not, so those are interpolated."""
    trail, times = steering.trail["trail"], steering.trail["trail_times"]
    even = torch.linspace(0, steering.solving.until, steering.solving.trail_times).to(times)
    after = torch.searchsorted(times, even).clamp(1, len(times) - 1)
    share = (even - times[after - 1]) / (times[after] - times[after - 1])
    return trail[:, after - 1].lerp(trail[:, after], share.view(-1, *[1] * (trail.ndim - 2)).to(trail))


def under_floor(floor: str, offers: Offers, flow: Path) -> Offers:
    """A `local` floor is searched for from the data that is stored beside the flow."""
    if floor == "global":
        return offers
    starts = tensors_in(flow / PAIRS)["data"][:DESCENTS].to(runtime.device())
    return offers.given(energy=with_local_floor(offers["energy"], starts))


def task_source(*, task: MakeTask) -> Source:
    return open_task(task).source


def closed_form_field(steering: Steering, *, task: MakeTask) -> Field:
    return steering.counted(open_task(task).target.field)


def tilted_field(energy: Energy, *, task: MakeTask) -> Field | None:
    mixture = tilted_mixture(open_task(task).target, energy)
    return mixture.field if mixture else None


def points_support(case: Case, *, data: Path) -> Callable[[int], Support]:
    points = tensors_in(data / POINTS)["data"]
    return data_support(case, points.__getitem__, len(points))
