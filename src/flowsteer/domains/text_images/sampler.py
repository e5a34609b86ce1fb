"""Generates latents for the captions of held-out images, going round them as often as it takes."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from torch import Tensor

from flowsteer.domains.shared.conditional import ConditionalSampler
from flowsteer.domains.text_images.captions import Captions
from flowsteer.errors import InputError


@lru_cache(maxsize=2)
def captions_in(folder: Path) -> Captions:
    return Captions(folder)


def prompts(captions: Path, wanted: str, rows: Tensor) -> tuple[str, Tensor]:
    """The split and the rows in it whose captions these samples get. ImageNet has no test split, only validation."""
    for split in (wanted, "validation"):
        if len(captioned := captions_in(captions).captioned_rows(split)):
            return split, captioned[rows % len(captioned)]
    raise InputError("Samples take their captions from held-out images. Give the data set some `validation` images.")


@dataclass(frozen=True)
class CaptionSampler(ConditionalSampler):
    nested = True
    captions: Path

    def condition(self, rows: Tensor) -> Tensor:
        return captions_in(self.captions).embeddings(*prompts(self.captions, self.case.split, rows))
