"""Each network at a small size, with inputs to suit it. Both follow from the names in its signatures."""

import inspect
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from flowsteer.pieces.catalogue import find
from flowsteer.pieces.declarations import REQUIRED
from flowsteer.randomness import generator
from flowsteer.storage.weights import build_network

BATCH, CLASSES = 16, 3
IMAGE, WINDOW, GENES = (4, 8, 8), (8, 16), 32
# Wide enough for a GPU to choose its tensor cores and its fused attention.
SIZES = {"width": 64, "depth": 2, "heads": 2, "feedforward": 64, "multipliers": [1, 2], "blocks": 1, "genes": GENES}
# A network's first input tells what one sample looks like.
SHAPES = {"windows": WINDOW, "counts": (GENES,)}


def small_network(name: str, **settings: object) -> tuple[nn.Module, tuple[int, ...]]:
    """The network, in evaluation mode, and the shape of its samples: an image's, unless it refuses that."""
    piece = find("network", name)
    declared, first = piece.declared.settings, _input_names(piece.code.load())[0]
    sizes = {
        key: SIZES[key] for key in declared if key in SIZES and (key == "depth" or declared[key].default is REQUIRED)
    }
    sizes |= {"classes": CLASSES} if "classes" in declared else {}

    def built(shape: tuple[int, ...]) -> tuple[nn.Module, tuple[int, ...]]:
        architecture = {"kind": piece.code.entry, **sizes, **({"shape": shape} if "shape" in declared else {})}
        return with_no_zero_layer(build_network(architecture | settings)).eval(), shape

    try:
        return built(SHAPES.get(first, IMAGE))
    except ValueError:
        return built(WINDOW)


@torch.no_grad()
def with_no_zero_layer(network: nn.Module) -> nn.Module:
    """Many start with a last layer of zeros, which would hide all that comes before it."""
    for name, weight in network.named_parameters():
        if not weight.any():
            weight.normal_(std=0.3 * weight[0].numel() ** -0.5, generator=generator("doctor", name))
    return network


def batch_of(shape: tuple[int, ...]) -> dict[str, Tensor]:
    """All that any network or objective reads."""
    chance = generator("doctor", "batch")
    data, noise = torch.randn(2, BATCH, *shape, generator=chance)
    t, energy, score, weight = torch.rand(4, BATCH, generator=chance)
    condition = torch.arange(BATCH) % (CLASSES + 1) - 1
    return {
        "data": data,
        "noise": noise,
        "counts": torch.poisson(data.abs(), chance),
        "t": t,
        "end": (1 + t) / 2,
        "condition": condition,
        "kept": condition >= 0,
        "energy": energy,
        "score": score,
        "weight": weight,
    }


def inputs_of(network: nn.Module, batch: Mapping[str, Tensor]) -> list[Tensor]:
    first, *rest = _input_names(type(network))
    return [batch.get(first, batch["data"]), *(batch[name] for name in rest)]


def _input_names(kind: type[nn.Module]) -> list[str]:
    return list(inspect.signature(kind.forward).parameters)[1:]
