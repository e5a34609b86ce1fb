"""Scores restored images against their originals, one by one and as a set."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.imaging.dataset import to_levels, to_pixels
from flowsteer.domains.imaging.judges import Judges
from flowsteer.domains.imaging.judging import COMPARED, judge, shown
from flowsteer.domains.imaging.pixel_set import images_in
from flowsteer.domains.inverse.problem import problem_in
from flowsteer.domains.shared.case import REFERENCE_DRAWS, Baselines, Outputs, Scorer, Scores
from flowsteer.metrics.pixels import VGG, Lpips, psnr, ssim
from flowsteer.randomness import generator

IMAGES_AT_ONCE = 128
# An exact copy has infinite PSNR, which no mean survives.
MOST_DECIBELS = 100
PairMetric = Callable[[Tensor, Tensor], Tensor]

_lpips = lru_cache(maxsize=1)(Lpips)


@dataclass(frozen=True)
class RestorationScorer(Scorer):
    problem: Path
    data: Path
    judges: Judges
    perceptual: bool = False
    lpips_weights: str | Path | None = None

    def criterion(self, outputs: Outputs) -> float:
        """Minus the mean PSNR, up to a constant. Tuning is thus spared the seconds that its library takes to load."""

        def log_error(restored: Tensor, originals: Tensor) -> Tensor:
            return 10 * (restored - originals).square().mean((1, 2, 3)).clamp_min(1e-10).log10()

        return self._means(outputs["levels"], {"error": log_error}).metrics["error"]

    def score(self, outputs: Outputs) -> Scores:
        return self._scores(outputs["levels"]) | Scores.of_means(mean_v=outputs["v"])

    def baselines(self) -> Baselines:
        """`reference` sets as many training images against the originals, and shows those. `degraded` is the input."""
        problem, images, split = problem_in(self.problem, self.data), images_in(self.data), self.case.split
        rows = torch.arange(min(self.case.count, images.count(split)))
        originals = {"shown": shown(images.pixels(split, rows[:IMAGES_AT_ONCE]))}
        for draw in range(REFERENCE_DRAWS):
            others = torch.randperm(images.count("train"), generator=generator("reference", draw))[: len(rows)]
            batches = (images.pixels("train", part) for part in others.split(IMAGES_AT_ONCE))
            yield "reference", judge(self.judges, batches, split).scores | Scores({}, originals)
        measured = (problem.measure(split, part).observed for part in rows.split(IMAGES_AT_ONCE))
        yield "degraded", self._scores(torch.cat([to_levels(problem.operator.naive(each)) for each in measured]))

    def _scores(self, levels: Tensor) -> Scores:
        paired: dict[str, PairMetric] = {"psnr": _bounded_psnr, "ssim": ssim}
        if self.perceptual:
            paired["lpips"] = _lpips(str(self.lpips_weights or VGG), runtime.device())
        as_a_set = judge(self.judges, _batches(levels), self.case.split, torch.arange(len(levels))).scores
        first = levels[:COMPARED]
        return (
            self._means(levels, paired)
            | as_a_set
            | Scores(
                {},
                {"shown": shown(next(_batches(levels)))},
                compared=lambda: [(to_pixels(first), self._originals(torch.arange(len(first))))],
            )
        )

    def _originals(self, rows: Tensor) -> Tensor:
        return images_in(self.data).pixels(self.case.split, rows)

    def _means(self, levels: Tensor, metrics: Mapping[str, PairMetric]) -> Scores:
        values, device = {name: torch.empty(len(levels)) for name in metrics}, runtime.device()
        parts = torch.arange(len(levels)).split(IMAGES_AT_ONCE)
        for restored, rows in zip(_batches(levels), parts, strict=True):
            pair = restored.to(device), self._originals(rows).to(device)
            for name, metric in metrics.items():
                values[name][rows] = metric(*pair).float().cpu()
        return Scores.of_means(**values)


def _batches(levels: Tensor) -> Iterator[Tensor]:
    return map(to_pixels, levels.split(IMAGES_AT_ONCE))


def _bounded_psnr(restored: Tensor, originals: Tensor) -> Tensor:
    return psnr(restored, originals).clamp_max(MOST_DECIBELS)
