"""Scores the 40-Gaussian mixture class by class. A sample's true class is that of its nearest mode."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from flowsteer.domains.gmm40.mixture import CLASSES, MEANS, STD, draw, mode_classes
from flowsteer.domains.shared.case import REFERENCE_DRAWS, Baselines, Outputs, Scorer, Scores
from flowsteer.domains.shared.flow_scores import Paths, path_scores
from flowsteer.metrics.mmd import mmd, spread
from flowsteer.metrics.wasserstein import wasserstein2
from flowsteer.randomness import generator

SHOWN = 1200
TRAILS_SHOWN = 64


@dataclass(frozen=True)
class MixtureScorer(Scorer):
    classes: str
    paths: Callable[[], Paths] | None = None

    def criterion(self, outputs: Outputs) -> float:
        return fmean(wasserstein2(*pair) for pair in self._by_class(outputs["samples"], outputs["labels"]))

    def score(self, outputs: Outputs) -> Scores:
        labels, trails = outputs["labels"], Scores({}, {"trail": outputs["trail"][:TRAILS_SHOWN]})
        return self._fidelity(outputs["samples"], labels) | path_scores(self.paths, outputs, labels) | trails

    def baselines(self) -> Baselines:
        labels = torch.arange(self.case.count) % CLASSES
        for number in range(REFERENCE_DRAWS):
            samples = draw(labels, self.classes, generator("reference", number))
            yield "reference", self.at_seed(number)._fidelity(samples, labels)

    def _by_class(self, samples: Tensor, labels: Tensor) -> list[tuple[Tensor, Tensor]]:
        real = draw(labels, self.classes, self.case.target_generator(), balanced=True)
        return [(samples[labels == label], real[labels == label]) for label in range(CLASSES)]

    def _fidelity(self, samples: Tensor, labels: Tensor) -> Scores:
        pairs, classes = self._by_class(samples, labels), mode_classes(self.classes)
        distance, mode = torch.cdist(samples, MEANS).min(1)
        errors = []
        for label in range(CLASSES):
            masses, wanted = mode[labels == label].bincount(minlength=len(MEANS)), (classes == label).float()
            errors.append(float((masses / masses.sum() - wanted / wanted.sum()).abs().sum() / 2))
        distances = {"w2": wasserstein2, "mmd": mmd, "spread": spread}
        metrics = {name: fmean(of(*pair) for pair in pairs) for name, of in distances.items()}
        metrics |= {
            "accuracy": float((classes[mode] == labels).float().mean()),
            "near_mode": float((distance < 3 * STD).float().mean()),
            "mode_error": fmean(errors),
        }
        return Scores(metrics, {"shown": samples[:SHOWN], "shown_labels": labels[:SHOWN]}, compared=lambda: pairs)
