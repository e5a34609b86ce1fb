"""What each objective of the catalogue is tried on: a network that it trains, its loss and a batch."""

from collections.abc import Callable

import torch
from torch import nn

from flowsteer.doctor.networks import GENES, IMAGE, batch_of, small_network, with_no_zero_layer
from flowsteer.objectives.energy_matching import with_shocks
from flowsteer.objectives.guidance_matching import LOSSES
from flowsteer.objectives.mean_flow import Weighted, with_time_pairs
from flowsteer.pieces.catalogue import find_ours
from flowsteer.training import Batch, Loss

SetUp = tuple[nn.Module, Loss, Batch]


def flow_matching(loss: Loss) -> SetUp:
    return small_network("sit")[0], loss, batch_of(IMAGE)


def mean_flow(make: Callable[..., Loss]) -> SetUp:
    network = with_no_zero_layer(Weighted(small_network("sit")[0]))
    return network, make(w=2, guided_from=0.2), with_time_pairs(lambda _: batch_of(IMAGE), seed=0)(0)


def energy_matching(make: Callable[..., Loss]) -> SetUp:
    batch = with_shocks(lambda _: batch_of(IMAGE), seed=0, chain_steps=4)(0)
    return small_network("scalar_potential")[0], make(tau=0.8, hottest=0.15, contrast=2), batch


def guidance_matching(make: Callable[..., Loss]) -> SetUp:
    losses = [make(lambda x, t: torch.tanh(x), name) for name in LOSSES]

    def together(network: nn.Module, batch: Batch) -> torch.Tensor:
        return torch.stack([loss(network, batch) for loss in losses]).sum()

    return small_network("correction")[0], together, batch_of(IMAGE)


def contrastive_energy(loss: Loss) -> SetUp:
    return small_network("mlp", scalar=True, activation="silu")[0], loss, batch_of(IMAGE)


def weighted_regression(make: Callable[..., Loss]) -> SetUp:
    return small_network("perceptron", classes=0)[0], make(smoothness=0.1), batch_of(IMAGE)


def joint(make: Callable[..., Loss]) -> SetUp:
    potential, regression, batch = weighted_regression(find_ours("objective", "weighted_regression"))
    networks = nn.ModuleDict({"potential": potential, "controller": small_network("correction")[0]})
    loss = make(lambda x, t: torch.tanh(x), regression, floor=-1, delta=1, penalty=1, effort=0.1)
    return networks, loss, batch | {"scored": batch["noise"]}


def negative_binomial(loss: Callable[..., torch.Tensor]) -> SetUp:
    network = small_network("autoencoder")[0].train()
    return network, lambda network, batch: loss(network, batch["counts"]), batch_of((GENES,))
