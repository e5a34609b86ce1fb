"""The space that a cell flow lives in: an autoencoder's latents, or a user's embedding, centred and scaled."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.batches import TrainingSet, rows_of
from flowsteer.domains.cells.prepared import Cells
from flowsteer.domains.cells.space import column_moments, standardised
from flowsteer.domains.shared.case import network_in, tensors_in
from flowsteer.networks.autoencoder import draw_counts
from flowsteer.sources import Gaussian

LATENTS = "latents.safetensors"
LEARNED = "learned_log_inverse_dispersion"


def training_set(data: Path, autoencoder: Path | None = None) -> TrainingSet:
    cells = Cells(data)
    if autoencoder is None:
        embedding = cells.dense("train", slice(None))
        centre, scale = column_moments(embedding)
        points = torch.from_numpy(standardised(embedding, centre, scale))
        normaliser = {"centre": centre.tolist(), "scale": scale.tolist()}
    else:
        points, normaliser = tensors_in(autoencoder / LATENTS)["data"], network_in(autoencoder).about["normaliser"]
    take, shape = (
        rows_of({"data": points, "condition": torch.from_numpy(cells.labels("train")).long()}),
        (points.shape[1],),
    )
    return TrainingSet(
        take,
        len(points),
        shape,
        Gaussian(shape),
        len(cells.classes),
        normaliser=normaliser | {"classes": cells.classes},
    )


def restore(samples: Tensor, flow: Any) -> Tensor:
    """A flow's samples in the units of its latents or embedding. The scale is one number, or one a column."""
    normaliser = flow.about["normaliser"]
    return samples * torch.tensor(normaliser["scale"]) + torch.tensor(normaliser["centre"])


@torch.no_grad()
def counts_of(
    latents: Tensor, totals: np.ndarray, autoencoder: Any, chance: np.random.Generator, *, learned: bool = False
) -> np.ndarray:
    """`learned` takes the dispersions that training left. An autoencoder that was never refitted has no others."""
    log_r = autoencoder.log_inverse_dispersion.cpu().numpy()
    log_r = autoencoder.about.get(LEARNED, log_r) if learned else log_r
    mean = autoencoder.decode(
        latents.to(runtime.device()), torch.as_tensor(totals, dtype=torch.float32, device=runtime.device())
    )
    return draw_counts(mean.cpu().numpy(), np.exp(log_r), chance)
