"""What every training job shares: build a network for the data, run the one trainer, store the result."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from flowsteer import runtime
from flowsteer.batches import TrainingSet, paired_batches
from flowsteer.domains.shared.pairing import Pairing
from flowsteer.pieces.code import Code
from flowsteer.pieces.own import OwnCode
from flowsteer.pieces.values import Settings
from flowsteer.precision import tf32
from flowsteer.settings import Optimiser, Training
from flowsteer.storage.arrays import read_arrays
from flowsteer.storage.weights import build_network, save_network
from flowsteer.training import Draw, Loss, train

OpenSet = Callable[[], TrainingSet]
CHECKPOINT = "checkpoint.safetensors"
PAIRS = "pairs.safetensors"
POTENTIAL = "potential.safetensors"
# A model that starts from another adds this to its seed, or it would replay that one's batches.
SECOND_SEED = 1_000_003


def network_for(network: Settings, data: TrainingSet, seed: int) -> tuple[nn.Module, dict[str, Any]]:
    """The network, told what it accepts of the data's shape and conditions, and its full architecture."""
    kind = Code.of(network["kind"])
    accepted = inspect.signature(kind).parameters
    facts = {"shape": list(data.shape), "classes": data.classes, "condition_size": data.condition_size}
    # Our defaults are written out, so that a stored network outlives a change to them.
    defaults = {} if isinstance(kind, OwnCode) else {name: each.default for name, each in accepted.items()}
    entry = f"{kind.file.name}:{kind.name}" if isinstance(kind, OwnCode) else kind.entry
    architecture = defaults | {name: facts[name] for name in accepted if name in facts} | {**network, "kind": entry}
    return build_network(architecture, seed, kind), architecture


def coupled_batches(data: TrainingSet, coupling: Pairing, train: Training, seed: int) -> Draw:
    potential = None
    if coupling.potential and coupling.potential_class:
        arrays = read_arrays(coupling.potential / POTENTIAL)[0]
        tensors = {name: torch.from_numpy(array).to(runtime.device()) for name, array in arrays.items()}
        potential = coupling.potential_class(**tensors)
    return paired_batches(
        data,
        partial(Code.of(coupling.method).load(), **coupling.settings),
        batch=train.batch,
        seed=seed,
        ot_batch=train.ot_batch,
        label_dropout=train.label_dropout,
        time=train.time,
        potential=potential,
    )


def run_trainer(folder: Path, network: nn.Module, loss: Loss, draw: Draw, optimiser: Optimiser) -> dict[str, float]:
    with tf32(runtime.device(), optimiser.precision != "strict"):
        return train(network, loss, draw, optimiser, checkpoint=folder / CHECKPOINT)


def store(folder: Path, network: nn.Module, architecture: Settings, about: Settings) -> None:
    if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
        save_network(folder, network, architecture, about)
