"""Measures how fast a device multiplies, convolves, moves memory and starts small operations."""

import math
import os
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from flowsteer.accounting import clock
from flowsteer.precision import tf32
from flowsteer.sizing.paces import Paces, Rates

CHAIN = 300


def measure_paces(device: torch.device, *, scale: float = 1.0, seconds: float = 1.0) -> Paces:
    """`scale` shrinks the tensors, for a CPU. Each figure is the mean over `seconds` of work or more."""
    time_of = partial(_seconds_a_call, device=device, least=seconds)

    def normal(count: int, *shape: int) -> Tensor:
        return torch.randn(math.ceil(count * scale), *shape, device=device)

    def rates(operation: Callable[[Tensor, Tensor], Tensor], x: Tensor, weight: Tensor, places: int) -> Rates:
        def rate(dtype: torch.dtype, lowered: bool = False) -> float:
            with tf32(device, lowered):
                return 2 * places * weight.numel() / time_of(partial(operation, x.to(dtype), weight.to(dtype)))

        return Rates(float32=rate(torch.float32), tf32=rate(torch.float32, True), bf16=rate(torch.bfloat16))

    def chain() -> None:
        x = torch.ones(8, 8, device=device, requires_grad=True)
        for _ in range(CHAIN):
            x = x.tanh()
        x.sum().backward()

    tokens, images = normal(16_384, 1024), normal(16, 256, 64, 64).contiguous(memory_format=torch.channels_last)
    kernels = normal(256, 256, 3, 3).contiguous(memory_format=torch.channels_last)
    large = normal(64_000_000), normal(64_000_000)
    card, memory = _card(device)
    return Paces(
        card=card,
        memory_gb=memory / 1e9,
        matmul=rates(functional.linear, tokens, normal(4096, 1024), len(tokens)),
        convolution=rates(partial(functional.conv2d, padding=1), images, kernels, images[:, 0].numel()),
        bytes_a_second=3 * large[0].nbytes / time_of(partial(torch.add, *large)),
        launch_seconds=time_of(chain) / (2 * CHAIN),
    )


def _card(device: torch.device) -> tuple[str, int]:
    if device.type == "cpu":
        return "CPU", os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    card = torch.cuda.get_device_properties(device)
    return card.name, card.total_memory


def _seconds_a_call(work: Callable[[], object], device: torch.device, least: float) -> float:
    """After one call to warm up, the calls double until they take long enough for a card's clock to settle."""
    work()
    calls = 1
    while True:
        started = clock(device)
        for _ in range(calls):
            work()
        if (taken := clock(device) - started) > least:
            return taken / calls
        calls *= 2
