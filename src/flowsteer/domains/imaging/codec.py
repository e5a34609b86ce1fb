"""Between pixels and the space in which a flow is trained: Stable Diffusion's VAE, or the identity."""

from pathlib import Path

import torch
from torch import Tensor

from flowsteer.domains.imaging.pretrained import frozen, loading
from flowsteer.errors import InputError, require
from flowsteer.precision import tf32, with_tf32

SD_SCALE = 0.18215


class Identity:
    scale = 1.0

    def latent_shape(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        return shape

    def encode(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The mean alone, since there is no deviation."""
        return (pixels,)

    def decode(self, latents: Tensor) -> Tensor:
        return latents.clamp(-1, 1)


class Vae:
    """A diffusers AutoencoderKL. Results come back on the device of the input."""

    def __init__(self, name: str, device: str | torch.device, batch: int) -> None:
        autoencoder = require("diffusers", extra="images").AutoencoderKL
        with loading(name):
            loaded = autoencoder.from_pretrained(name, output_loading_info=True, low_cpu_mem_usage=False)
        self.model, self.device, self.batch = frozen(name, loaded, device), device, batch
        if self.model.config.shift_factor:
            raise InputError(f"{name!r} shifts its latents, which is not supported. Use stabilityai/sd-vae-ft-mse.")
        self.scale = float(self.model.config.scaling_factor)

    def latent_shape(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        channels, height, width = shape
        stride = 2 ** (len(self.model.config.block_out_channels) - 1)
        if channels != self.model.config.in_channels or height % stride or width % stride:
            raise InputError(
                f"The VAE takes {self.model.config.in_channels} channels and a size that {stride} divides, but the "
                f"images are {shape}. Change `channels` and `size`, or set `vae: null`."
            )
        return self.model.config.latent_channels, height // stride, width // stride

    def encode(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The posterior's mean and deviation, before scaling."""
        with tf32(torch.device(self.device)):
            posterior = self.model.encode(pixels.to(self.device)).latent_dist
        return posterior.mean.to(pixels.device), posterior.std.to(pixels.device)

    def decode(self, latents: Tensor) -> Tensor:
        """Pixels in [-1, 1] from scaled latents, such as a flow's samples."""
        parts = (self.unclipped(part.to(self.device)) for part in latents.split(self.batch))
        return torch.cat([part.clamp(-1, 1).to(latents.device) for part in parts])

    def unclipped(self, latents: Tensor) -> Tensor:
        return with_tf32(lambda scaled: self.model.decode(scaled).sample)(latents.float() / self.scale)


def load_codec(vae: str | Path | None, device: str | torch.device = "cpu", batch: int = 8) -> Identity | Vae:
    return Identity() if vae is None else Vae(str(vae), device, batch)
