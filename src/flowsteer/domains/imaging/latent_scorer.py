"""What the scorers of class and text conditions share: decoding a stream of latents, and real images in their place."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.imaging.codec import load_codec
from flowsteer.domains.imaging.judges import Judges
from flowsteer.domains.imaging.judging import COMPARED, judge, shown
from flowsteer.domains.imaging.labeller import Labeller
from flowsteer.domains.imaging.pixel_set import images_in
from flowsteer.domains.shared.case import REFERENCE_DRAWS, Outputs, Scorer, Scores
from flowsteer.domains.shared.flow_scores import Paths
from flowsteer.errors import InputError
from flowsteer.randomness import generator

IMAGES_AT_ONCE = 250
SHOWN = 10
# Both of these grow as a set shrinks, so a set well under `count` cannot stand beside the others in them.
BIASED_KINDS = ("fd", "recall")
LEAST_SHARE = 0.95
Part = tuple[str, Tensor]

_codec = lru_cache(maxsize=1)(load_codec)
_labeller = lru_cache(maxsize=1)(Labeller)


@dataclass(frozen=True, kw_only=True)
class LatentScorer(Scorer):
    images: Path
    judges: Judges
    decoder: str | Path | None = None
    tuned_by: str | None = None
    paths: Callable[[], Paths] | None = None

    def criterion(self, outputs: Outputs) -> float:
        """The Fréchet distance to the validation images."""
        names = [self.tuned_by] if self.tuned_by else list(self.judges.extractors)[:1]
        one = Judges({name: self.judges.extractors[name] for name in names}, ["fd"])
        if not (distances := judge(one, self.decoded(outputs["samples"]), "validation").scores.metrics):
            raise InputError("Tuning needs a Fréchet distance under `metrics`, and a `tuning.count` of 4 or more.")
        return next(iter(distances.values()))

    def decoded(self, latents: Tensor) -> Iterator[Tensor]:
        return map(_codec(self.decoder, runtime.device()).decode, latents.split(IMAGES_AT_ONCE))

    def judged(self, batches: Iterable[Tensor], labels: Tensor) -> tuple[Scores, Tensor]:
        """Distances to the training images; and whether each image has its label, if there is a classifier."""
        images, first, named = images_in(self.images), list[Tensor](), list[Tensor]()

        def watched(pixels: Tensor) -> Tensor:
            if sum(map(len, first)) < COMPARED:
                first.append(pixels.cpu())
            if self.judges.labeller:
                named.append(_labeller(self.judges.labeller, tuple(images.classes), runtime.device())(pixels))
            return pixels

        def compared() -> list[tuple[Tensor, Tensor]]:
            samples = torch.cat(first)[:COMPARED]
            rows = torch.randperm(images.count("train"), generator=generator("compared"))[: len(samples)]
            return [(samples.clamp(-1, 1), images.pixels("train", rows))]

        judges = self.judges
        if len(labels) < LEAST_SHARE * self.case.count and set(judges.kinds) & set(BIASED_KINDS):
            runtime.say(
                f"`reference` gets no Fréchet distance or recall: {len(labels):,} held-out images cannot be compared "
                f"with {self.case.count:,} samples. Lower `sample.count`, or raise `validation` and `test`."
            )
            judges = replace(judges, kinds=[kind for kind in judges.kinds if kind not in BIASED_KINDS])
        # Dealt class by class, the parts have the classes in like shares.
        turns = labels.argsort(stable=True).argsort()
        found = judge(judges, map(watched, batches), "train", turns)
        found = replace(found, predictions=torch.cat(named)) if named else found
        right = found.predictions == labels[: len(found.predictions)]
        accuracy = Scores.of_means(accuracy=right[turns.argsort()]) if len(right) else Scores({})
        return found.scores | accuracy | Scores({}, {"shown": shown(first[0], SHOWN)}, compared=compared), right

    def real_draws(self) -> Iterator[list[Part]]:
        """Sets of `count` held-out images, as rows of each split. With no more than that, there is one set of all."""
        images, count = images_in(self.images), self.case.count
        tests = images.count("test")
        held_out = tests + images.count("validation")
        for draw in range(REFERENCE_DRAWS if held_out > count else min(held_out, 1)):
            rows = torch.randperm(held_out, generator=generator("reference", draw))[:count].sort().values
            parts = {"test": rows[rows < tests], "validation": rows[rows >= tests] - tests}
            yield [(split, part) for split, own in parts.items() if len(own) for part in own.split(IMAGES_AT_ONCE)]

    def labels_of(self, parts: list[Part]) -> Tensor:
        return torch.cat([images_in(self.images).labels(split)[rows] for split, rows in parts])
