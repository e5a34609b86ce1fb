import numpy as np
import pytest
import torch
from scipy import stats

from flowsteer.networks.autoencoder import CountAutoencoder, draw_counts
from flowsteer.objectives.negative_binomial import negative_binomial_loss


@pytest.fixture
def network():
    torch.manual_seed(0)
    return CountAutoencoder(genes=40, hidden=[32, 16], latent=4)


def test_loss_and_gradients_match_torch_distributions(network):
    counts = torch.poisson(torch.rand(16, 40) ** 4 * 30)
    mean = network.decode(network.encode(counts), counts.sum(dim=1))
    torch.testing.assert_close(mean.sum(dim=1), counts.sum(dim=1))
    log_r = network.log_inverse_dispersion
    expected = (
        -torch.distributions.NegativeBinomial(log_r.exp(), logits=mean.log() - log_r).log_prob(counts).sum(1).mean()
    )
    loss = negative_binomial_loss(network, counts)
    torch.testing.assert_close(loss, expected, rtol=1e-5, atol=0)
    gradients = [torch.autograd.grad(value, list(network.parameters())) for value in (loss, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_empty_cells_and_vanishing_means_stay_finite(network):
    counts = torch.poisson(torch.full((4, 40), 1000.0))
    counts[0] = 0
    with torch.no_grad():
        network.decoder[-1].bias[0] = 500
    loss = negative_binomial_loss(network, counts)
    loss.backward()
    assert loss.isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_drawn_counts_follow_the_negative_binomial():
    mean, r = np.array([0.0, 0.3, 5.0, 5.0]), np.array([1.0, 0.5, 2.0, 100.0])
    counts = draw_counts(np.tile(mean, (50_000, 1)), r, np.random.default_rng(0))
    assert counts.dtype.kind == "i"
    for value in range(10):
        np.testing.assert_allclose((counts <= value).mean(0), stats.nbinom.cdf(value, r, r / (r + mean)), atol=0.008)


@pytest.mark.parametrize(("mean", "r"), [(np.nan, 1.0), (-1.0, 1.0), (1.0, -0.5)])
def test_bad_parameters_are_refused(mean, r):
    with pytest.raises(ValueError, match="finite"):
        draw_counts(np.array([[mean]]), np.array([r]), np.random.default_rng(0))
