"""Converts a checkpoint of the original SiT code (github.com/willisma/SiT) into our SiT. Only weights are read."""

import argparse
import math
import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from flowsteer.errors import InputError
from flowsteer.networks.sit import SIZES, SiT, grid_positions

RENAMED = {
    "x_embedder.proj.": "input.",
    "t_embedder.mlp.": "time.layers.",
    "y_embedder.embedding_table.": "condition.table.",
    "final_layer.linear.": "output.projection.",
    "final_layer.": "output.",
    ".adaLN_modulation.1.": ".modulation.",
    ".attn.qkv.": ".attention.qkv.",
    ".attn.proj.": ".attention.output.",
    ".mlp.fc1.": ".expand.",
    ".mlp.fc2.": ".contract.",
}
SIZE_KEYS = ("x_embedder.proj.weight", "pos_embed", "y_embedder.embedding_table.weight", "final_layer.linear.bias")


def import_sit(path: Path | str, *, heads: int | None = None) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments of `SiT` and its state dict. Weights do not show `heads`: give it for an unpublished size."""
    published = _read(Path(path))
    if missing := [key for key in SIZE_KEYS if key not in published]:
        raise InputError(f"{path} is not a checkpoint of the original SiT code: it lacks {', '.join(missing)}.")
    if any(key.startswith("projectors.") for key in published):
        raise InputError(f"{path} is a REPA checkpoint, whose time runs the other way. Give one of the original SiT.")
    arguments = _arguments(published, heads)
    state = {_rename(key): value.float() for key, value in published.items()}
    channels, patch, width = arguments["shape"][0], arguments["patch"], arguments["width"]
    side = arguments["shape"][1] // patch
    stored, ours = state.pop("pos_embed")[0], grid_positions(side, side, width)
    # The tolerance admits a checkpoint saved in half precision.
    if stored.shape != ours.shape or not torch.allclose(stored, ours, atol=1e-2):
        raise InputError(f"{path} has other position codes than SiT's fixed sines and cosines on a square grid.")
    state["input.weight"] = state["input.weight"].flatten(1)
    # Their outputs run (row, column, channel), with unused variance channels last; ours run (channel, row, column).
    order = torch.arange(len(state["output.projection.bias"])).view(patch**2, -1)[:, :channels].T.flatten()
    for key in {"output.projection.weight", "output.projection.bias"} & state.keys():
        state[key] = state[key][order]
    with torch.device("meta"):
        expected = {(key, value.shape) for key, value in SiT(**arguments).state_dict().items()}
    if wrong := sorted({key for key, _ in expected ^ {(key, value.shape) for key, value in state.items()}}):
        raise InputError(f"{path} does not fit SiT. Missing, extra or of another shape: {', '.join(wrong[:5])}.")
    return arguments, state


def _read(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        # SiT's trainer saves its command line beside the weights, in a Namespace, which holds only values.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError as error:
        raise InputError(f"There is no checkpoint at {path}.") from error
    except (OSError, EOFError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} cannot be read as weights alone: it is cut short, is no checkpoint, or holds other objects. "
            "Fetch it again, or save its weights as .safetensors."
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__}, not a state dict.")
    for name, needed in (("path_type", "Linear"), ("prediction", "velocity")):
        if (found := getattr(content.get("args"), name, needed)) != needed:
            raise InputError(f"{path} was trained with {name} {found!r}, but only SiT's {needed!r} can be imported.")
    weights = content.get("ema") or content.get("model") or content
    return {key.removeprefix("module."): value for key, value in weights.items() if isinstance(value, Tensor)}


def _arguments(published: dict[str, Tensor], heads: int | None) -> dict[str, Any]:
    width, channels, patch, _ = published["x_embedder.proj.weight"].shape
    depth = sum(key.endswith(".attn.qkv.weight") for key in published)
    side = patch * math.isqrt(published["pos_embed"].shape[1])
    size = next((size for size in SIZES.values() if (size["width"], size["depth"]) == (width, depth)), None)
    if heads is None and size in (None, SIZES["tiny"]):
        raise InputError(f"No published SiT has width {width} and depth {depth}. Give its number of heads.")
    return {
        **(size or {"width": width, "depth": depth}),
        **({} if heads is None else {"heads": heads}),
        "shape": [channels, side, side],
        "patch": patch,
        "classes": len(published["y_embedder.embedding_table.weight"]) - 1,
    }


def _rename(key: str) -> str:
    for theirs, ours in RENAMED.items():
        key = key.replace(theirs, ours)
    return key
