"""What sampling costs: network calls and seconds."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class CallCounter:
    """Counts the samples that pass forward and backward through the networks that it wraps.

    >>> counter = CallCounter()
    >>> _ = counter.counted(torch.nn.Identity())(torch.zeros(5, 2))
    >>> counter.forward
    5
    """

    forward: int = 0
    backward: int = 0

    def counted(self, network: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def call(x: Tensor, *rest: object) -> Tensor:
            self.forward += len(x)
            output = network(x, *rest)
            if output.requires_grad:
                output.register_hook(self._count_backward)
            return output

        return call

    def _count_backward(self, gradient: Tensor) -> None:
        self.backward += len(gradient)


def clock(device: torch.device) -> float:
    """Seconds of finished work. On a CPU it is this thread's time, so that a busy machine does not inflate it."""
    if device.type == "cpu":
        return time.thread_time()
    torch.accelerator.synchronize(device)
    return time.perf_counter()
