"""Self-attention, and the adaLN-Zero layers of DiT (Peebles and Xie, arXiv 2212.09748).

Tokens are (batch, length, width). The context is (batch, width), or (1, width) when the batch shares it.
"""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.nn.attention import SDPBackend, sdpa_kernel

from flowsteer.networks.dense import Linear
from flowsteer.networks.embeddings import sinusoids


def positions(length: int, width: int) -> Tensor:
    """Fixed codes for the positions 0 to length - 1: sines, then cosines."""
    return sinusoids(torch.arange(length), width).roll(width // 2, dims=-1)


def linear(inputs: int, outputs: int, *, zero: bool = False) -> nn.Linear:
    """A layer with DiT's start: Xavier weights or zeros, and no offset."""
    layer = Linear(inputs, outputs)
    (nn.init.zeros_ if zero else nn.init.xavier_uniform_)(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _modulate(tokens: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, F.layer_norm(tokens, tokens.shape[-1:], eps=1e-6), 1 + scale)


class Attention(nn.Module):
    def __init__(self, *, width: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise ValueError(f"The width, {width}, must be a multiple of the number of heads, {heads}.")
        self.heads = heads
        self.qkv = linear(width, 3 * width)
        self.output = linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(tokens)
        queries, keys, values = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # The fused kernels have no forward-mode derivative.
        with nullcontext() if unpack_dual(qkv).tangent is None else sdpa_kernel(SDPBackend.MATH):
            mixed = F.scaled_dot_product_attention(queries, keys, values)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Attention and a feed-forward layer, each shifted, scaled and gated by the context. It starts as the identity."""

    def __init__(self, *, width: int, heads: int) -> None:
        super().__init__()
        self.modulation = linear(width, 6 * width, zero=True)
        self.attention = Attention(width=width, heads=heads)
        self.expand = linear(width, 4 * width)
        self.contract = linear(4 * width, width)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        controls = self.modulation(F.silu(context))[:, None].to(tokens.dtype).chunk(6, dim=-1)
        shift, scale, gate = controls[:3]
        tokens = tokens + gate * self.attention(_modulate(tokens, shift, scale))
        shift, scale, gate = controls[3:]
        return tokens + gate * self.contract(F.gelu(self.expand(_modulate(tokens, shift, scale)), approximate="tanh"))


class OutputLayer(nn.Module):
    """A modulated linear read-out, which starts at zero."""

    def __init__(self, *, width: int, outputs: int) -> None:
        super().__init__()
        self.modulation = linear(width, 2 * width, zero=True)
        self.projection = linear(width, outputs, zero=True)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        shift, scale = self.modulation(F.silu(context))[:, None].to(tokens.dtype).chunk(2, dim=-1)
        return self.projection(_modulate(tokens, shift, scale))
