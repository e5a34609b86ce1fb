"""A residual MLP whose blocks each see the time and the condition, after CFGen (Palma et al., 2025)."""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import silu

from flowsteer.networks.dense import Linear
from flowsteer.networks.embeddings import ConditionEmbedding, TimeEmbedding
from flowsteer.pieces.facts import Depth, Few, Positive, Width, piece


@piece(name="residual_mlp")
class ResidualMLP(nn.Module):
    """`skip` adds a learned multiple of x to the output, so that noise passes a network narrower than the data.

    With `encoder_depth` it is a flow map: all that follows that many blocks also sees `end`. That input starts at
    zero, so a trained flow loads into it unchanged.
    """

    def __init__(
        self,
        *,
        shape: Sequence[int],
        width: Width = 128,
        depth: Depth = 3,
        embedding: Width = 32,
        time_scale: Positive = 100.0,
        skip: bool = True,
        classes: int = 0,
        condition_size: int = 0,
        encoder_depth: Few | None = None,
    ) -> None:
        super().__init__()
        if encoder_depth is not None and not 0 <= encoder_depth < depth:
            raise ValueError(f"encoder_depth must be below depth ({depth}), not {encoder_depth}.")
        size = math.prod(shape)
        self.time = TimeEmbedding(width=embedding, features=embedding, scale=time_scale)
        self.condition = ConditionEmbedding(width=embedding, classes=classes, condition_size=condition_size)
        self.context = Linear(embedding, depth * width)
        self.gain = Linear(embedding, size) if skip else None
        self.input = Linear(size, width)
        self.first = nn.ModuleList(Linear(width, width) for _ in range(depth))
        self.second = nn.ModuleList(Linear(width, width) for _ in range(depth))
        self.output = Linear(width, size)
        for layer in self.second:
            for weight in layer.parameters():
                nn.init.zeros_(weight)
        self.encoder_depth, self.span = encoder_depth, None
        if encoder_depth is not None:
            self.span = Linear(embedding, embedding, bias=False)
            nn.init.zeros_(self.span.weight)

    def forward(self, x: Tensor, t: Tensor, condition: Tensor | None = None, end: Tensor | None = None) -> Tensor:
        time = self.time(t)
        embedded = time + self.condition(condition)
        context = silu(embedded)
        hidden = self.input(x.flatten(1))
        shifts = self.context(context).chunk(len(self.first), 1)
        if end is not None and self.span is not None:
            context = silu(embedded + self.span(self.time(end) - time))
            late = self.context(context).chunk(len(self.first), 1)
            shifts = shifts[: self.encoder_depth] + late[self.encoder_depth :]
        for first, second, shift in zip(self.first, self.second, shifts, strict=True):
            hidden = hidden + second(silu(first(silu(hidden)) + shift))
        output = self.output(silu(hidden))
        return (output if self.gain is None else output + self.gain(context) * x.flatten(1)).view(x.shape)
