"""Images for a given caption: each distinct caption is embedded once, and the flow is conditioned on that vector."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowsteer.domains.imaging.latent_recipe import LATENT_HELPERS, LatentOptions, OnLatents
from flowsteer.domains.imaging.recipe import FEATURE_METRICS
from flowsteer.domains.shared.conditional_recipe import ACCURACY, PATH_METRICS
from flowsteer.domains.shared.trained import OpenSet
from flowsteer.errors import InputError
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.values import Strict

with deferred_imports():
    from flowsteer.domains.imaging.latent_set import captioned_set
    from flowsteer.domains.text_images.embed_captions import embed_captions
    from flowsteer.domains.text_images.export import CaptionWriter
    from flowsteer.domains.text_images.sampler import CaptionSampler
    from flowsteer.domains.text_images.scorer import CaptionScorer

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case

COLUMNS = ("name_column", "caption_column")


class TextDataset(Strict):
    """The keys of a data set beside those of its images."""

    templated: bool = False
    hold_out: bool = True
    classifier: str | None = None


class Text(Strict):
    encoder: str


class TextImages(OnLatents[LatentOptions]):
    options_schema = LatentOptions
    metrics = (
        *FEATURE_METRICS,
        ACCURACY,
        Metric("caption_accuracy", "follows caption", "higher"),
        Metric("held_out_accuracy", "follows held-out caption", "higher"),
        *PATH_METRICS,
    )
    helpers = (*LATENT_HELPERS, "text")
    usual_condition = {"condition_size": 1024}

    @cached_property
    def given(self) -> TextDataset:
        return self.dataset.read(TextDataset, rest=True)

    @cached_property
    def images(self) -> Path:
        name = self.dataset.name
        if self.given.templated and not self.has_labels:
            raise InputError(f"Templated captions need labels. Set `labelled: true` for {name}.")
        if not self.given.templated and not self.dataset.settings.keys() & {"captions", "public"}:
            raise InputError(
                f"{name} has no captions. Name a CSV or JSON Lines file with `captions`, "
                "or set `templated: true` to make them from the labels."
            )
        return self.prepared_images([*TextDataset.model_fields, *self.late_captions])

    @cached_property
    def late_captions(self) -> dict[str, Any]:
        """The captions of a public set whose images are another's too, and so are prepared without them."""
        if not (public := self.dataset.public) or not public.prepared_as:
            return {}
        columns = {key: self.dataset.settings[key] for key in COLUMNS if key in self.dataset.settings}
        return {"captions": self.public_file("captions", public.files["captions"]), **columns}

    @cached_property
    def captions(self) -> Path:
        encoder = self.helper_settings("text", Text).encoder
        return self.planner.add(
            "data",
            f"{self.dataset.name}-captions",
            self.work(self.setup.compute.data_seconds),
            embed_captions,
            images=self.images,
            encoder=self.pretrained(encoder) or encoder,
            templated=self.given.templated,
            hold_out=self.given.hold_out,
            **self.late_captions,
        )

    def has_classes(self) -> bool:
        return False

    def training_set(self) -> OpenSet:
        return partial(captioned_set, shards=self.encoded, captions=self.captions)

    def sampler(self) -> Callable[["Case"], "CaptionSampler"]:
        return partial(CaptionSampler, model=self.model, captions=self.captions)

    def writer(self) -> Callable[..., "CaptionWriter"]:
        return partial(CaptionWriter, captions=self.captions, decoder=self.decoder)

    def judge(self) -> Callable[["Case"], "CaptionScorer"]:
        return partial(CaptionScorer, **self.judging(self.given.classifier), captions=self.captions)

    def scorer(self) -> Callable[["Case"], "CaptionScorer"]:
        judging = self.judging(self.given.classifier)
        return partial(
            CaptionScorer, **judging, captions=self.captions, tuned_by=self.options.tuned_by, paths=self.paths()
        )
