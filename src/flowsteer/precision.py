"""Where a GPU may use TF32, which rounds the factors of float32 products to 11 bits and runs them on tensor cores.

A job turns it off and networks ask for it. So distances, operators and metrics stay exact without having to say so.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

Network = Callable[..., Tensor]
FIRST_WITH_TF32 = (8, 0)


def set_tf32(products: bool, convolutions: bool) -> None:
    # These older switches also set the newer ones. Torch refuses to run once the two kinds disagree.
    torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = products, convolutions


def _tf32_now() -> tuple[bool, bool]:
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    return backends[0].fp32_precision == "tf32", backends[1].fp32_precision == "tf32"


@contextmanager
def tf32(device: torch.device, enabled: bool = True) -> Iterator[None]:
    """The switch belongs to the process, so other threads feel this block too."""
    if device.type != "cuda":
        yield
        return
    before = _tf32_now()
    set_tf32(enabled, enabled)
    try:
        yield
    finally:
        set_tf32(*before)


def with_tf32(network: Network) -> Network:
    """The network with TF32 in its call, and in the backward pass from its output to its first input."""

    def call(x: Tensor, *rest: object) -> Tensor:
        if not x.is_cuda:
            return network(x, *rest)
        # A view of its own tells when the backward pass leaves this call, whatever else reads x.
        x, before = x.view_as(x) if x.requires_grad else x, _tf32_now()
        with tf32(x.device):
            output = network(x, *rest)
        if x.requires_grad and output.requires_grad:
            output.register_hook(lambda _: set_tf32(True, True))
            x.register_hook(lambda _: set_tf32(*before))
        return output

    return call


def in_precision(network: Network, precision: str) -> Network:
    """The network as the setting `precision` has it run: `strict`, `float32` or `bf16`."""

    def in_bf16(x: Tensor, *rest: object) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            return network(x, *rest).to(x.dtype)

    return network if precision == "strict" else with_tf32(in_bf16 if precision == "bf16" else network)


def arithmetic(device: str | torch.device, precision: str) -> str:
    """What networks multiply in under that setting: float32, tf32 or bf16."""
    if precision != "float32":
        return "float32" if precision == "strict" else precision
    has_tf32 = torch.device(device).type == "cuda" and torch.cuda.get_device_capability(device) >= FIRST_WITH_TF32
    return "tf32" if has_tf32 else "float32"
