"""Judges a stream of images by the features of each extractor that a row has, and by a classifier."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from operator import add

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.imaging.dataset import to_levels
from flowsteer.domains.imaging.features import load_extractor, read_reference
from flowsteer.domains.imaging.judges import Judges
from flowsteer.domains.shared.case import Scores, network_in
from flowsteer.metrics.feature_sets import NEIGHBOURS, FeatureSet, compare, merge
from flowsteer.metrics.frechet import Moments, read_adm_statistics
from flowsteer.metrics.resampling import PARTS, Errors, errors_from

SHOWN = 8
# A further metric is given this many images, and as many real ones.
COMPARED = 1000

_extractor = lru_cache(maxsize=3)(load_extractor)
_reference = lru_cache(maxsize=6)(read_reference)
_statistics = lru_cache(maxsize=1)(read_adm_statistics)


@dataclass(frozen=True)
class Verdict:
    """`predictions` holds each image's class according to the classifier, and is empty without one."""

    scores: Scores
    predictions: Tensor


@torch.no_grad()
def judge(judges: Judges, batches: Iterable[Tensor], split: str, turns: Tensor | None = None) -> Verdict:
    """Compare pixels in [-1, 1] with a split's real images, in one pass.

    With `turns`, the order in which the images are dealt into parts, the Fréchet distances have errors.
    """
    device, done = runtime.device(), 0
    references = {name: _reference(each.real[split]) for name, each in judges.extractors.items()}
    seen: dict[str, FeatureSet] = {}
    parts: dict[str, dict[int, Moments]] = {name: {} for name in references}
    predictions = [torch.empty(0, dtype=torch.int64)]
    for pixels in batches:
        for name, real in references.items():
            features = _extractor(name, judges.extractors[name].weights, device)(pixels).cpu()
            latest = FeatureSet(Moments.of(features), features)
            # Precision and recall depend on the sets' sizes, so no more points are kept than of the real set.
            seen[name] = merge([seen[name], latest] if name in seen else [latest], len(real.kept))
            if turns is not None and "fd" in judges.kinds:
                _deal(features, turns[done : done + len(pixels)] % PARTS, parts[name])
        if judges.classifier:
            predictions.append(network_in(judges.classifier)(pixels.to(device).clamp(-1, 1)).argmax(1).cpu())
        done += len(pixels)
    scores = Scores({})
    for name, generated in seen.items():
        if len(generated.kept) > NEIGHBOURS:
            statistics = _statistics(file) if (file := judges.extractors[name].statistics) else None
            against = partial(compare, real=references[name], extractor=name, statistics=statistics)
            errors = (partial(_frechet_errors, against, generated, list(parts[name].values())),) if parts[name] else ()
            scores |= Scores(against(generated, device=str(device), kinds=judges.kinds), errors=errors)
    return Verdict(scores, torch.cat(predictions))


def _deal(features: Tensor, hands: Tensor, parts: dict[int, Moments]) -> None:
    for part in hands.unique().tolist():
        moments = Moments.of(features[hands == part])
        parts[part] = parts[part] + moments if part in parts else moments


def _frechet_errors(against: Callable[..., dict[str, float]], whole: FeatureSet, parts: list[Moments]) -> Errors:
    """Each part is left out in turn, since the distance from few images is mostly bias."""
    rests = [reduce(add, (each for each in parts if each is not part)) for part in parts]
    distances = [against(replace(whole, moments=rest), kinds=["fd"]) for rest in rests]
    return errors_from(distances, [rest.count / whole.moments.count for rest in rests])


def shown(pixels: Tensor, count: int = SHOWN) -> Tensor:
    """The first images as the figures want them: (count, C, H, W) uint8."""
    return to_levels(pixels[:count]).cpu()
