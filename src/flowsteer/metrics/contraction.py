"""How fast one flow draws two populations together. Source: Lyapunov Guidance, Theorems 6 and 7.

The theorems say that W2(p_t, p*_t) <= exp(-delta t) W2(p_0, p*_0) for any two initial distributions, and so for two
finite samples too. Paths have the shape (samples, times, ...), and start at `times[0]`.
"""

import torch
from torch import Tensor

from flowsteer.metrics.wasserstein import wasserstein2

# Between closer points, rounding would set the rate.
RESOLUTION = 1e-4


def relative_distance(paths: Tensor, others: Tensor) -> Tensor:
    """W2 between the two populations at each time, over that at the start."""
    curve = torch.tensor([wasserstein2(*pair) for pair in zip(paths.unbind(1), others.unbind(1), strict=True)])
    return curve / curve[0]


def contraction_rate(relative: Tensor, times: Tensor) -> float:
    """The greatest delta for which the bound holds at all these times. It is negative if the distance ever grew."""
    return float((-relative[1:].log() / (times[1:] - times[0])).min())


def pair_rate(paths: Tensor, others: Tensor, times: Tensor) -> float:
    """The least rate at which a point of each population approached one of the other, from one time to the next.

    Theorem 7 assumes that all pairs approach at the rate delta (equation 22), so its delta is at most this.
    """
    least, before = torch.tensor(torch.inf), None
    for at, (x, y) in enumerate(zip(paths.unbind(1), others.unbind(1), strict=True)):
        apart = torch.cdist(x.flatten(1).double(), y.flatten(1).double())
        if before is not None:
            growth = torch.where(before > RESOLUTION, apart / before, 0).max()
            least = least.minimum(-growth.log() / (times[at] - times[at - 1]))
        before = apart
    return float(least)
