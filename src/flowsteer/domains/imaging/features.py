"""Networks that turn pixels in [-1, 1] into features, and a real set's features for reference."""

import io
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.imaging.dataset import Images, to_levels, to_pixels
from flowsteer.domains.imaging.judges import USUAL_WEIGHTS
from flowsteer.domains.imaging.pretrained import frozen, loading
from flowsteer.domains.imaging.stored import FORMAT, read_summary
from flowsteer.errors import InputError, require, unknown
from flowsteer.metrics.feature_sets import FeatureSet, gather, merge
from flowsteer.storage.files import write_json
from flowsteer.storage.weights import load_network

BATCH = 64
# Progress is saved only between stretches of this many images, so a resumed job adds up the same parts.
STRETCH = 8192
Weights = str | Path | None


class Extractor(ABC):
    """Maps (B, 1 or 3, H, W) pixels to (B, D) features on its own device. `name` decides the metrics' names."""

    name: str
    device: str | torch.device

    def __call__(self, pixels: Tensor) -> Tensor:
        if pixels.ndim != 4 or pixels.shape[1] not in (1, 3) or pixels.isnan().any():
            raise ValueError(f"Pixels must be (B, 1 or 3, H, W) without NaN. These are {tuple(pixels.shape)}.")
        # Samples are rounded to 8 bits, as the real images are.
        levels = to_levels(pixels).expand(-1, 3, -1, -1)
        return torch.cat([self.extract(part.to(self.device)) for part in levels.split(BATCH)])

    @abstractmethod
    def extract(self, rgb: Tensor) -> Tensor:
        """The features of (B, 3, H, W) uint8 images."""


class Inception(Extractor):
    """The 2048 features of FID. `weights` is a copy of torch-fidelity's weights file; None downloads it."""

    name = "inception"

    def __init__(self, weights: Weights = None, device: str | torch.device = "cpu") -> None:
        library = require("torch_fidelity.feature_extractor_inceptionv3", extra="images")
        try:
            if weights is None:
                tensors = torch.hub.load_state_dict_from_url(USUAL_WEIGHTS[self.name], weights_only=True)
            else:
                tensors = torch.load(Path(weights).expanduser(), map_location="cpu", weights_only=True)
            # torch-fidelity would run any code in the file, so it gets a copy that holds only tensors.
            copy = io.BytesIO()
            torch.save(tensors, copy)
            copy.seek(0)
            model = library.FeatureExtractorInceptionV3(self.name, ["2048"], feature_extractor_weights_path=copy)
        except (OSError, EOFError, RuntimeError, TypeError, pickle.UnpicklingError) as error:
            raise InputError(
                f"Cannot load Inception's weights from {weights or 'the internet'} ({type(error).__name__}). "
                f"Download {USUAL_WEIGHTS[self.name]} and set `weights` to that file."
            ) from error
        self.model, self.device = model.to(device), device

    def extract(self, rgb: Tensor) -> Tensor:
        return self.model(rgb)[0]


class Dinov2(Extractor):
    """The class token at 224 pixels. Published FD-DINOv2 figures use the large model."""

    name = "dinov2"

    def __init__(self, weights: Weights = None, device: str | torch.device = "cpu") -> None:
        weights = str(weights or USUAL_WEIGHTS[self.name])
        network = require("transformers", extra="images").Dinov2Model
        with loading(weights):
            loaded = network.from_pretrained(weights, output_loading_info=True)
        self.model, self.device = frozen(weights, loaded, device), device
        self._mean = torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1)
        self._deviation = torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1)

    def extract(self, rgb: Tensor) -> Tensor:
        resized = torch.nn.functional.interpolate(rgb / 255, (224, 224), mode="bicubic", antialias=True)
        return self.model(pixel_values=(resized - self._mean) / self._deviation).pooler_output


class Classifier(Extractor):
    """The last hidden layer of a classifier that was trained on the data set. `weights` is its folder."""

    name = "classifier"

    def __init__(self, weights: Weights = None, device: str | torch.device = "cpu") -> None:
        if weights is None:
            raise InputError("The classifier's features need the folder of a trained classifier as `weights`.")
        self.model: Any = load_network(Path(weights), torch.device(device))
        self.device, self._channels = device, self.model.about["architecture"]["shape"][0]

    def extract(self, rgb: Tensor) -> Tensor:
        return self.model.features(to_pixels(rgb[:, : self._channels]))


EXTRACTORS: dict[str, Callable[[Weights, str | torch.device], Extractor]] = {
    kind.name: kind for kind in (Inception, Dinov2, Classifier)
}


def load_extractor(name: str, weights: Weights = None, device: str | torch.device = "cpu") -> Extractor:
    if name not in EXTRACTORS:
        raise unknown("feature extractor", name, EXTRACTORS)
    return EXTRACTORS[name](weights, device)


def extract_features(extractor: Extractor, batches: Iterable[Tensor], keep: int = 50_000) -> FeatureSet:
    """Summarise a stream of images, holding none of them."""
    return gather(map(extractor, batches), keep)


def reference_features(
    folder: Path,
    images: Path,
    *,
    extractor: str,
    weights: Weights = None,
    split: str = "train",
    limit: int | None = None,
    keep: int = 10_000,
) -> dict[str, Any]:
    """Store the moments of a split's first `limit` images, and the features of the first `keep`.

    Run it again to go on after a kill.
    """
    prepared = Images(images)
    rows = torch.arange(prepared.count(split))[:limit]
    if len(rows) < 2:
        raise InputError(f"Reference features need at least two images, but the {split} split gives {len(rows)}.")
    network, timer = load_extractor(extractor, weights, runtime.device()), runtime.CheckpointTimer()
    checkpoint = folder / "checkpoint.safetensors"
    seen = [FeatureSet.load(checkpoint)] if checkpoint.exists() else []
    done = sum(each.moments.count for each in seen)
    for start in runtime.progress(range(done, len(rows), STRETCH), f"stretches of {STRETCH:,} images"):
        batches = (prepared.pixels(split, part) for part in rows[start : start + STRETCH].split(4 * BATCH))
        seen = [merge([*seen, extract_features(network, batches, keep)], keep)]
        if timer.due():
            seen[0].save(checkpoint)
    seen[0].save(folder / "features.safetensors")
    summary = {"format": FORMAT, "extractor": extractor, "split": split, "count": len(rows)}
    write_json(folder / "features.json", summary)
    return summary


def read_reference(folder: Path) -> FeatureSet:
    read_summary(folder / "features.json")
    return FeatureSet.load(folder / "features.safetensors")
