"""Scenario 2 of Lyapunov Guidance: V is learned from a few scored points, and nothing else sees the true energy."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from flowsteer.batches import TrainingSet, minibatches, rows_of
from flowsteer.domains.shared.fitting import network_for, run_trainer, store
from flowsteer.domains.toy.pairs_file import read_pairs
from flowsteer.domains.toy.tasks import MakeTask, open_task
from flowsteer.errors import InputError
from flowsteer.objectives.potential import importance, weighted_regression
from flowsteer.pieces.values import Settings
from flowsteer.randomness import draw_rows, generator
from flowsteer.settings import Optimiser


def fit(
    folder: Path,
    task: MakeTask,
    pairs: Settings,
    network: Settings,
    train: Optimiser,
    seed: int,
    *,
    alpha: float = 1.0,
    smoothness: float = 0.0,
) -> None:
    """`pairs` is a user's `file`, or the `count` of points to score with the true `energy`."""
    points, scores = scored_points(task, pairs, seed)
    take = rows_of({"data": points, "score": scores, "weight": importance(scores, alpha)})
    data = TrainingSet(take, len(points), tuple(points.shape[1:]), open_task(task).source)
    model, architecture = network_for(network, data, seed)
    draw = minibatches(take, len(points), batch=min(train.batch, len(points)), seed=seed)
    facts = run_trainer(folder, model, weighted_regression(smoothness), draw, train)
    store_potential(folder, model, architecture, facts, points)


def store_potential(folder: Path, model: nn.Module, architecture: Settings, facts: Settings, points: Tensor) -> None:
    with torch.no_grad():
        floor = float(model.cpu()(points).min())
    store(folder, model, architecture, {"training": facts, "floor": floor})


def scored_points(task: MakeTask, pairs: Settings, seed: int) -> tuple[Tensor, Tensor]:
    target = open_task(task).target
    if "file" not in pairs:
        points = draw_rows(target.sample, torch.arange(pairs["count"]), "pairs", seed)
        return points, pairs["energy"]()(points)
    points, scores = (torch.from_numpy(np.float32(each)) for each in read_pairs(Path(pairs["file"])))
    size = target.sample(1, generator()).shape[1]
    if points.shape[1] != size:
        raise InputError(f"{pairs['file']} has {points.shape[1]} coordinates a point, but the task has {size}.")
    return points, scores
