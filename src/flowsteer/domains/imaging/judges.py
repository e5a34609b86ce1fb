"""The networks that judge images, as a plan hands them to a scorer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

KINDS = ("fd", "kd", "precision", "recall")
USUAL_WEIGHTS = {
    "inception": "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/"
    "weights-inception-2015-12-05-6726825d.pth",
    "dinov2": "facebook/dinov2-large",
    "lpips": "timm/vgg16.tv_in1k",
}


@dataclass(frozen=True)
class Extractor:
    """`real` holds the features of each split's real images. Without `weights`, the usual ones are taken."""

    real: Mapping[str, Path]
    weights: str | Path | None = None
    statistics: Path | None = None


@dataclass(frozen=True)
class Judges:
    """`classifier` was trained here, and `labeller` is pretrained. Either names each image's class."""

    extractors: Mapping[str, Extractor]
    kinds: Sequence[str] = KINDS
    classifier: Path | None = None
    labeller: str | Path | None = None
