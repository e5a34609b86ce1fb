"""`assign` against brute force and SciPy."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from flowsteer.transport import assignment, auction
from flowsteer.transport.assignment import MAX_BATCH, MAX_SPATIAL_BATCH, assign
from flowsteer.transport.dense import DenseSolver
from flowsteer.transport.spatial import SpatialSolver


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch, request):
    """The last resort is SciPy, the oracle here, so it would hide any fault of the auction."""
    if "last_resort" not in request.node.name:
        monkeypatch.setattr(assignment, "exact_pairing", lambda x, y: pytest.fail("fell back on SciPy"))


@pytest.fixture(params=["small", "large"])
def either_way(monkeypatch, request):
    """Once as it is, and once as if the batch were large: by sorting or through a tree, in up to 3 dimensions."""
    if request.param == "large":
        monkeypatch.setattr(assignment, "_SMALL_BATCH", 0)


def gaussians(n, dimension, seed=0):
    return np.random.default_rng(seed).normal(size=(2, n, dimension))


def cost(noise, data):
    return np.square(noise.astype(np.float64) - data).sum()


def oracle(noise, data):
    return linear_sum_assignment(cdist(data, noise, "sqeuclidean"))[1]


def check_optimal(noise, data, perm=None):
    perm = assign(noise, data) if perm is None else perm
    assert sorted(perm) == list(range(len(data)))
    assert cost(noise[perm], data) <= cost(noise[oracle(noise, data)], data) * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.usefixtures("either_way")
def test_brute_force(seed):
    noise, data = gaussians(6, 3, seed)
    best = min(itertools.permutations(range(6)), key=lambda perm: cost(noise[list(perm)], data))
    assert tuple(assign(noise, data)) == best


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "dimension"), [(2, 2), (15, 1), (16, 2), (17, 5), (500, 1), (2100, 2), (300, 64), (90, 3000)]
)
def test_sizes(n, dimension, dtype):
    check_optimal(*gaussians(n, dimension).astype(dtype))


@pytest.mark.parametrize("dimension", [2, 40])
@pytest.mark.parametrize("scale", [1e-200, 1e-20, 1e-6, 1e6, 1e20, 1e200])
@pytest.mark.usefixtures("either_way")
def test_scale(scale, dimension):
    noise, data = gaussians(200, dimension)
    check_optimal(noise, data, assign(noise * scale, data * scale))
    check_optimal(noise, data, assign(noise, data * scale) if 1e-100 < scale < 1e100 else None)


@pytest.mark.parametrize("offsets", [(1e8, 1e8), (0, 1e6), (-1e4, 1e4)])
@pytest.mark.usefixtures("either_way")
def test_offset(offsets):
    noise, data = gaussians(200, 3)
    check_optimal(noise, data, assign(noise + offsets[0], data + offsets[1]))


def awkward(name, n, dimension):
    rng = np.random.default_rng(1)
    noise, data = gaussians(n, dimension)
    centres = 5 * rng.normal(size=(8, dimension))
    labels = rng.integers(8, size=(2, n))
    return {
        "all equal": (np.ones_like(noise), np.ones_like(data)),
        "one side equal": (noise, np.full_like(data, 0.1)),
        "collapsed": (noise, 3 + 1e-7 * data),
        "lattice": (np.round(noise), np.round(data)),
        "duplicates": (centres[labels[0]], centres[labels[1]]),
        "same duplicates": (centres[labels[0]], centres[rng.permutation(labels[0])]),
        "tight clusters": (noise, centres[labels[0]] + 1e-3 * data),
        "unequal clusters": (centres[labels[0]] + 0.05 * noise, centres[labels[1] // 2] + 0.05 * data),
        "same tiny clusters": (centres[labels[0]] + 1e-9 * noise, centres[labels[0]] + 1e-9 * data),
        "heavy tails": tuple(rng.standard_cauchy(size=(2, n, dimension)) ** 3),
        "far apart": (noise, data + 1e3),
        "one line": (noise[:, :1] * centres[0], data[:, :1] * centres[0]),
        "crossing lines": (noise[:, :1] * centres[0], data[:, :1] * centres[1] + 1e-3 * data),
        "sphere": (noise, data / np.linalg.norm(data, axis=1, keepdims=True)),
    }[name]


@pytest.mark.parametrize("dimension", [1, 2, 3, 30])
@pytest.mark.parametrize(
    "name",
    ["all equal", "one side equal", "collapsed", "lattice", "duplicates", "same duplicates", "tight clusters",
     "unequal clusters", "same tiny clusters", "heavy tails", "far apart", "one line", "crossing lines", "sphere"],
)  # fmt: skip
@pytest.mark.usefixtures("either_way")
def test_ties_and_clusters(name, dimension):
    noise, data = awkward(name, 300, dimension)
    check_optimal(noise, data)
    check_optimal(data, noise)


@pytest.mark.parametrize("balanced", [True, False])
@pytest.mark.parametrize("weight", [10, 1e3, 1e5, 1e8])
def test_one_hot_columns(weight, balanced):
    rng = np.random.default_rng(2)
    labels = rng.integers(5, size=300)
    others = rng.permutation(labels) if balanced else rng.integers(5, size=300)
    noise, data = gaussians(300, 2)
    check_optimal(np.hstack([noise, weight * np.eye(5)[labels]]), np.hstack([data, weight * np.eye(5)[others]]))


@pytest.mark.parametrize("dimension", [1, 2, 50])
@pytest.mark.parametrize("jitter", [0, 1e-14, 1e-9, 1e-5, 1e-2])
@pytest.mark.usefixtures("either_way")
def test_near_zero_cost(jitter, dimension):
    noise, wobble = gaussians(300, dimension)
    check_optimal(noise, np.random.default_rng(3).permutation(noise) + jitter * wobble)


@pytest.mark.parametrize("dimension", [2, 30])
@pytest.mark.parametrize("far", [1e3, 1e6, 1e10, 1e30])
@pytest.mark.parametrize("sides", [(1, 0), (0, 1), (1, 1), (1, -1)])
@pytest.mark.usefixtures("either_way")
def test_outlier_spares_the_other_pairs(sides, far, dimension):
    def with_outliers(distance):
        noise, data = gaussians(200, dimension)
        noise[3, 0] += sides[0] * distance
        data[7, 0] += sides[1] * distance
        return noise, data

    def other_pairs(perm):
        near = np.abs(noise[perm, 0]) + np.abs(data[:, 0]) < 100
        return noise[perm][near], data[near]

    noise, data = with_outliers(far)
    perm = assign(noise, data)
    assert sorted(perm) == list(range(200))
    check_optimal(*other_pairs(perm), np.arange(200 - len(set(sides) - {0})))
    if far <= 1e10:  # farther out, float64 gives the outlier the same distance to every point
        expected = oracle(*with_outliers(min(far, 1e5)))
        assert cost(*other_pairs(perm)) == pytest.approx(cost(*other_pairs(expected)), rel=1e-6)


@pytest.mark.usefixtures("either_way")
@settings(
    derandomize=True, deadline=None, max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.data(), st.integers(1, 40), st.integers(1, 4))
def test_any_values(source, n, dimension):
    elements = source.draw(st.sampled_from([st.integers(-2, 2).map(float), st.floats(-(2.0**60), 2.0**60, width=32)]))
    check_optimal(*source.draw(arrays(np.float64, (2, n, dimension), elements=elements)))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 2**32), st.integers(2, 150), st.integers(1, 20))
def test_order_of_the_points_is_irrelevant(seed, n, dimension):
    noise, data = gaussians(n, dimension, seed)
    shuffled = np.random.default_rng(seed).permutation(noise)
    assert cost(shuffled[assign(shuffled, data)], data) == pytest.approx(cost(noise[assign(noise, data)], data), 2e-6)


@pytest.mark.parametrize(("solver", "dimension"), [(DenseSolver, 8), (SpatialSolver, 2), (SpatialSolver, 3)])
def test_a_poor_first_pairing_is_caught(solver, dimension, monkeypatch):
    monkeypatch.setattr(assignment, "_SMALL_BATCH", 0)
    monkeypatch.setattr(solver, "solve", lambda self, tolerance: (np.arange(200), np.zeros(200)))
    check_optimal(*gaussians(200, dimension))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("far", [(1e6, 0), (1e30, -1e30)])
def test_an_outlier_starts_no_price_war(far, monkeypatch):
    run_phase, bids_per_row = auction._phase, []

    def counted(*state):
        result = run_phase(*state)
        bids_per_row.append(result[1])
        return result

    monkeypatch.setattr(auction, "_phase", counted)
    noise, data = gaussians(1000, 2)
    noise[0] += far[0]
    data[0] += far[1]
    assign(noise, data)
    assert max(bids_per_row) < 300


def test_last_resort(monkeypatch):
    monkeypatch.setattr(assignment, "_MAX_ZOOMS", 1)
    check_optimal(*awkward("same tiny clusters", 100, 2))


def test_the_last_resort_builds_no_huge_matrix(monkeypatch):
    monkeypatch.setattr(assignment, "_MAX_ZOOMS", 1)
    monkeypatch.setattr(assignment, "MAX_BATCH", 99)
    with pytest.raises(RuntimeError, match="cannot prove"):
        assign(*awkward("same tiny clusters", 100, 2))


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool]
)
def test_tensors(dtype):
    noise, data = (torch.from_numpy(np.abs(gaussians(60, 12)) * 3 // 0.5 / 2).to(dtype).reshape(2, 60, 3, 4)).mT
    perm = assign(noise.requires_grad_(dtype.is_floating_point), data)
    assert perm.dtype == torch.int64
    check_optimal(*(points.detach().double().flatten(1).numpy() for points in (noise, data)), perm.numpy())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_result_stays_on_the_device():
    noise, data = torch.from_numpy(gaussians(20, 2)).cuda()
    assert assign(noise, data).device == noise.device


@pytest.mark.parametrize("shape", [(0,), (0, 3), (1, 3), (1,), (4, 0)])
def test_trivial_batches(shape):
    perm = assign(np.zeros(shape), np.ones(shape))
    assert perm.dtype == np.int64
    assert perm.tolist() == list(range(shape[0]))


@pytest.mark.usefixtures("either_way")
def test_repeatable_across_threads_and_inputs_untouched():
    noise, data = awkward("lattice", 400, 2)
    noise.flags.writeable = data.flags.writeable = False
    with ThreadPoolExecutor(2) as pool:
        perms = list(pool.map(lambda _: assign(noise, data).tolist(), range(4)))
    assert perms[1:] == perms[:-1]


@pytest.mark.parametrize(
    ("noise", "data", "message"),
    [
        (np.zeros((3, 2)), np.zeros((4, 2)), "same shape"),
        (np.zeros((3, 2, 3)), np.zeros((3, 3, 2)), "same shape"),
        (np.array([0, np.nan]), np.zeros(2), "noise holds NaN or infinity, first in row 1"),
        (np.zeros(1), np.array([-np.inf]), "data holds NaN or infinity"),
        (np.zeros(2, complex), np.zeros(2), "real numbers"),
        (np.float64(1), np.float64(1), "single number"),
        (*np.zeros((2, MAX_BATCH + 1, 2, 2)), f"{MAX_BATCH} in more"),
        (*np.zeros((2, MAX_SPATIAL_BATCH + 1)), f"limit is {MAX_SPATIAL_BATCH}"),
    ],
)
def test_bad_input(noise, data, message):
    with pytest.raises(ValueError, match=message):
        assign(noise, data)


def test_arrays_need_neither_torch_nor_pot():
    script = (
        "import sys, numpy; from flowsteer.metrics.wasserstein import wasserstein2;"
        "wasserstein2(numpy.eye(3), 2 * numpy.eye(3)); sys.exit('torch' in sys.modules or 'ot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
