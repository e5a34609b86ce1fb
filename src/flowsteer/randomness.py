"""Random draws named by keys, so that they depend on neither call order, batch size nor device."""

import hashlib
from collections.abc import Callable

import torch
from torch import Tensor

Sampler = Callable[[int, torch.Generator], Tensor]
BLOCK = 64


def seed_of(*keys: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=7).digest())


def generator(*keys: object) -> torch.Generator:
    return torch.Generator().manual_seed(seed_of(*keys))


def draw_rows(sampler: Sampler, rows: Tensor, *keys: object) -> Tensor:
    """The given rows of an endless table of draws. Row 7 is the same whichever rows are asked for beside it."""
    blocks, position = torch.unique(rows // BLOCK, return_inverse=True)
    table = torch.stack([sampler(BLOCK, generator(*keys, block)) for block in blocks.tolist()])
    return table[position, rows % BLOCK]
