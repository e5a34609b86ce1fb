"""Generates latents for class labels, in the proportions of the training set or in equal shares."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flowsteer.domains.shared.case import network_in
from flowsteer.domains.shared.conditional import ConditionalSampler


def labels_in_proportion(counts: Tensor, total: int) -> Tensor:
    """Every class comes once, in order, and then whichever is furthest behind its share."""
    most = (counts * total / counts.sum()).ceil().long()
    labels = torch.arange(len(counts)).repeat_interleave(most)
    turns = torch.arange(len(labels)) - (most.cumsum(0) - most)[labels]
    return labels[(turns.double() / counts[labels]).argsort(stable=True)][:total]


@dataclass(frozen=True)
class ClassSampler(ConditionalSampler):
    nested = True
    equal_classes: bool

    def condition(self, rows: Tensor) -> Tensor:
        counts = torch.tensor(network_in(self.model).about["normaliser"]["class_counts"])
        return labels_in_proportion(counts.clamp_max(1) if self.equal_classes else counts, self.case.count)[rows]
