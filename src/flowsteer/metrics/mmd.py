"""Maximum mean discrepancy, and the spread of samples. Both see what W2 from few points misses."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from flowsteer.fields import flat, full_precision, widened
from flowsteer.pieces.facts import piece

CFGEN_WIDTHS = (0.01, 0.1, 1.0, 10.0, 100.0)
ROWS_AT_ONCE = 128


@piece(title="MMD²", better="lower")
def mmd(samples: Tensor, real: Tensor) -> float:
    """The unbiased squared MMD, so 0 on average for perfect samples, and sometimes negative.

    The kernel is the mean of Gaussians of 1/4, 1/2 and 1 times the real points' root mean square radius.
    """
    widths = kernel_widths(real)
    return _squared_mmd(samples, real, widths, unbiased=True) / len(widths)


@piece(title="CFGen MMD", better="lower")
def cfgen_mmd(samples: Tensor, real: Tensor) -> float:
    """CFGen's biased squared MMD with five summed kernels. Its narrow ones add about 6 / m whatever the model."""
    return _squared_mmd(samples.double(), real.double(), CFGEN_WIDTHS, unbiased=False)


@piece(better="neither")
def spread(samples: Tensor, real: Tensor) -> float:
    """The samples' radius over the real points'. Below 1 they are shrunken."""
    return _radius(samples) / max(_radius(real), 1e-12)


def kernel_widths(real: Tensor) -> tuple[float, ...]:
    radius = max(_radius(real), 1e-12)
    return radius / 4, radius / 2, radius


def _radius(points: Tensor) -> float:
    return float(flat(widened(points.detach())).var(0).sum().sqrt())


def _squared_mmd(a: Tensor, b: Tensor, widths: Sequence[float], *, unbiased: bool) -> float:
    if min(len(a), len(b)) < 2:
        raise ValueError("MMD needs at least two points a side.")
    a, b = (flat(widened(each.detach())) for each in (a, b))
    a, b = a - b.mean(0), b - b.mean(0)
    within = sum(
        (_kernel_sum(side, side, widths) - unbiased * len(widths) * len(side)) / (len(side) * (len(side) - unbiased))
        for side in (a, b)
    )
    return within - 2 * _kernel_sum(a, b, widths) / (len(a) * len(b))


def _kernel_sum(a: Tensor, b: Tensor, widths: Sequence[float]) -> float:
    """Within one set, only the pairs on one side of the diagonal's blocks are visited."""
    total = 0.0
    for start in range(0, len(a), ROWS_AT_ONCE):
        part = a[start : start + ROWS_AT_ONCE]
        kernel = gaussian_kernels(part, b[start:] if a is b else b, widths)
        total += float(2 * kernel.sum() - kernel[:, : len(part)].sum() if a is b else kernel.sum())
    return total


def gaussian_kernels(a: Tensor, b: Tensor, widths: Sequence[float]) -> Tensor:
    """Their sum, for every pair of points. These should lie near the origin, or the distances lose digits."""
    with full_precision(a):
        distances = torch.addmm(b.square().sum(1), a, b.T, alpha=-2)
    distances.add_(a.square().sum(1, keepdim=True)).clamp_min_(0)
    # exp2 is several times as fast as exp on a CPU, and the clamp keeps out subnormal numbers, which are slow.
    kernels = ((distances * (-0.5 / math.log(2) / width**2)).clamp_min_(-110).exp2_() for width in widths)
    return reduce(Tensor.add_, kernels)
