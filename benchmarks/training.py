"""Training torchcfm's MLP for three seeds, at two sizes, and semi-discrete pairing."""

from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.harness import Row, best_of
from benchmarks.peers import as_field, torchcfm_flow
from flowsteer.batches import TrainingSet, paired_batches, rows_of
from flowsteer.couplings.global_ot import global_ot
from flowsteer.couplings.independent import independent
from flowsteer.domains.toy.tasks import eight_gaussians
from flowsteer.networks.mlp import MLP
from flowsteer.objectives.flow_matching import flow_matching_loss
from flowsteer.randomness import generator
from flowsteer.settings import Optimiser
from flowsteer.training import train
from flowsteer.transport.potential import Potential

TASK, SEEDS = eight_gaussians(), range(3)


def rows() -> Iterator[Row]:
    yield _step(ot=False, steps=300, target=2.5)
    yield _step(ot=False, steps=300, target=2.5, batch=256, width=64)
    yield _step(ot=True, steps=60, target=6)
    yield from map(_pairing, (64, 512))


def _step(*, ot: bool, steps: int, target: float, batch: int = 512, width: int = 128) -> Row:
    points, chance = TASK.target.sample(100_000, generator()), generator(1)
    data = TrainingSet(rows_of({"data": points}), len(points), (2,), TASK.source)
    coupling = global_ot if ot else independent

    def ours(seed: int) -> MLP:
        network = MLP(shape=(2,), width=width)
        train(
            network, flow_matching_loss, paired_batches(data, coupling, batch=batch, seed=seed), Optimiser(steps=steps)
        )
        return network

    def draw(batch: int) -> tuple[torch.Tensor, torch.Tensor]:
        return TASK.source.sample(batch, chance), points[torch.randint(len(points), (batch,))]

    torch.manual_seed(0)
    seconds, (network, *_) = best_of(lambda: [ours(seed) for seed in SEEDS])
    peer = partial(torchcfm_flow, draw, ot=ot, steps=steps, batch=batch, width=width, lr=1e-3)
    theirs, (model, *_) = best_of(lambda: [peer() for _ in SEEDS])
    held_out = paired_batches(data, coupling, batch=8192, ot_batch=batch, seed=len(SEEDS))(0)
    with torch.no_grad():
        ours_loss = float(flow_matching_loss(network, held_out))
        their_loss = float(flow_matching_loss(lambda x, t: as_field(model)(x, t[:, None]), held_out))
    if ours_loss > 1.15 * their_loss:
        raise RuntimeError(f"We reached a held-out loss of {ours_loss}, and torchcfm {their_loss}.")
    work = f"{'OT-CFM' if ot else 'independent'} training, 3 seeds of {steps} steps, width {width}, batch {batch}"
    return Row(work, "a torchcfm loop", seconds, theirs, target)


def _pairing(size: int) -> Row:
    points, noise = torch.randn(100_000, size, generator=generator()), torch.randn(256, size, generator=generator(1))
    psi = -points.square().sum(1) / 2
    potential, scores = Potential(points, psi), torch.empty(256, 100_000)
    ours, chosen = best_of(lambda: potential.choose(noise))
    bare, _ = best_of(lambda: torch.mm(noise, points.T, out=scores))
    torch.testing.assert_close((scores + psi)[torch.arange(256), chosen], (scores + psi).amax(1), atol=1e-3, rtol=0)
    return Row(f"semi-discrete pairing, 256 to 100,000 x {size}", "its bare matrix product", ours, bare, 1 / 1.5)
