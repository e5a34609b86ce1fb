"""Loads a diffusers model as a flow. It runs none of the code that a model's folder may hold."""

import inspect
from collections.abc import Callable
from typing import Any, get_args

import torch
from torch import Tensor

from flowsteer.errors import InputError, require
from flowsteer.fields import flat, per_sample
from flowsteer.models.diffusers_files import (
    DIT,
    FLOW_SCHEDULERS,
    WRAP_IT,
    Component,
    DiffusersFiles,
    find_diffusers,
)
from flowsteer.models.diffusion import Denoiser, DiffusionFlow, Prediction
from flowsteer.models.model import Model
from flowsteer.precision import tf32, with_tf32
from flowsteer.sources import Gaussian


def load_diffusers(name: str, device: str | torch.device = "cpu") -> Model:
    """`name` is a folder or a name on Hugging Face. Pixels run from -1 to 1."""
    found = find_diffusers(name)
    field = _field(found, _denoiser(found, _frozen(found.network, device)), device)
    latents = _Latents(_frozen(found.autoencoder, device)) if found.autoencoder else None
    return Model(
        field if found.classes else lambda x, t: field(x, t),
        shape=found.shape,
        source=Gaussian(found.shape),
        coupling="independent",
        classes=found.classes,
        class_names=found.class_names,
        needs_condition=found.needs_condition,
        encode=latents.encode if latents else None,
        decode=latents.decode if latents else None,
        trusted=True,
    )


def _frozen(part: Component, device: str | torch.device) -> Any:
    folder, safe = part.config_file.parent, part.weights()[-1].suffix == ".safetensors"
    kind = getattr(require("diffusers", extra="images"), part.kind)
    try:
        network, report = kind.from_pretrained(
            folder, use_safetensors=safe, output_loading_info=True, low_cpu_mem_usage=False
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot load the weights in {folder}: {' '.join(str(error).split())[:300]}") from error
    # diffusers fills missing weights at random, with only a warning.
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The weights in {folder} are not those of its {part.kind}: they lack {missing[0]}.")
    return network.to(device).float().eval().requires_grad_(False)


def _denoiser(found: DiffusersFiles, network: Any) -> Denoiser:
    channels, classes = found.shape[0], found.classes
    has_table_of_steps = found.network.config.get("time_embedding_type") == "learned"

    def denoiser(noisy: Tensor, steps: Tensor, labels: Tensor | None) -> Tensor:
        if labels is None and found.needs_condition:
            raise InputError(f"{found.name} needs a class: its files name no label for none. {WRAP_IT}")
        if found.network.kind == DIT:
            null = torch.full_like(steps, classes, dtype=torch.long)
            labels = null if labels is None else torch.where(labels == -1, null, labels)
        if has_table_of_steps:
            steps = steps.round().long().clamp_max(network.config.num_train_timesteps - 1)
        return network(noisy.float(), steps, class_labels=labels).sample[:, :channels]

    return denoiser


def _field(found: DiffusersFiles, denoiser: Denoiser, device: str | torch.device) -> Callable[..., Tensor]:
    kind = getattr(require("diffusers", extra="images"), found.scheduler.kind)
    try:
        scheduler = kind.from_config(found.scheduler.config)
    except (NotImplementedError, ValueError) as error:
        raise InputError(f"diffusers cannot read {found.scheduler.config_file}: {error}") from error
    # A config keeps the settings of every scheduler that it has passed through, but only this one's count.
    settings = {name: value for name, value in scheduler.config.items() if name in inspect.signature(kind).parameters}
    if found.scheduler.kind in FLOW_SCHEDULERS or settings.get("prediction_type") == "flow_prediction":
        return _flow_matching(denoiser, settings["num_train_timesteps"], settings.get("invert_sigmas", False))
    prediction = settings.get("prediction_type", "epsilon")
    if prediction not in get_args(Prediction):
        raise InputError(f"{found.name} predicts {prediction!r}, not the noise, v, the sample or the flow. {WRAP_IT}")
    if settings.get("timestep_type") == "continuous" or settings.get("use_flow_sigmas"):
        raise InputError(f"{found.name} does not take its noise level as a step of its beta schedule. {WRAP_IT}")
    return DiffusionFlow(denoiser, scheduler.alphas_cumprod.to(device), prediction, _limit(settings))


def _flow_matching(denoiser: Denoiser, steps: int, inverted: bool) -> Callable[..., Tensor]:
    """diffusers' time runs from data to noise, unless it is inverted. Its `shift` moves the steps, not the field."""

    def field(x: Tensor, t: Tensor, condition: Tensor | None = None) -> Tensor:
        t = t.float().expand(len(x))
        return (denoiser(x, steps * t, condition) if inverted else -denoiser(x, steps * (1 - t), condition)).to(x.dtype)

    return field


def _limit(settings: dict[str, Any]) -> Callable[[Tensor], Tensor] | None:
    def threshold(data: Tensor) -> Tensor:
        bound = flat(data).abs().quantile(settings["dynamic_thresholding_ratio"], dim=1)
        bound = per_sample(bound.clamp(1, settings["sample_max_value"]), data)
        return data.clamp(-bound, bound) / bound

    if settings.get("thresholding"):
        return threshold
    bound = settings.get("clip_sample_range", 1.0)
    return (lambda data: data.clamp(-bound, bound)) if settings.get("clip_sample") else None


class _Latents:
    """Between pixels and an autoencoder's scaled latents. Pixels are not clipped, which would cut gradients."""

    def __init__(self, autoencoder: Any) -> None:
        config = autoencoder.config
        if config.get("latents_mean") is not None or config.get("latents_std") is not None:
            raise InputError(f"This autoencoder standardises each channel of its latents. {WRAP_IT}")
        self.autoencoder, self.scale, self.shift = autoencoder, config.scaling_factor, config.get("shift_factor") or 0.0

    def encode(self, pixels: Tensor) -> Tensor:
        with tf32(pixels.device):
            encoded = self.autoencoder.encode(pixels)
        return ((encoded.latents if "latents" in encoded else encoded.latent_dist.mean) - self.shift) * self.scale

    def decode(self, latents: Tensor) -> Tensor:
        return with_tf32(lambda scaled: self.autoencoder.decode(scaled).sample)(latents / self.scale + self.shift)
