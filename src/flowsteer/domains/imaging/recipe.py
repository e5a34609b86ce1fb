"""What the domains on images share: the prepared images, and the networks that judge samples.

A grid's `metrics` decide which extractors run. Their settings are under `helpers`, apart from all that sampling reads.
"""

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from flowsteer.domains.base import Options
from flowsteer.domains.imaging.judges import KINDS, USUAL_WEIGHTS, Extractor, Judges
from flowsteer.domains.imaging.listing import members
from flowsteer.domains.shared.trained import OpenSet, Trained
from flowsteer.errors import InputError
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.values import Count, Strict
from flowsteer.storage import contents

with deferred_imports():
    from flowsteer.domains.imaging.features import reference_features
    from flowsteer.domains.imaging.pixel_set import training_set
    from flowsteer.domains.imaging.prepare import prepare
    from flowsteer.domains.shared.jobs.classifier import fit as fit_classifier

JUDGE_HELPERS = ("judge", "inception", "dinov2")
KEEP = 10_000


def _on_features(name: str, title: str) -> tuple[Metric, ...]:
    distances = (Metric(f"{kind}_{name}", f"{kind.upper()}-{title}", "lower") for kind in KINDS[:2])
    return (*distances, *(Metric(f"{kind}_{name}", f"{kind} ({title})", "higher") for kind in KINDS[2:]))


# Each extractor's metrics, in the order of KINDS.
METRICS_OF = {
    "inception": (
        Metric("fid", "FID", "lower"),
        Metric("kid", "KID", "lower"),
        *(Metric(kind, kind, "higher") for kind in KINDS[2:]),
    ),
    "dinov2": _on_features("dinov2", "DINOv2"),
    "classifier": _on_features("classifier", "classifier"),
}
FEATURE_METRICS = tuple(metric for metrics in METRICS_OF.values() for metric in metrics)


class Pretrained(Strict):
    weights: str | None = None
    statistics: str | None = None
    keep: Annotated[Count, Field(ge=4)] = KEEP


class ImageFacts(Strict):
    """What the plan has to know of a data set before it is prepared."""

    size: Count | None = None
    channels: Count | None = None
    builtin: str | None = None
    labelled: bool | None = None


class OnImages(Trained[Options]):
    counts = (4, 1_000_000)

    @cached_property
    def facts(self) -> ImageFacts:
        return self.dataset.read(ImageFacts, rest=True)

    @property
    def has_labels(self) -> bool:
        return bool(self.facts.builtin or self.facts.labelled)

    @property
    def pixel_shape(self) -> tuple[int, ...] | None:
        size, channels = self.facts.size, self.facts.channels
        return (channels, size, size) if size and channels else None

    @cached_property
    def images(self) -> Path:
        return self.prepared_images(())

    @cached_property
    def judging_classifier(self) -> Path:
        """One for a data set, whatever the seed."""
        return self.train_helper("judge", fit_classifier, seed=0, training_set=self.pixel_set(labelled=True))

    def prepared_images(self, read: Collection[str], **extra: object) -> Path:
        return self.prepared(prepare, {"path": members, "captions": contents.members}, read, **extra)

    def pixel_set(self, *, labelled: bool) -> OpenSet:
        return partial(training_set, data=self.images, labelled=labelled)

    def pretrained(self, name: str | None) -> Path | str | None:
        """A file or folder, known by its content, or else a name on Hugging Face."""
        if name is None:
            return None
        path = Path(name).expanduser()
        is_file = path.exists() or path.is_absolute() or path.suffix == ".safetensors"
        return self.planner.file(name) if is_file else self.planner.model(name)

    def weights_of(self, role: str) -> Path | str | None:
        """None stands for the usual ones."""
        if not (given := self.helper_settings(role, Pretrained).weights):
            self.planner.model(USUAL_WEIGHTS[role])
            return None
        return self.planner.file(given) if role == "inception" else self.pretrained(given)

    def judges(self, splits: Sequence[str], *, limit: int | None = None, keep: int = KEEP) -> Judges:
        """Each extractor that the metrics need, with its features of each split's first `limit` images.

        `keep` is how many of the classifier's features to hold for the metrics that need points.
        Images without labels train no classifier, so they go without its metrics.
        """
        extractors = {}
        for name, metrics in METRICS_OF.items():
            is_own = name == "classifier"
            if not {each.name for each in metrics} & set(self.setup.metrics) or (is_own and not self.has_labels):
                continue
            settings = Pretrained(keep=keep) if is_own else self.helper_settings(name, Pretrained)
            if settings.statistics is not None and name != "inception":
                raise InputError(f"ADM's statistics are of Inception's features. Remove helpers.{name}'s `statistics`.")
            weights = self.judging_classifier if is_own else self.weights_of(name)
            real = {
                split: self.planner.add(
                    "features",
                    f"{self.dataset.name}-{name}-{split}",
                    self.work(self.setup.compute.data_seconds),
                    reference_features,
                    images=self.images,
                    extractor=name,
                    weights=weights,
                    split=split,
                    limit=limit,
                    keep=settings.keep,
                )
                for split in splits
            }
            statistics = self.planner.file(settings.statistics) if settings.statistics else None
            extractors[name] = Extractor(real, weights, statistics)
        return Judges(extractors)
