"""scVI (Lopez et al., 2018) from scvi-tools, with its defaults. Its decoder is given the type, as a batch covariate."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from flowsteer import runtime
from flowsteer.domains.cells.prepared import Cells
from flowsteer.domains.shared.case import tensors_in
from flowsteer.pieces.values import Count
from flowsteer.storage.arrays import write_arrays
from flowsteer.storage.weights import WEIGHTS


def fit(folder: Path, data: Path, *, epochs: Count | None = None) -> None:
    """Without `epochs`, scvi-tools chooses them: 400, or fewer past 20,000 cells."""
    write_arrays(folder / WEIGHTS, trained(Cells(data), epochs).state_dict(), {})


def trained(cells: Cells, epochs: int | None, **to_lightning: Any) -> nn.Module:
    import pandas as pd
    import scvi
    from anndata import AnnData

    table = AnnData(cells.matrix("train"))
    table.obs["type"] = pd.Categorical(cells.labels("train"), range(len(cells.classes)))
    scvi.settings.seed = 0
    scvi.model.SCVI.setup_anndata(table, batch_key="type")
    model = scvi.model.SCVI(table)
    model.train(epochs, accelerator=runtime.device().type, devices=1, enable_progress_bar=False, **to_lightning)
    return model.module


def open_scvi(folder: Path, cells: Cells) -> nn.Module:
    from scvi.module import VAE

    module = VAE(len(cells.genes), n_batch=len(cells.classes), n_labels=1)
    module.load_state_dict(tensors_in(folder / WEIGHTS))
    return module.eval()


@torch.no_grad()
def scvi_counts(
    module: Any, labels: np.ndarray, totals: np.ndarray, chance: np.random.Generator, latents: Tensor | None = None
) -> np.ndarray:
    """Cells of these types and totals, from the prior unless `latents` are given."""
    # Its distributions draw from the global generator.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(chance.integers(2**63)))
        latents = torch.randn(len(labels), module.n_latent) if latents is None else latents
        library, types = torch.from_numpy(np.log(totals))[:, None], torch.from_numpy(labels).long()[:, None]
        return module.generative(latents, library, types)["px"].sample().numpy()
