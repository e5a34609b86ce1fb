"""What class and text conditions share: the codec, the stored latents, SiT's size and the judges."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from flowsteer.domains.base import Fit
from flowsteer.domains.imaging.judges import KINDS, Judges
from flowsteer.domains.imaging.recipe import JUDGE_HELPERS, METRICS_OF, OnImages
from flowsteer.domains.shared.conditional_recipe import HELPERS, Conditional, ConditionalOptions
from flowsteer.errors import InputError
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.values import Count, Settings, Strict
from flowsteer.sizing.loads import Load, Pass

with deferred_imports():
    from flowsteer.domains.imaging.encode import encode
    from flowsteer.domains.imaging.latent_decoder import pixels_of
    from flowsteer.domains.shared.own_energy import Decoder

LATENT_HELPERS = (*HELPERS, *JUDGE_HELPERS, "codec")
SD_CHANNELS, SD_STRIDE = 4, 8
# The batches of `load_codec` and of `Extractor`, whose modules import torch.
DECODED_AT_ONCE, EXTRACTED_AT_ONCE = 8, 64
DINOV2 = Pass("dinov2", {"shape": (3, 224, 224)}, "strict")


class LatentOptions(ConditionalOptions):
    """`size` is SiT's. `tuned_by` names the features whose Fréchet distance tuning minimises."""

    size: Literal["tiny", "S", "B", "L", "XL"] | None = None
    tuned_by: Literal["inception", "dinov2", "classifier"] | None = None


class Codec(Strict):
    """Without a `vae`, the flow works on pixels. `decoder` is another VAE with the same latents."""

    vae: str | None = None
    decoder: str | None = None
    shards: Count = 1


Options = TypeVar("Options", bound=LatentOptions)


class OnLatents(Conditional[Options], OnImages[Options]):
    only_for = {"tuned_by": "unconditional"}
    # A condition's size is known only from the data, and hardly changes a count. So ImageNet's is taken.
    usual_condition: ClassVar[Settings] = {"classes": 1000}

    @cached_property
    def codec(self) -> Codec:
        codec = self.helper_settings("codec", Codec)
        # A model with a decoder of its own is given pixels.
        return codec if codec.vae and not self.is_latent else Codec(shards=codec.shards)

    @property
    def decoder(self) -> Path | str | None:
        return self.pretrained(self.codec.decoder or self.codec.vae)

    def fit(self) -> Fit:
        return Fit(None if self.codec.vae else self.pixel_shape, conditional=True)

    def model_fit(self) -> Fit:
        return Fit(None if self.helper_settings("codec", Codec).vae else self.pixel_shape, conditional=True)

    @cached_property
    def latent_shape(self) -> tuple[int, ...] | None:
        """Of all VAEs, only Stable Diffusion's are known without being opened."""
        if self.codec.vae is None or self.pixel_shape is None:
            return self.pixel_shape
        side = self.pixel_shape[1] // SD_STRIDE
        return (SD_CHANNELS, side, side) if "sd-vae" in self.codec.vae else None

    def data_facts(self) -> Settings | None:
        return {"shape": self.latent_shape, **self.usual_condition} if self.latent_shape else None

    def scoring_loads(self, count: int, *, real: bool = False) -> list[Load]:
        """Inception and the labeller are left out: each is under 2% of the decoder."""
        if not self.setup.compute.gpus or not self.codec.vae or not self.latent_shape:
            return []
        loads = [] if real else [Load(Pass("decode", {"shape": self.latent_shape}), count, DECODED_AT_ONCE)]
        asks_dinov2 = {each.name for each in METRICS_OF["dinov2"]} & set(self.setup.metrics)
        return [*loads, Load(DINOV2, count, EXTRACTED_AT_ONCE)] if asks_dinov2 else loads

    def decoding(self) -> Callable[[], "Decoder"]:
        return partial(pixels_of, vae=self.decoder)

    def network(self, given: Settings | None = None, owner: str = "the flow") -> Settings:
        if given is not None or self.options.size is None:
            return super().network(given, owner)
        if (kind := self.setup.network.get("kind")) != "sit":
            raise InputError(f"The option `size` is SiT's, but the network is {kind}. Remove one.")
        return super().network(self.setup.network | {"size": self.options.size}, owner)

    def latent_shards(self, make: Callable[..., object], gpus: int, **arguments: Any) -> list[Path]:
        name, shards = f"{self.dataset.name}-latents", self.codec.shards
        work = self.work(self.setup.compute.data_seconds / shards, gpus=gpus)
        arguments |= {"vae": self.pretrained(self.codec.vae), "shards": shards}
        return [self.planner.add("data", name, work, make, shard=shard, **arguments) for shard in range(shards)]

    @cached_property
    def encoded(self) -> list[Path]:
        return self.latent_shards(encode, self.setup.compute.gpus, images=self.images)

    def judging(self, labeller: str | None) -> dict[str, Any]:
        """The arguments of a `LatentScorer`. Without a pretrained `labeller`, the judge's classifier names classes."""
        asked, tuned_by = set(self.setup.metrics), self.options.tuned_by
        # Precision and recall are fair only between sets of one size.
        judges: Judges = self.judges(("train", "validation"), keep=self.setup.sample.count)
        if not judges.extractors and (self.setup.tune or "fd_classifier" in asked):
            raise InputError(
                f"Nothing under `metrics` can compare samples with {self.dataset.name}; fd_classifier needs labels. "
                "Set `metrics: [fd_dinov2]`, or give the data set class folders and `labelled: true`."
            )
        if tuned_by not in (None, *judges.extractors):
            raise InputError(f"To tune by {tuned_by}, add its Fréchet distance to `metrics`.")
        kinds = [kind for at, kind in enumerate(KINDS) if asked & {each[at].name for each in METRICS_OF.values()}]
        judges = replace(judges, kinds=kinds)
        if self.has_labels and asked & {"accuracy", "caption_accuracy", "held_out_accuracy"}:
            trained = None if labeller else self.judging_classifier
            judges = replace(judges, labeller=self.pretrained(labeller), classifier=trained)
        return {"images": self.images, "judges": judges, "decoder": self.decoder}
