"""Windows as the trainer's data. A plan starts from what the robot sees, so its first observation is given."""

from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from flowsteer.batches import TrainingSet
from flowsteer.domains.locomotion.windows import Windows
from flowsteer.errors import require
from flowsteer.sources import Gaussian
from flowsteer.training import Batch


@lru_cache(maxsize=4)
def windows_in(folder: Path) -> Windows:
    return Windows(folder)


def free_coordinates(windows: Windows) -> Tensor:
    free = torch.ones(windows.shape)
    free[0, windows.action_size :] = 0
    return free


def training_set(data: Path) -> TrainingSet:
    """Each window comes with its standardised return. Couplings permute the noise alone, so the two stay together."""
    # Without a simulator no plan can be scored, which is better learned before training than after.
    require("gymnasium", extra="locomotion")
    windows = windows_in(data)
    returns = {"mean": windows.summary["returns"]["mean"], "std": windows.summary["returns"]["std"] or 1.0}

    def take(rows: Tensor, _: torch.Generator) -> Batch:
        standardised = (windows.returns(rows.numpy()) - returns["mean"]) / returns["std"]
        return {"data": torch.from_numpy(windows.windows(rows.numpy())), "returns": torch.from_numpy(standardised)}

    normaliser = windows.summary["normaliser"] | {"returns": returns}
    free = free_coordinates(windows)
    return TrainingSet(take, len(windows), windows.shape, Gaussian(windows.shape), free=free, normaliser=normaliser)
