"""What the autoencoder of counts minimises. Source: Palma et al. (2025)."""

import torch
from torch import Tensor, nn

from flowsteer.networks.autoencoder import CountAutoencoder
from flowsteer.pieces.facts import piece


@piece(name="negative_binomial")
def negative_binomial_loss(network: CountAutoencoder, counts: Tensor) -> Tensor:
    """The negative log likelihood of a batch's reconstruction, summed over genes and averaged over cells.

    With r the inverse dispersion and o = log(mean / r), a count x has
    -log p = r softplus(o) + x softplus(-o) + lgamma(r) + lgamma(x + 1) - lgamma(x + r),
    and all but the first term vanish at x = 0.
    """
    logits = network(counts).float()
    log_r = network.log_inverse_dispersion
    log_totals = counts.sum(dim=1, keepdim=True).clamp_min(1e-20).log()
    odds = logits.log_softmax(dim=1) + log_totals - log_r
    r = log_r.exp()
    everywhere = (nn.functional.softplus(odds).sum(dim=0) * r).sum()

    entries = counts.reshape(-1).nonzero().squeeze(1)
    genes = entries % counts.shape[1]
    x = counts.reshape(-1)[entries]
    # index_select, unlike plain indexing, has a backward pass that repeats exactly on several CPU threads.
    at_counts = x * nn.functional.softplus(-odds.reshape(-1).index_select(0, entries)) + torch.lgamma(x + 1)
    at_counts = at_counts + torch.lgamma(r).index_select(0, genes) - torch.lgamma(x + r.index_select(0, genes))
    return (everywhere + at_counts.sum()) / len(counts)
