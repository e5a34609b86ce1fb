"""Restores each held-out image from its measurement, by steering an unconditional flow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torch import Tensor

from flowsteer.domains.imaging.dataset import to_levels
from flowsteer.domains.imaging.pixel_set import images_in
from flowsteer.domains.inverse.problem import problem_in
from flowsteer.domains.shared.case import Case, Outputs, Sampler, network_in
from flowsteer.domains.shared.own_energy import decoded, energy_outputs
from flowsteer.domains.shared.providers import data_support
from flowsteer.energy import Energy
from flowsteer.measurement import Measurement
from flowsteer.pieces.code import Offers
from flowsteer.sources import Support
from flowsteer.steering import Problem, Steering


@dataclass(frozen=True)
class Restorer(Sampler):
    nested = True
    data: Path
    flow: Path

    def size(self) -> int:
        return min(self.case.count, images_in(self.data).count(self.case.split))

    def generate(self, steering: Steering, offers: Offers, rows: Tensor) -> Outputs:
        """Restored images are kept in 8 bits, like their originals. `v` is V before that rounding."""
        energy, speed = offers["energy"], network_in(self.flow).about["typical_speed"]
        samples = steering.run(Problem(rows, self.case.key, offers["source"].sample, offers, speed))
        images = decoded(samples, self.flow)
        return {"levels": to_levels(images), "v": energy.above_floor(energy(samples))} | energy_outputs(images, offers)


def measured(steering: Steering, case: Case, rows: Tensor, *, problem: Path, data: Path) -> Measurement:
    return problem_in(problem, data).measure(case.split, rows, steering.device)


def misfit(measurement: Measurement) -> Energy:
    return measurement.energy()


def images_support(case: Case, *, data: Path) -> Callable[[int], Support]:
    images = images_in(data)
    return data_support(case, partial(images.pixels, "train"), images.count("train"))
