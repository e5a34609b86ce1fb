"""A field is any callable `(x, t) -> velocity`. x has shape (B, ...); t is a 0-dim tensor, 0 at noise and 1 at data."""

from collections.abc import Callable

from torch import Tensor

Field = Callable[[Tensor, Tensor], Tensor]


def flat(x: Tensor) -> Tensor:
    """One row a sample."""
    return x.flatten(1) if x.ndim > 1 else x[:, None]


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value a sample so that it broadcasts over `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Each sample's inner product, shaped to broadcast over `a`."""
    return per_sample(flat(a * b).sum(1), a)


def end_point(x: Tensor, t: Tensor, velocity: Tensor) -> Tensor:
    """Where a straight path from x at this velocity stands at t = 1."""
    return x + (1 - t) * velocity
