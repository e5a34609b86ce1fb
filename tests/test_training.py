import copy
import json

import pytest
import torch
from safetensors.numpy import save_file
from sklearn.metrics.pairwise import rbf_kernel

from flowsteer import load_network
from flowsteer.batches import TrainingSet, paired_batches, rows_of
from flowsteer.couplings.global_ot import global_ot
from flowsteer.couplings.independent import independent
from flowsteer.errors import InputError
from flowsteer.metrics.mmd import CFGEN_WIDTHS, cfgen_mmd, mmd, spread
from flowsteer.networks.scalar_potential import ScalarPotential
from flowsteer.objectives.flow_matching import flow_matching_loss
from flowsteer.objectives.potential import importance, weighted_regression
from flowsteer.optimisers import slots_of, update
from flowsteer.randomness import generator
from flowsteer.settings import Optimiser
from flowsteer.sources import Gaussian
from flowsteer.storage.weights import build_network, save_network
from flowsteer.training import train

ARCHITECTURE = {"kind": "flowsteer.networks.mlp:MLP", "shape": [1, 2], "width": 32, "depth": 2, "activation": "silu"}
SIGMA = torch.tensor([[0.5, 2.0]])
SET = TrainingSet(
    rows_of({"data": SIGMA * torch.randn(20_000, 1, 2, generator=generator())}), 20_000, (1, 2), Gaussian((1, 2))
)
X = 0.7 * torch.randn(200, 1, 2, generator=generator("x"))


def trained(optimiser, coupling=independent, batch=64, **arguments):
    network = build_network(ARCHITECTURE)
    train(network, flow_matching_loss, paired_batches(SET, coupling, batch=batch, seed=0), optimiser, **arguments)
    return network


@pytest.mark.parametrize("shape", [(32, 48), (48, 32)])
def test_muon_is_torch_s_on_hidden_matrices_and_adamw_on_the_rest(shape):
    settings = Optimiser(optimiser="muon", lr=0.01, weight_decay=0.5)
    ours = torch.nn.Sequential(torch.nn.Linear(*shape), torch.nn.Linear(shape[1], 2))
    theirs, before, slots = copy.deepcopy(ours), weights(ours), slots_of(ours, settings)
    hidden, *rest = theirs.parameters()
    peers = [
        torch.optim.Muon([hidden], lr=0.01, weight_decay=0.5, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, lr=0.01, weight_decay=0.5),
    ]
    for step in range(4):
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            own.grad = torch.randn(own.shape, generator=generator(step))
            other.grad = own.grad.clone()
        with torch.no_grad():
            update(slots, settings, step)
        for peer in peers:
            peer.step()
    # torch's iterates in bf16.
    assert (weights(ours) - weights(theirs)).norm() < 0.02 * (weights(ours) - before).norm()


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


@pytest.mark.parametrize("coupling", [independent, global_ot])
def test_it_learns_the_closed_form_gaussian_field(coupling):
    network, t = trained(Optimiser(steps=700, lr=1e-2, decay="cosine"), coupling, 256), torch.tensor(0.3)
    fields = {
        independent: (t * SIGMA**2 - (1 - t)) / ((1 - t) ** 2 + t**2 * SIGMA**2),
        global_ot: (SIGMA - 1) / (1 - t + t * SIGMA),
    }
    assert (network(X, t) - fields[coupling] * X).norm() < 0.15 * (fields[coupling] * X).norm()


def test_it_equals_torch_s_own_optimiser_with_an_average():
    network, draw = build_network(ARCHITECTURE), paired_batches(SET, independent, batch=64, seed=0)
    theirs, average = torch.optim.AdamW(network.parameters(), 1e-2, (0.9, 0.95), weight_decay=0.1), weights(network)
    for step in range(12):
        theirs.zero_grad()
        flow_matching_loss(network, draw(step)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.2)
        theirs.step()
        average = average.lerp(weights(network), 1 - min(0.5, (step + 1) / (step + 10)))
    torch.testing.assert_close(
        weights(trained(Optimiser(steps=12, lr=1e-2, ema=0.5, beta2=0.95, weight_decay=0.1, clip=0.2))), average
    )


