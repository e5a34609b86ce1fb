"""Follows the memory that tensors hold, on any device, and finds how much of it a training step needs."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from flowsteer.sizing.loads import CARD_GB, PROBED, line_through


class Memory(TorchDispatchMode):
    """`peak` is the most bytes that the tensors which were made inside it held at once."""

    def __init__(self) -> None:
        super().__init__()
        self.held = self.peak = self.forward_peak = 0

    def follow(self, forward: Callable[[], Tensor]) -> Self:
        """Runs a pass, and its backward pass if it has one."""
        with self:
            result = forward()
            self.forward_peak = self.peak
            if result.requires_grad:
                result.sum().backward()
        return self

    def __torch_dispatch__(self, operation: Any, _: object, arguments: Any = (), settings: Any = None) -> Any:
        result = operation(*arguments, **(settings or {}))
        known = {id(each.untyped_storage()) for each in tensors_in([arguments, list((settings or {}).values())])}
        for storage in (each.untyped_storage() for each in tensors_in(result)):
            if id(storage) not in known:
                known.add(id(storage))
                self.held += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result

    def _free(self, size: int) -> None:
        self.held -= size


def tensors_in(value: object) -> Iterator[Tensor]:
    """Less the zeros of forward-mode derivatives, which hold no memory."""
    if isinstance(value, Tensor) and not value._is_zerotensor():
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from tensors_in(each)


def peak_line(probes: Sequence[Memory]) -> tuple[float, float]:
    """The peak's fixed part and that of each sample.

    At a small batch, it may lie among the weights' gradients. At a large one it grows as the forward pass does.
    """
    slopes = (line_through(getattr(each, peak) for each in probes)[1] for peak in ("peak", "forward_peak"))
    each = max(slopes)
    return max(0, probes[0].peak - PROBED[0] * each), each


def card_gb(device: torch.device) -> float | None:
    """The memory that a job was told to fit into, or its GPU's own if that is less. A CPU has no such limit."""
    if device.type != "cuda":
        return None
    return min(float(os.environ.get(CARD_GB, "inf")), torch.cuda.get_device_properties(device).total_memory / 1e9)


def memory_of_step(network: nn.Module, loss_of: Callable[[int], Tensor]) -> tuple[float, float]:
    """The bytes that a backward pass needs beside weights and gradients: fixed, and for each sample.

    `loss_of` is given a number of samples. The network and the CPU's generator are left as they were.
    """
    buffers = [each.clone() for each in network.buffers()]
    for weight in network.parameters():
        weight.grad = torch.zeros_like(weight) if weight.requires_grad else None
    with torch.random.fork_rng(devices=[]):
        probes = [Memory().follow(partial(loss_of, size)) for size in PROBED]
    network.zero_grad()
    for buffer, was in zip(network.buffers(), buffers, strict=True):
        buffer.copy_(was)
    return peak_line(probes)
