"""Checks of a GPU, which run on the stand-in where there is none. They need no conftest: see docs/gpu.md."""

from contextlib import nullcontext

import pytest
import torch
from stand_in_gpu import CPU, CUDA, stand_in_gpu, steps_that_may_not_wait

from flowsteer.doctor.comparison import compare
from flowsteer.doctor.trials import all_trials
from flowsteer.fields import full_precision
from flowsteer.pieces.catalogue import find
from flowsteer.precision import arithmetic, in_precision, tf32
from flowsteer.randomness import generator
from flowsteer.transport.potential import Potential

TRIALS = {f"{each.kind} {each.name}": each for each in all_trials()}
STEPPING = [name for name, each in TRIALS.items() if each.kind in ("guidance", "sampler", "projection", "solver")]
FACTOR = torch.randn(256, 256, generator=generator("factor"))


@pytest.fixture(autouse=True)
def gpu():
    """With TF32 off, as a job starts."""
    with nullcontext() if torch.cuda.is_available() else stand_in_gpu(), tf32(CUDA, enabled=False):
        yield


def is_rounded(product, exact=FACTOR @ FACTOR):
    return bool((product.cpu() - exact).norm() > 2e-5 * exact.norm())


@pytest.mark.parametrize("name", TRIALS)
def test_it_gives_the_cpus_result_in_each_precision(name):
    outcome = compare(TRIALS[name], CUDA)
    assert outcome.passed, (outcome.errors, outcome.raised)


@pytest.mark.parametrize("name", STEPPING)
def test_no_step_waits_for_the_gpu(name):
    trial = TRIALS[name]
    if trial.kind == "solver" and find("solver", trial.name).facts.adaptive:
        pytest.skip("The host decides whether to accept each step.")
    with steps_that_may_not_wait():
        assert trial.run(CUDA, "float32")[0].is_cuda


@pytest.mark.parametrize("precision", ["strict", "float32"])
def test_tf32_covers_a_network_both_ways_and_nothing_round_it(precision):
    factor, x = FACTOR.to(CUDA), FACTOR.to(CUDA).requires_grad_()
    around = []
    x.register_hook(lambda _: around.append(factor @ factor))
    output = in_precision(lambda x: x @ factor, precision)(x)
    around.append(factor @ factor)
    (slope,) = torch.autograd.grad((output * factor).sum(), x)
    lowered = arithmetic(CUDA, precision) == "tf32"
    assert (is_rounded(output), is_rounded(slope, FACTOR @ FACTOR.T)) == (lowered, lowered)
    assert list(map(is_rounded, [*around, factor @ factor])) == [False] * 3


def test_distances_stay_exact_while_training_has_tf32_on():
    points, noise = torch.randn(2, 2048, 256, generator=generator("points"))
    # So large a shift changes no winner, unless it is rounded to 11 bits.
    psi = -points.square().sum(1) / 32 + 4096
    factor = FACTOR.to(CUDA)
    with tf32(CUDA):
        chosen = Potential(points.to(CUDA), psi.to(CUDA)).choose(noise)
        with full_precision(factor):
            assert not is_rounded(factor @ factor)
    scores = noise.double() @ points.double().T + psi
    assert chosen.device == CPU
    assert (scores.amax(1) - scores[torch.arange(len(noise)), chosen]).max() < 0.05
