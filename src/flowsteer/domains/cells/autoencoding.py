"""Trains the count autoencoder on the training cells, and stores their latents and size factors beside it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.batches import TrainingSet, minibatches
from flowsteer.domains.cells.latents import LATENTS, LEARNED
from flowsteer.domains.cells.prepared import Cells
from flowsteer.domains.shared.fitting import network_for, run_trainer, store
from flowsteer.objectives.negative_binomial import negative_binomial_loss
from flowsteer.pieces.values import Settings
from flowsteer.settings import Optimiser
from flowsteer.sources import Gaussian
from flowsteer.storage.arrays import write_arrays
from flowsteer.training import Batch

CELLS_AT_ONCE = 1024
SMALLEST_SHARE = 1e-8


def fit(folder: Path, data: Path, network: Settings, train: Optimiser, seed: int, *, standardise: bool = True) -> None:
    """`standardise` centres the latents and gives them a mean variance of 1, keeping their shape."""
    cells = Cells(data)
    size, genes = len(cells.labels("train")), len(cells.genes)

    def take(rows: Tensor, _: torch.Generator) -> Batch:
        return {"data": torch.from_numpy(cells.dense("train", rows.numpy()))}

    def chunks() -> Iterator[Tensor]:
        for start in range(0, size, CELLS_AT_ONCE):
            yield torch.from_numpy(cells.dense("train", slice(start, start + CELLS_AT_ONCE)))

    model, architecture = network_for(
        {**network, "genes": genes}, TrainingSet(take, size, (genes,), Gaussian((genes,))), seed
    )
    # Starting from the average cell saves the thousands of steps that it takes biases to travel that far.
    shares = sum((counts / counts.sum(1, keepdim=True)).sum(0) for counts in chunks()) / size
    model.start_from(torch.as_tensor(shares).clamp_min(SMALLEST_SHARE))  # type: ignore[operator]
    draw = minibatches(take, size, batch=max(2, min(train.batch, size)), seed=seed)
    facts = run_trainer(folder, model, lambda net, batch: negative_binomial_loss(net, batch["data"]), draw, train)
    with torch.no_grad():
        latents = torch.cat([model.encode(counts.to(runtime.device())).cpu() for counts in chunks()])  # type: ignore[operator]
    learned = model.log_inverse_dispersion.tolist()  # type: ignore[operator]
    model.refit_dispersion(counts.to(runtime.device()) for counts in chunks())  # type: ignore[operator]
    centre, scale = (
        (latents.mean(0), float(latents.var(0).mean().sqrt())) if standardise else (torch.zeros(latents.shape[1]), 1.0)
    )
    labels, log_totals = cells.labels("train"), np.log(cells.totals("train"))
    sizes = [
        [float(of(log_totals[labels == label])) for of in (np.mean, np.std)] for label in range(len(cells.classes))
    ]
    write_arrays(folder / LATENTS, {"data": (latents - centre) / scale}, {})
    names = {"genes": cells.genes, "classes": cells.classes, "log_totals": sizes, LEARNED: learned}
    store(
        folder,
        model,
        architecture,
        {"normaliser": {"centre": centre.tolist(), "scale": scale}, "training": facts, **names},
    )
