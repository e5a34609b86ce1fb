"""How close each image is to its original. Images are (B, C, H, W) in [-1, 1]; values outside are clamped."""

import warnings
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from flowsteer.errors import InputError, require

VGG = "timm/vgg16.tv_in1k"
BATCH = 32


def psnr(images: Tensor, originals: Tensor) -> Tensor:
    """(B,) in decibels."""
    metric = require("torchmetrics.functional.image", extra="images").peak_signal_noise_ratio
    return metric(*_unit_range(images, originals), data_range=1.0, reduction="none", dim=(1, 2, 3)).reshape(-1)


def ssim(images: Tensor, originals: Tensor) -> Tensor:
    """(B,), with a Gaussian window of deviation 1.5 and reflected borders. Under 6 pixels the window shrinks to fit."""
    metric = require("torchmetrics.functional.image", extra="images").structural_similarity_index_measure
    a, b = _unit_range(images, originals)
    sigma = min(1.5, (min(a.shape[2:]) - 1) / 3.5)
    pairs = zip(a.split(BATCH), b.split(BATCH), strict=True)
    return torch.cat([metric(*pair, sigma=sigma, data_range=1.0, reduction="none").reshape(-1) for pair in pairs])


class Lpips:
    """LPIPS-VGG (Zhang et al., 2018). `backbone` is a Hugging Face model or a .safetensors file of VGG-16."""

    def __init__(self, backbone: str = VGG, device: str | torch.device = "cpu") -> None:
        lpips = require("lpips", extra="images")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="torchvision")  # lpips uses its older arguments.
            model = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
        try:
            with safe_open(_weights_file(backbone), framework="pt") as file:
                # lpips keeps VGG's layer numbers: its slice2.5.weight is features.5.weight.
                weights = {key: file.get_tensor("features." + key.partition(".")[2]) for key in model.net.state_dict()}
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"Cannot load VGG-16 from {backbone!r} ({error}). Without a connection to Hugging Face, "
                f"name a copy of model.safetensors from {VGG}."
            ) from error
        model.net.load_state_dict(weights)
        self.model, self.device = model.to(device).requires_grad_(False), device

    def __call__(self, images: Tensor, originals: Tensor) -> Tensor:
        """(B,). Images under 32 pixels are enlarged to 32, since VGG halves them four times."""
        a, b = _unit_range(images, originals)
        pairs = zip(a.split(BATCH), b.split(BATCH), strict=True)
        scores = [self.model(self._fit(x), self._fit(y), normalize=True).flatten() for x, y in pairs]
        return torch.cat(scores).to(images.device)

    def _fit(self, images: Tensor) -> Tensor:
        size = [max(32, side) for side in images.shape[2:]]
        return torch.nn.functional.interpolate(images.to(self.device), size, mode="bilinear").expand(-1, 3, -1, -1)


def _weights_file(backbone: str) -> str:
    if backbone.endswith(".safetensors"):
        return str(Path(backbone).expanduser())
    return require("huggingface_hub", extra="images").hf_hub_download(backbone, "model.safetensors")


def _unit_range(images: Tensor, originals: Tensor) -> tuple[Tensor, Tensor]:
    # SSIM changes with an offset, and is defined on intensities that start at zero.
    if images.ndim != 4 or images.shape != originals.shape:
        raise ValueError(f"Both must be (B, C, H, W) alike, not {tuple(images.shape)} and {tuple(originals.shape)}.")
    return (images.float().clamp(-1, 1) + 1) / 2, (originals.float().clamp(-1, 1) + 1) / 2
