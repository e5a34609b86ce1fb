"""CFGen's deterministic autoencoder for counts (Palma et al., ICLR 2025), with a negative binomial likelihood.

A gene's mean is softmax(decoder(z)) times the cell's total, and its variance is mean + mean^2 / inverse dispersion.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from flowsteer.networks.dense import Linear
from flowsteer.pieces.facts import Width, piece

# Of 1 / inverse dispersion. At the least, counts of up to a thousand vary as Poisson counts do, to within a tenth.
DISPERSIONS = (1e-4, 1e3)


@piece(name="autoencoder")
class CountAutoencoder(nn.Module):
    """It uses batch normalisation: train on at least two cells a batch, and call `eval()` before other use."""

    def __init__(self, *, genes: int, hidden: Sequence[Width] = (512, 256), latent: Width = 50) -> None:
        super().__init__()
        widths = [genes, *hidden, latent]
        if min(widths) < 1:
            raise ValueError(f"genes, hidden and latent must be positive, not {genes}, {list(hidden)} and {latent}.")
        self.encoder = _layers(widths)
        self.decoder = _layers(widths[::-1])
        self.log_inverse_dispersion = nn.Parameter(torch.randn(genes))

    @torch.no_grad()
    def start_from(self, shares: Tensor) -> None:
        """Make the untrained decoder give these shares of a cell's total, with mild overdispersion."""
        self.decoder[-1].bias.copy_(shares.log())  # type: ignore[operator]
        self.decoder[-1].weight.mul_(0.1)  # type: ignore[operator]
        self.log_inverse_dispersion.fill_(1.0)

    @torch.no_grad()
    def refit_dispersion(self, batches: Iterable[Tensor]) -> None:
        """Give each gene the variance that these counts have round their reconstructions.

        Adam moves a weight by about the learning rate a step, so a short training leaves the dispersions near their
        start. A count x of mean m has E[(x - m)^2 - x] = m^2 / r. With m for the second x, rare genes would be noise.
        """
        excess, squares = torch.zeros_like(self.log_inverse_dispersion).repeat(2, 1)
        for counts in batches:
            mean = self.decode(self.encode(counts), counts.sum(1))
            squares += mean.square().sum(0)
            excess += mean.sub_(counts).square_().sub_(counts).sum(0)
        self.log_inverse_dispersion.copy_(-(excess / squares.clamp_min(1e-30)).clamp(*DISPERSIONS).log())

    def encode(self, counts: Tensor) -> Tensor:
        return self.encoder(torch.log1p(counts))

    def decode(self, latent: Tensor, totals: Tensor) -> Tensor:
        """The mean counts, (B, genes), of cells with the given (B,) totals."""
        return self.decoder(latent).float().softmax(dim=1) * totals.reshape(-1, 1)

    def forward(self, counts: Tensor) -> Tensor:
        """The logits of each gene's share of a reconstructed cell."""
        return self.decoder(self.encode(counts))


def _layers(widths: list[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ELU()]
    return nn.Sequential(*layers, Linear(widths[-2], widths[-1]))


def draw_counts(mean: np.ndarray, inverse_dispersion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Negative binomial counts for (cells, genes) means and (genes,) inverse dispersions r.

    A count is that of a Poisson process with a gamma rate, by time 1. Most are 0, so only the time of the first event
    is drawn for all. After a first event at s, the rate is Gamma(r + 1) / (r / mean + s).
    """
    mean, inverse_dispersion = np.asarray(mean), np.asarray(inverse_dispersion, dtype=np.float64)
    if not (np.isfinite(mean).all() and (mean >= 0).all()):
        raise ValueError("The mean counts must be finite and not negative.")
    if not (np.isfinite(inverse_dispersion).all() and (inverse_dispersion > 0).all()):
        raise ValueError("The inverse dispersions must be finite and positive: exponentiate the network's logarithms.")
    hazard, counts = rng.standard_exponential(mean.shape, np.float32), np.zeros(mean.shape, np.int32)
    # The hazard by time 1 is at most the mean, which rules most entries out without a logarithm.
    entries = np.flatnonzero(hazard < mean)
    r = inverse_dispersion[entries % mean.shape[-1]]
    rate = r / mean.ravel()[entries]
    first = rate * np.expm1(np.minimum(hazard.ravel()[entries] / r, 50))
    later = rng.poisson(rng.standard_gamma(r + 1) / (rate + first) * np.maximum(1 - first, 0))
    counts.ravel()[entries] = (first < 1) + later
    return counts
