"""Scores text-conditional latents. Templated captions can be checked: their class, brightness and width."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

import torch
from torch import Tensor

from flowsteer.domains.imaging.judging import shown
from flowsteer.domains.imaging.latent_scorer import IMAGES_AT_ONCE, SHOWN, LatentScorer, Part
from flowsteer.domains.imaging.pixel_set import images_in
from flowsteer.domains.shared.case import Baselines, Outputs, Scores
from flowsteer.domains.shared.flow_scores import path_scores
from flowsteer.domains.text_images.sampler import captions_in, prompts


@dataclass(frozen=True, kw_only=True)
class CaptionScorer(LatentScorer):
    captions: Path

    def score(self, outputs: Outputs) -> Scores:
        split, rows = prompts(self.captions, self.case.split, torch.arange(len(outputs["samples"])))
        parts = [(split, part) for part in rows.split(IMAGES_AT_ONCE)]
        condition = captions_in(self.captions).embeddings(split, rows[: len(outputs["trail"])])
        return self._followed(self.decoded(outputs["samples"]), parts) | path_scores(self.paths, outputs, condition)

    def baselines(self) -> Baselines:
        """Held-out images under their own captions. The figures show those whose captions the first samples have."""
        images, first = images_in(self.images), prompts(self.captions, self.case.split, torch.arange(SHOWN))
        examples = Scores({}, {"shown": shown(images.pixels(*first), SHOWN)})
        for parts in self.real_draws():
            yield "reference", self._followed((images.pixels(*part) for part in parts), parts) | examples

    def _followed(self, batches: Iterable[Tensor], parts: list[Part]) -> Scores:
        """`parts` say whose caption each batch was made for."""
        captions, followed = captions_in(self.captions), []

        def pixels() -> Iterator[Tensor]:
            for batch, part in zip(batches, parts, strict=True):
                if captions.templated:
                    followed.append(captions.followed(batch, *part).all(1))
                yield batch

        scores, of_its_class = self.judged(pixels(), self.labels_of(parts))
        if not followed or not len(of_its_class):
            return scores
        right = (torch.cat(followed) & of_its_class).float()
        held_out = torch.cat([captions.held_out(*part) for part in parts])
        groups = {"caption_accuracy": right[~held_out], "held_out_accuracy": right[held_out]}
        return reduce(or_, (Scores.of_means(**{name: group}) for name, group in groups.items() if len(group)), scores)
