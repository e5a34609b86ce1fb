"""The pairing of two equal batches at the least total squared distance, with a certificate.

1. An auction pairs the points: on a matrix (`dense`) or, if they are many in few dimensions, on a tree (`spatial`).
2. Its prices give a duality gap, which is measured in float64 on the true costs.
3. While the gap is too wide, the auction runs again from those prices, at a finer scale.
4. If a few far pairs dwarf the total, so that float64 cannot see the others beside them, those are solved on their own.
"""

import math
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from flowsteer.transport.costs import ROUNDING_64
from flowsteer.transport.dense import DenseSolver
from flowsteer.transport.points import as_array, flatten, is_tensor, pair_costs
from flowsteer.transport.spatial import SpatialSolver
from flowsteer.transport.tree import AXES

if TYPE_CHECKING:
    import torch

MAX_BATCH = 32768  # the float32 cost matrix then takes 4 GiB
MAX_SPATIAL_BATCH = 262144  # in up to AXES dimensions, which need no matrix
TOLERANCE = 1e-6
_SMALL_BATCH = 2048  # its matrix stays in the processor's cache, and a tree gains little
_MAX_ZOOMS = 12


def most_points(shape: tuple[int, ...]) -> int:
    """The largest batch of points of this shape that can be paired."""
    return MAX_SPATIAL_BATCH if math.prod(shape) <= AXES else MAX_BATCH


@overload
def assign(noise: np.ndarray, data: np.ndarray) -> np.ndarray: ...
@overload
def assign(noise: "torch.Tensor", data: "torch.Tensor") -> "torch.Tensor": ...
def assign(noise: Any, data: Any) -> Any:
    """The permutation such that noise[perm][i] goes with data[i], at the least total squared distance.

    Both have shape (B, ...), with B at most MAX_BATCH, or MAX_SPATIAL_BATCH in up to 3 dimensions.
    The cost is within a relative TOLERANCE of the optimum.
    The result is int64: a tensor on the device of `noise` if that is a tensor, and an array otherwise.

    >>> assign(np.array([[0.0], [5.0], [9.0]]), np.array([[8.0], [1.0], [4.0]])).tolist()
    [2, 0, 1]
    """
    columns, rows = as_array(noise, "noise"), as_array(data, "data")
    if columns.shape != rows.shape:
        raise ValueError(f"noise and data must have the same shape, but have {columns.shape} and {rows.shape}")
    if len(rows) > most_points(rows.shape[1:]):
        raise ValueError(
            f"cannot pair {len(rows)} points exactly: the limit is {MAX_SPATIAL_BATCH} in up to {AXES} dimensions, and "
            f"{MAX_BATCH} in more, where memory grows with the square of the batch. Use a smaller batch"
        )
    perm = _solve(rows, columns) if len(rows) else np.empty(0, np.int64)
    if is_tensor(noise):
        import torch

        return torch.from_numpy(perm).to(noise.device)
    return perm


def _solve(data: np.ndarray, noise: np.ndarray) -> np.ndarray:
    x, y, _ = flatten(data, noise, ("data", "noise"))
    if len(x) == 1 or x.size == 0:
        return np.arange(len(x), dtype=np.int64)
    if x.shape[1] == 1 and len(x) > _SMALL_BATCH:  # on a line, points pair up by rank
        return y[:, 0].argsort(kind="stable")[x[:, 0].argsort(kind="stable").argsort()]
    partner, near = _certified_pairing(x, y)
    if near is not None:
        partner[near] = partner[near][_solve(data[near], noise[partner[near]])]
    return partner


def _certified_pairing(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """A pairing within TOLERANCE, and the rows (if any) whose pairs were too cheap beside the others to be resolved."""
    n, dimension = x.shape
    solver = SpatialSolver(x, y) if dimension <= AXES and n > _SMALL_BATCH else DenseSolver(x, y)
    partner, potentials = solver.solve(TOLERANCE)
    previous_gap = math.inf
    for _ in range(_MAX_ZOOMS):
        paid = pair_costs(x, y, partner)
        total, (bulk, dearest) = paid.sum(), _bulk(paid)
        unresolved = np.flatnonzero(paid <= dearest) if dearest < paid.max() else None
        if total == 0:
            return partner, None
        potentials -= potentials.sum() / n if unresolved is None else np.median(potentials)
        rounding = ROUNDING_64 * (dimension + 4) * (total + n * np.abs(potentials).max())
        if rounding > TOLERANCE / 4 * total:
            # The cost is so near zero that it vanishes beside these potentials. Then zeros are nearly right.
            potentials, rounding = np.zeros(n), ROUNDING_64 * (dimension + 4) * total
        target = max(TOLERANCE * bulk, 1e-14 * total)
        own = paid + potentials[partner]
        slack = solver.slack(own, partner, potentials, allowance=target / (8 * n))
        gap = slack.sum()
        if gap + rounding <= TOLERANCE * total:
            if gap + rounding <= TOLERANCE * bulk:
                return partner, None
            if gap <= target or gap > previous_gap / 2:
                return partner, unresolved
        previous_gap = gap
        # An entry whose slack alone exceeds the gap is in no better pairing, so clipping there loses nothing.
        cap = 2 * (gap + rounding)
        partner, potentials = solver.refine(own - slack, potentials, cap, slack.max() / 4, target / (2 * n))
    return exact_pairing(x, y), unresolved


def _bulk(paid: np.ndarray) -> tuple[float, float]:
    """The total and the dearest of the pairs left when outliers are set aside.

    Outliers start at the first pair, in the dearer half, that costs more than all the cheaper ones together,
    unless those cost nothing.
    """
    ordered = np.sort(paid)
    sums = np.cumsum(ordered)
    half = len(paid) // 2
    jumps = np.flatnonzero((ordered[half + 1 :] > sums[half:-1]) & (sums[half:-1] > 0))
    last = half + jumps[0] if len(jumps) else -1
    return sums[last], ordered[last]


def exact_pairing(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Shortest augmenting paths in float64: slow, but with no tolerance to meet."""
    if len(x) > MAX_BATCH:
        raise RuntimeError(f"float64 cannot prove a pairing of these {len(x)} points optimal. Use at most {MAX_BATCH}")
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    return linear_sum_assignment(cdist(x, y, "sqeuclidean"))[1].astype(np.int64)
