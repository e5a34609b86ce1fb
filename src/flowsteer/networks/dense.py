"""A linear layer and SELU that give torch's own results, to rounding, and avoid its slow kernels on a CPU."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_CPU = torch.cpu.get_capabilities()
# torch multiplies with MKL, which leaves AVX-512 unused on AMD's processors. It convolves with oneDNN, which uses it.
CONVOLVES = "AMD" in _CPU.get("cpu_name", "") and _CPU.get("avx512_f", False)
# Below these, torch would not hand the convolution to oneDNN, or setting it up would cost more than it saves.
FEWEST_INPUTS, FEWEST_PRODUCTS = 20_481, 1 << 23
SELU_SCALE, SELU_DEPTH = 1.0507009873554805, 1.7580993408473766


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        size = x.numel()
        if not (CONVOLVES and size >= FEWEST_INPUTS and size * self.out_features >= FEWEST_PRODUCTS and _is_plain(x)):
            return functional.linear(x, self.weight, self.bias)
        return as_convolution(x, self.weight, self.bias)


def as_convolution(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The rows become the pixels of one image. Dilating a 1 x 1 kernel does nothing but make torch choose oneDNN."""
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    output = functional.conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return output.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def selu(x: Tensor, inplace: bool = False) -> Tensor:
    """torch's own can take ten times as long on an AMD CPU, for an expm1 whose extra digits no network needs."""
    if not _is_plain(x):
        return functional.selu(x, inplace)
    positive = x.relu()
    # exp2 takes a quarter of the time of exp, which goes through MKL.
    decay = (x - positive).mul_(math.log2(math.e)).exp2_()
    return torch.add(SELU_DEPTH * decay, positive, alpha=SELU_SCALE).sub_(SELU_DEPTH)


def _is_plain(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
