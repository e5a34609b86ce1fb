"""Fully connected networks for any tensor shape, which they flatten."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowsteer.errors import unknown
from flowsteer.networks.dense import Linear, selu
from flowsteer.networks.embeddings import ConditionEmbedding
from flowsteer.pieces.facts import Depth, Few, Width, piece

Activation = Literal["silu", "selu", "relu"]
ACTIVATIONS = {"silu": functional.silu, "selu": selu, "relu": functional.relu}


class Layers(nn.Module):
    """`depth` hidden layers and a linear output."""

    def __init__(self, inputs: int, width: int, depth: int, outputs: int, activation: str) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise unknown("activation", activation, ACTIVATIONS)
        self.activation = ACTIVATIONS[activation]
        self.hidden = nn.ModuleList(Linear(*sizes) for sizes in pairwise([inputs] + [width] * depth))
        self.output = Linear(width, outputs)

    def forward(self, x: Tensor, shift: Tensor | None = None, shifted_layer: int | None = None) -> Tensor:
        for number, layer in enumerate(self.hidden):
            x = layer(x) if shift is None or number != shifted_layer else layer(x) + shift
            # SiLU alone needs its input for the backward pass. The others are faster from their output.
            x = self.activation(
                x, inplace=shift is None and not (x.requires_grad and self.activation is functional.silu)
            )
        return self.output(x)


def time_features(t: Tensor, frequencies: int) -> Tensor:
    """t itself, then the sine and cosine of k pi t: (B or 1, 1 + 2 frequencies)."""
    t = t.reshape(-1, 1)
    if not frequencies:
        return t
    phases = t * torch.arange(1, frequencies + 1, device=t.device) * math.pi
    return torch.cat([t, phases.sin(), phases.cos()], 1)


@piece(name="mlp")
class MLP(nn.Module):
    """A velocity network on (x, t, condition) side by side.

    `frequencies` adds waves of t, and `octaves` waves of 2 x, 4 x, ..., so that a small network learns sharp modes.
    With `encoder_depth` it is a flow map: the layer after that many also sees `end`. That input starts at zero, so a
    trained flow loads into it unchanged. With `scalar` it gives one number a sample instead of a velocity.
    """

    def __init__(
        self,
        *,
        shape: Sequence[int],
        width: Width = 128,
        depth: Depth = 3,
        activation: Activation = "selu",
        frequencies: Few = 0,
        octaves: Few = 0,
        classes: int = 0,
        condition_size: int = 0,
        embedding: Width = 16,
        encoder_depth: Few | None = None,
        scalar: bool = False,
    ) -> None:
        super().__init__()
        if encoder_depth is not None and not 0 <= encoder_depth < depth:
            raise ValueError(f"encoder_depth must be below depth ({depth}), not {encoder_depth}.")
        size, times = math.prod(shape), 1 + 2 * frequencies
        self.frequencies, self.encoder_depth, self.scalar = frequencies, encoder_depth, scalar
        conditional = bool(classes or condition_size)
        self.octaves, inputs = octaves, size * (1 + 2 * octaves) + times + embedding * conditional
        self.layers = Layers(inputs, width, depth, 1 if scalar else size, activation)
        self.embedding = self.span = None
        if conditional:
            self.embedding = ConditionEmbedding(width=embedding, classes=classes, condition_size=condition_size)
        if encoder_depth is not None:
            self.span = Linear(times, width, bias=False)
            nn.init.zeros_(self.span.weight)

    def forward(self, x: Tensor, t: Tensor, condition: Tensor | None = None, end: Tensor | None = None) -> Tensor:
        times = time_features(t, self.frequencies)
        inputs = [x.flatten(1), times.expand(len(x), -1)]
        if self.octaves:
            phases = torch.cat([inputs[0] * 2.0**octave for octave in range(1, self.octaves + 1)], 1)
            inputs += [phases.sin(), phases.cos()]
        if self.embedding is not None:
            inputs.append(self.embedding(condition, len(x)))
        shift = None if end is None or self.span is None else self.span(time_features(end, self.frequencies) - times)
        output = self.layers(torch.cat(inputs, 1), shift, self.encoder_depth)
        return output[:, 0] if self.scalar else output.view(x.shape)


@piece(name="perceptron")
class Perceptron(nn.Module):
    """A function of x alone: logits over `classes`, or else one number a sample."""

    def __init__(
        self,
        *,
        shape: Sequence[int],
        width: Width = 64,
        depth: Depth = 3,
        activation: Activation = "silu",
        classes: int = 0,
    ) -> None:
        super().__init__()
        self.classes = classes
        self.layers = Layers(math.prod(shape), width, depth, classes or 1, activation)

    def forward(self, x: Tensor) -> Tensor:
        output = self.layers(x.flatten(1))
        return output if self.classes else output[:, 0]
