"""A field is any callable `(x, t) -> velocity`. x has shape (B, ...); t is a 0-dim tensor, 0 at noise and 1 at data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from flowsteer.precision import tf32

Field = Callable[[Tensor, Tensor], Tensor]


def velocity_of(field: Field, x: Tensor, t: Tensor) -> Tensor:
    """field(x, t). A wrong shape is refused, since arithmetic would broadcast it."""
    velocity = field(x, t)
    if not isinstance(velocity, Tensor) or velocity.shape != x.shape:
        found = tuple(velocity.shape) if isinstance(velocity, Tensor) else type(velocity).__name__
        raise ValueError(f"The field must return a tensor shaped like x, {tuple(x.shape)}, not {found}.")
    return velocity


def widened(x: Tensor) -> Tensor:
    """In float32 at least. Sums over a large sample overflow float16, and bfloat16 cannot add up small terms."""
    return x if x.element_size() >= 4 else x.float()


@contextmanager
def full_precision(x: Tensor) -> Iterator[None]:
    """A block whose matrix products a caller's autocast or TF32 does not lower. Distances lose their digits to both."""
    with torch.autocast(x.device.type, enabled=False), tf32(x.device, enabled=False):
        yield


def sent(tensor: Tensor, device: torch.device | str) -> Tensor:
    """From the host to `device`. A plain `to` would first wait until a GPU has done all its work."""
    return tensor.to(device, non_blocking=True)


def time_on(device: torch.device | str, t: Tensor) -> Tensor:
    """A time of the host's, sent to `device`. It keeps the original for `on_host`."""
    if (there := sent(t, device)) is not t:
        there.on_host = t  # type: ignore[attr-defined]
    return there


def on_host(t: Tensor) -> Tensor:
    """A time for Python to branch on. Given one of a solver's equal steps, this does not wait for the GPU."""
    return t.on_host if hasattr(t, "on_host") else t.cpu()


def flat(x: Tensor) -> Tensor:
    """One row a sample."""
    return x.flatten(1) if x.ndim > 1 else x[:, None]


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value a sample so that it broadcasts over `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Each sample's inner product, in float32 at least, shaped to broadcast over `a`."""
    return per_sample(flat(widened(a) * b).sum(1), a)


def end_point(x: Tensor, t: Tensor, velocity: Tensor) -> Tensor:
    """Where a straight path from x at this velocity stands at t = 1."""
    return x + (1 - t) * velocity


@contextmanager
def differentiating(x: Tensor) -> Iterator[Tensor]:
    """x as a leaf that autograd follows, even inside a caller's `no_grad` or `inference_mode`."""
    if not torch.is_inference_mode_enabled() and not x.is_inference():
        with torch.enable_grad():
            yield x.detach().requires_grad_()
        return
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield x.detach().clone().requires_grad_()
    except RuntimeError as error:
        if "nference tensor" not in str(error):
            raise
        raise ValueError(
            "This method needs gradients, but the energy or the model holds a tensor that was made under "
            "torch.inference_mode. Make that tensor outside the mode, or use torch.no_grad instead."
        ) from error
