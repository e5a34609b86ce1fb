"""Counts a pass by running the real network and loss on tensors that have shapes but no numbers.

They are fake tensors on the CPU, since the meta device has neither autocast nor fused attention.
"""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import flop_registry, sdpa_backward_flop_count, sdpa_flop_count

from flowsteer.errors import InputError, require
from flowsteer.objectives.flow_matching import flow_matching_loss
from flowsteer.objectives.mean_flow import Weighted, mean_flow_loss
from flowsteer.pieces.own import code_at
from flowsteer.sizing.loads import PROBED, Count, Counted, Pass, line_through
from flowsteer.sizing.memory import Memory, peak_line, tensors_in
from flowsteer.training import Batch

aten = torch.ops.aten
# Stable Diffusion's VAE and DINOv2-large, where they differ from their libraries' defaults.
VAE = {
    "down_block_types": 4 * ["DownEncoderBlock2D"],
    "up_block_types": 4 * ["UpDecoderBlock2D"],
    "block_out_channels": [128, 256, 512, 512],
    "layers_per_block": 2,
}
DINOV2 = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "image_size": 518}


class Tally(Memory):
    def __init__(self) -> None:
        super().__init__()
        self.matmul = self.convolution = self.moved = self.launches = 0

    def __torch_dispatch__(self, operation: Any, types: object, arguments: Any = (), settings: Any = None) -> Any:
        result = super().__torch_dispatch__(operation, types, arguments, settings)
        if operation.is_view or operation is aten._unsafe_view.default or not any(True for _ in tensors_in(result)):
            return result
        self.launches += 1
        kernel, shapes = operation.overloadpacket, [each.shape for each in tensors_in(arguments)]
        if kernel is aten._scaled_dot_product_flash_attention_for_cpu:
            self.matmul += sdpa_flop_count(*shapes[:3])
        elif kernel is aten._scaled_dot_product_flash_attention_for_cpu_backward:
            self.matmul += sdpa_backward_flop_count(*shapes[:4])
        elif kernel in (aten.convolution, aten.convolution_backward):
            self.convolution += flop_registry[kernel](*arguments, **(settings or {}), out_val=result)
        elif kernel in flop_registry:
            self.matmul += flop_registry[kernel](*arguments, **(settings or {}), out_val=result)
        else:
            self.moved += sum(map(_bytes_of, tensors_in([arguments, result])))
        return result


class _AsOnGpu(TorchFunctionMode):
    """Networks take none of their ways for a CPU, and norms are in float32, as a GPU's autocast has them."""

    def __torch_function__(self, function: Any, _: object, arguments: Any = (), settings: Any = None) -> Any:
        if function == Tensor.is_cpu.__get__:  # type: ignore[attr-defined]
            return False
        if function in (F.layer_norm, F.group_norm):
            arguments = arguments[0].float(), *arguments[1:]
        return function(*arguments, **(settings or {}))


def count(wanted: Pass) -> Counted:
    # Fake tensors feign a GPU. A first backward pass among them would start its thread, which no fork survives.
    torch.ones((), requires_grad=True).backward()
    with FakeTensorMode(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
        network = network_for(wanted)
        probes = [Tally().follow(forward_of(wanted, network, size)) for size in PROBED]
    lines = [line_through(getattr(probe, name) for probe in probes) for name in Count._fields[:-1]]
    fixed, each = zip(*lines, peak_line(probes), strict=True)
    return Counted(sum(map(_bytes_of, network.parameters())), Count(*map(round, fixed)), Count(*map(round, each)))


def network_for(wanted: Pass) -> nn.Module:
    """One that trains has its gradients already, as in all but the first piece of a batch."""
    network, trains = _network(wanted), wanted.kind.endswith("_step")
    network = Weighted(network) if wanted.kind == "student_step" else network
    for weight in network.train(trains).requires_grad_(trains).parameters():
        weight.grad = torch.zeros_like(weight) if trains else None
    return network


def forward_of(wanted: Pass, network: nn.Module, size: int) -> Callable[[], Tensor]:
    batch = _batch(wanted, size)
    batch["data"].requires_grad_(wanted.kind in ("pullback", "value_gradient"))

    def forward() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=wanted.precision == "bf16"), _AsOnGpu():
            return _forward(wanted, network, batch)

    return forward


def _batch(wanted: Pass, size: int) -> Batch:
    facts = wanted.network
    batch = {name: torch.randn(size, *facts["shape"]) for name in ("data", "noise")}
    batch |= {name: torch.rand(size) for name in ("t", "start", "end")} | {"kept": torch.ones(size, dtype=torch.bool)}
    if facts.get("classes"):
        batch["condition"] = torch.zeros(size, dtype=torch.int64)
    elif facts.get("condition_size"):
        batch["condition"] = torch.randn(size, facts["condition_size"])
    return batch


def _network(wanted: Pass) -> nn.Module:
    if wanted.kind == "decode":
        return require("diffusers", extra="images").AutoencoderKL(**VAE)
    if wanted.kind == "dinov2":
        library = require("transformers", extra="images")
        # Its initial weights are drawn by rejection, which needs numbers.
        with require("transformers.initialization", extra="images").no_init_weights():
            return library.Dinov2Model(library.Dinov2Config(**DINOV2))
    kind = code_at(wanted.network["kind"])
    accepted = inspect.signature(kind).parameters
    try:
        return kind(**{name: value for name, value in wanted.network.items() if name in accepted})
    except ValueError as error:
        raise InputError(str(error), about=["network"]) from error


def _forward(wanted: Pass, network: Any, batch: Batch) -> Tensor:
    match wanted.kind:
        case "flow_step":
            return flow_matching_loss(network, batch)
        case "student_step":
            return mean_flow_loss(w=2, guided_from=0)(network, batch)
        case "call" | "pullback":
            return network(batch["data"], batch["t"], batch.get("condition"))
        case "value" | "value_gradient":
            return network(batch["data"])
        case "decode":
            return network.decode(batch["data"]).sample
        case "dinov2":
            return network(pixel_values=batch["data"]).pooler_output


def _bytes_of(tensor: Tensor) -> int:
    """A broadcast tensor is read once."""
    return min(tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes())
