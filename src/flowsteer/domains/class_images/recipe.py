"""Images of a given class: flows in a VAE's latents or in pixels, trained here or imported."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from flowsteer.domains.base import Provider, offer
from flowsteer.domains.class_images.listing import members
from flowsteer.domains.imaging.latent_recipe import LATENT_HELPERS, LatentOptions, OnLatents
from flowsteer.domains.imaging.recipe import FEATURE_METRICS
from flowsteer.domains.shared.conditional_recipe import ACCURACY, PATH_METRICS
from flowsteer.domains.shared.trained import OpenSet
from flowsteer.errors import InputError
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.values import Settings, Strict

with deferred_imports():
    from flowsteer.domains.class_images.export import ClassWriter, UnlabelledWriter
    from flowsteer.domains.class_images.import_checkpoint import import_checkpoint
    from flowsteer.domains.class_images.import_latents import import_latents
    from flowsteer.domains.class_images.sampler import ClassSampler
    from flowsteer.domains.class_images.scorer import ClassScorer
    from flowsteer.domains.imaging.latent_set import labelled_set

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case


class ClassOptions(LatentOptions):
    """`checkpoint` is a file of the original SiT code, sampled in place of a trained flow."""

    checkpoint: str | None = None


class ClassDataset(Strict):
    """The keys of a data set beside those of its images."""

    latents: str | None = None
    check_scale: bool = True
    classifier: str | None = None
    equal_classes: bool = False


class ClassImages(OnLatents[ClassOptions]):
    options_schema = ClassOptions
    metrics = (*FEATURE_METRICS, ACCURACY, *PATH_METRICS)
    helpers = LATENT_HELPERS

    @cached_property
    def given(self) -> ClassDataset:
        return self.dataset.read(ClassDataset, rest=True)

    @property
    def has_labels(self) -> bool:
        """Class folders go without saying, unless the labels come with imported latents."""
        return super().has_labels or (self.facts.labelled is None and self.given.latents is None)

    @cached_property
    def images(self) -> Path:
        name = self.dataset.name
        if self.given.latents is None and not self.has_labels:
            raise InputError(f"Class conditions need labels. Remove `labelled: false` from {name}.")
        if self.given.latents is not None and not self.dataset.settings.keys() & {"path", "public"}:
            raise InputError(f"{name} needs real images to score against. Give their `path` with `latents`.")
        labelled = {"labelled": True} if self.has_labels and not self.facts.builtin else {}
        return self.prepared_images(ClassDataset.model_fields, **labelled)

    @cached_property
    def flow(self) -> Path:
        if self.options.checkpoint and self.setup.model:
            raise InputError("Give either `model` or the option `checkpoint`, not both.")
        return self.given_or_trained() if self.options.checkpoint is None else self._imported(self.options.checkpoint)

    def has_classes(self) -> bool:
        """A checkpoint comes without the latents that a guiding classifier would learn from."""
        return self.options.checkpoint is None

    def data_facts(self) -> Settings | None:
        """A checkpoint brings its own network."""
        return None if self.options.checkpoint else super().data_facts()

    def training_set(self) -> OpenSet:
        if self.given.latents is None:
            return partial(labelled_set, shards=self.encoded)
        _ = self.images  # A data set without real images is refused before its latents are read.
        if self.codec.vae is None:
            raise InputError(
                "Imported latents need their VAE. Set helpers.codec.settings.vae: stabilityai/sd-vae-ft-mse."
            )
        path = self.planner.file(self.given.latents, members)
        shards = self.latent_shards(import_latents, 0, path=path, check_scale=self.given.check_scale)
        return partial(labelled_set, shards=shards)

    def sampler(self) -> Callable[["Case"], "ClassSampler"]:
        return partial(ClassSampler, model=self.model, equal_classes=self.given.equal_classes)

    def writer(self) -> Callable[..., "ClassWriter | UnlabelledWriter"]:
        if self.brought and not self.brought.facts.takes_condition and self.options.base == "conditional":
            return partial(UnlabelledWriter, decoder=self.decoder)
        return partial(ClassWriter, model=self.model, decoder=self.decoder)

    def judge(self) -> Callable[["Case"], "ClassScorer"]:
        return partial(ClassScorer, **self.judging(self.given.classifier))

    def scorer(self) -> Callable[["Case"], "ClassScorer"]:
        judging = self.judging(self.given.classifier)
        return partial(ClassScorer, **judging, tuned_by=self.options.tuned_by, paths=self.paths())

    @offer
    def weak(self) -> Provider | None:
        return super().weak() if self.options.checkpoint is None else None

    def _imported(self, checkpoint: str) -> Path:
        if self.pairing.paired:
            raise InputError(
                "The original SiT code pairs noise and data independently, so its checkpoint is no "
                f"{self.choice.coupling.name} model. Set `couplings: [independent]` wherever `checkpoint` is set."
            )
        if self.options.teacher is not None or self.options.size is not None:
            raise InputError("A `checkpoint` is sampled as it is. Set the options `size` and `teacher` to null.")
        heads = self.setup.network.get("heads")
        return self.planner.add(
            "data",
            f"{self.dataset.name}-imported",
            self.work(600),
            import_checkpoint,
            checkpoint=self.planner.file(checkpoint),
            images=self.images,
            vae=self.pretrained(self.codec.vae),
            pairs=self.setup.train.pairs,
            heads=heads and self.network()["heads"],
        )