def test_accumulation_and_a_drawing_thread_change_nothing():
    plain = weights(trained(Optimiser(steps=10), global_ot))
    torch.testing.assert_close(weights(trained(Optimiser(steps=10, micro_batch=24), global_ot)), plain)
    torch.set_num_threads(2)
    try:
        torch.testing.assert_close(weights(trained(Optimiser(steps=10), global_ot)), plain)
    finally:
        torch.set_num_threads(1)


def test_an_interrupted_run_resumes_to_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSTEER_CHECKPOINT_SECONDS", "0")
    optimiser, draw, path = (
        Optimiser(steps=12, ema=0.9),
        paired_batches(SET, global_ot, batch=64, seed=0),
        tmp_path / "saved",
    )
    with pytest.raises(IndexError):
        train(
            build_network(ARCHITECTURE),
            flow_matching_loss,
            [draw(n) for n in range(7)].__getitem__,
            optimiser,
            checkpoint=path,
        )
    resumed, asked = build_network(ARCHITECTURE, seed=5), []
    train(resumed, flow_matching_loss, lambda step: asked.append(step) or draw(step), optimiser, checkpoint=path)
    assert asked == list(range(7, 12))
    assert torch.equal(weights(resumed), weights(trained(optimiser, global_ot)))


def test_logit_normal_times():
    logits = paired_batches(SET, independent, batch=8000, seed=0, time="logit_normal")(0)["t"].logit()
    assert (float(logits.mean()), float(logits.std())) == pytest.approx((0, 1), abs=0.04)


def test_weights_load_from_their_path_alone(tmp_path):
    network = trained(Optimiser(steps=3))
    save_network(tmp_path, network, ARCHITECTURE, {"normaliser": {"scale": 2}})
    loaded = load_network(str(tmp_path))
    assert torch.equal(loaded(X, torch.tensor(0.5)), network(X, torch.tensor(0.5)))
    assert (loaded.about["normaliser"], loaded.about["format"]) == ({"scale": 2}, 1)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"format": 1, "architecture": {"kind": "os:getcwd"}}, "not one of flowsteer's networks"),
        ({"format": 2}, "newer flowsteer"),
        ({"format": 1}, "holds no network"),
    ],
)
def test_a_file_that_is_not_our_weights_is_refused(tmp_path, header, cause):
    save_file({}, tmp_path / "other", {"flowsteer": json.dumps(header)})
    with pytest.raises(InputError, match=cause):
        load_network(tmp_path / "other")


def test_the_potential_s_own_gradient_is_autograd_s():
    network, x = ScalarPotential(shape=(1, 2), width=8), X.clone().requires_grad_()
    torch.testing.assert_close(network.value_and_slope(X), (network(x), torch.autograd.grad(network(x).sum(), x)[0]))


def test_the_few_shot_loss_is_equation_3():
    scores = X[:, 0, 0].square()
    batch = {"data": X, "score": scores, "weight": importance(scores, 2.0)}
    wanted = (torch.exp(-2 * scores) / torch.exp(-2 * scores).sum() * (3 * X[:, 0, 1] - scores) ** 2).sum()
    torch.testing.assert_close(weighted_regression(0.5)(lambda x: 3 * x[:, 0, 1], batch), wanted + 0.5 * 9)


def test_mmd_against_scikit_learn_and_without_bias():
    a, b = X[:150, 0].double(), X[150:, 0].double() + 0.5
    means = [
        sum(rbf_kernel(*pair, gamma=0.5 / width**2).mean() for width in CFGEN_WIDTHS)
        for pair in ((a, a), (b, b), (a, b))
    ]
    assert cfgen_mmd(a, b) == pytest.approx(means[0] + means[1] - 2 * means[2])
    same = [mmd(*torch.randn(2, 30, 5, generator=generator(n))) for n in range(200)]
    assert abs(sum(same) / 200) < 0.002 < 0.05 < mmd(a, b)
    assert spread(0.5 * a + 3, a) == pytest.approx(0.5)
