import argparse
import json
import math
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load, save, save_file

from flowsteer.errors import InputError
from flowsteer.networks.convnet import ConvClassifier
from flowsteer.networks.embeddings import ConditionEmbedding
from flowsteer.networks.sit import SIZES, SiT
from flowsteer.networks.sit_import import import_sit
from flowsteer.networks.trajectory import TrajectoryTransformer, ValueTransformer
from flowsteer.networks.unet import UNet

SMALL_SIT = {"shape": [2, 4, 6], "width": 16, "depth": 3, "heads": 2}
VELOCITY_NETWORKS = {
    "unet": (UNet, {"shape": [3, 7, 10], "width": 8, "multipliers": [1, 2, 2], "blocks": 1, "attention": [4]}),
    "lean": (UNet, {"shape": [1, 12, 12], "width": 8, "multipliers": [1, 2], "blocks": 2, "patch": 2, "lean": True}),
    "sit": (SiT, SMALL_SIT),
    "trajectory": (TrajectoryTransformer, {"shape": [5, 3], "width": 16, "depth": 2, "heads": 2}),
}
each_network = pytest.mark.parametrize(("kind", "arguments"), VELOCITY_NETWORKS.values(), ids=VELOCITY_NETWORKS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def awake(network):
    """Networks start at zero output, where every comparison would pass."""
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return network


def count(kind, **arguments):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in kind(**arguments).parameters())


def close(a, b, tolerance=1e-4):
    torch.testing.assert_close(a, b, atol=tolerance, rtol=tolerance)


@each_network
@pytest.mark.parametrize("labelled", [True, False])
def test_velocity_network_contract(kind, arguments, labelled):
    arguments = arguments | ({"classes": 4} if labelled else {"condition_size": 5})
    network = awake(kind(**arguments))
    x, t = torch.randn(3, *arguments["shape"]), torch.tensor([0.1, 0.5, 0.9])
    condition = torch.tensor([0, 3, 1]) if labelled else torch.randn(3, 5)
    null = torch.full((3,), -1) if labelled else torch.zeros(3, 5)
    velocity = network(x, t, condition)

    assert velocity.shape == x.shape
    close(network(x[1:2], t[1], condition[1:2]), velocity[1:2])
    close(network(x, t[0]), network(x, t[0].expand(3), null))
    assert (network(x, t, null) - velocity).flatten(1).abs().amax(1).min() > 1e-3
    assert (network(x, t + 0.1, condition) - velocity).abs().max() > 1e-3

    rebuilt = kind(**json.loads(json.dumps(arguments)))
    rebuilt.load_state_dict(load(save(network.state_dict())))
    close(rebuilt(x, t, condition), velocity)

    with torch.autocast("cpu", torch.bfloat16):
        rounded = network(x, t, condition)
    assert (rounded - velocity).norm() < 0.1 * velocity.norm()
    rounded.float().square().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@each_network
def test_a_shared_time_is_embedded_once(kind, arguments):
    network, rows = kind(**arguments, classes=2), []
    for name, module in network.named_modules():
        if name.endswith(("time", "modulation", "context")):
            module.register_forward_hook(lambda _module, _inputs, output: rows.append(len(output)))
    network(torch.randn(4, *arguments["shape"]), torch.tensor(0.3))
    assert len(rows) > 1 and set(rows) == {1}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ConditionEmbedding(width=4)(torch.tensor([0]), 1), "no condition"),
        (lambda: ConditionEmbedding(width=4, classes=2)(torch.zeros(1, 2), 1), "integer labels"),
        (lambda: ConditionEmbedding(width=4, condition_size=3)(torch.zeros(1, 2), 1), r"\(batch, 3\)"),
        (lambda: ConditionEmbedding(width=4, classes=2, condition_size=3), "labels or on vectors"),
        (lambda: SiT(**SMALL_SIT, patch=4), "4 divides"),
        (lambda: SiT(**SMALL_SIT | {"heads": 3}), "number of heads"),
        (lambda: SiT(**SMALL_SIT, encoder_depth=4), "encoder_depth"),
        (lambda: UNet(shape=[1, 8, 8], width=8, multipliers=[1, 2], blocks=1, attention=[16]), r"from \[8, 4\]"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_published_parameter_counts():
    for size, millions in {"S": 33, "B": 130, "L": 458, "XL": 675}.items():
        assert round(count(SiT, shape=[4, 32, 32], classes=1000, **SIZES[size]) / 1e6) == millions
    unet = {"width": 32, "multipliers": [1, 2, 4, 8], "blocks": 6, "attention": [32]}
    assert count(UNet, shape=[3, 256, 256], **unet) == 34_473_667
    assert count(ValueTransformer, shape=[20, 23], width=256, depth=4, heads=4, feedforward=2048) == 5_266_689


def test_flow_map_splits_the_two_times_at_the_encoder():
    network = awake(SiT(**SMALL_SIT, encoder_depth=1))
    x, t, end = torch.randn(2, 2, 4, 6), torch.tensor([0.2, 0.4]), torch.tensor([0.7, 1.0])
    close(network(x, t, end=t), network(x, t))
    contexts = []
    for layer in [*network.blocks, network.output]:
        layer.register_forward_pre_hook(lambda _module, inputs: contexts.append(inputs[1]))
    network(x, t, end=end)
    close(torch.stack(contexts), torch.stack([network.time(time) for time in (t, end, end, end)]))


def test_flow_map_derivative_matches_finite_differences():
    network = awake(SiT(**SMALL_SIT, classes=2)).double()
    x, direction = torch.randn(2, 2, 2, 4, 6, dtype=torch.float64)
    t, end, one = torch.tensor([[0.2, 0.4], [0.7, 1.0], [1.0, 1.0]], dtype=torch.float64)

    def mean_velocity(x, t):
        return network(x, t, torch.tensor([1, -1]), end.to(t.dtype))

    _, derivative = torch.func.jvp(mean_velocity, (x, t), (direction, one))
    ahead, behind = (mean_velocity(x + h * direction, t + h) for h in (1e-6, -1e-6))
    close(derivative, (ahead - behind) / 2e-6, 1e-6)

    network.float()
    with torch.autocast("cpu", torch.bfloat16):
        value, rounded = torch.func.jvp(mean_velocity, (x.float(), t.float()), (direction.float(), one.float()))
    assert (rounded - derivative).norm() < 0.1 * derivative.norm()
    value.float().sum().backward()
    assert network.input.weight.grad.abs().sum() > 0


def original_checkpoint(*, width=16, depth=2, side=3, patch=2, channels=4, outputs=8, classes=5):
    """Random weights under the names and shapes of the original SiT code."""
    shapes = {
        "x_embedder.proj": (width, channels, patch, patch),
        "t_embedder.mlp.0": (width, 256),
        "t_embedder.mlp.2": (width, width),
        "final_layer.linear": (patch * patch * outputs, width),
        "final_layer.adaLN_modulation.1": (2 * width, width),
    }
    layers = {"attn.qkv": (3, 1), "attn.proj": (1, 1), "mlp.fc1": (4, 1), "mlp.fc2": (1, 4)}
    for index in range(depth):
        for name, (rows, columns) in (layers | {"adaLN_modulation.1": (6, 1)}).items():
            shapes[f"blocks.{index}.{name}"] = (rows * width, columns * width)
    state = {f"{name}.weight": 0.2 * torch.randn(shape) for name, shape in shapes.items()}
    state |= {f"{name}.bias": 0.2 * torch.randn(shape[0]) for name, shape in shapes.items()}
    state["y_embedder.embedding_table.weight"] = torch.randn(classes + 1, width)
    rates = [10_000 ** (-4 * k / width) for k in range(width // 4)]
    codes = [
        [wave(place * rate) for place in (column, row) for wave in (math.sin, math.cos) for rate in rates]
        for row, column in np.ndindex(side, side)
    ]
    return state | {"pos_embed": torch.tensor([codes])}


def original_forward(state, image, t, label, *, depth=2, heads=2, patch=2):
    """The published forward pass for one image, in loops, sharing no code with the library."""

    def layer(name, inputs):
        return inputs @ state[f"{name}.weight"].T + state[f"{name}.bias"]

    def normed(tokens, shift, scale):
        centred = tokens - tokens.mean(1, keepdim=True)
        return centred / (centred.square().mean(1, keepdim=True) + 1e-6).sqrt() * (1 + scale) + shift

    grid = F.conv2d(image, state["x_embedder.proj.weight"], state["x_embedder.proj.bias"], stride=patch)
    tokens = grid.flatten(1).T + state["pos_embed"][0]
    waves = torch.tensor([wave(t * 10_000 ** (-k / 128)) for wave in (math.cos, math.sin) for k in range(128)])
    time = layer("t_embedder.mlp.2", F.silu(layer("t_embedder.mlp.0", waves)))
    context = F.silu(time + state["y_embedder.embedding_table.weight"][label])
    for block in (f"blocks.{index}" for index in range(depth)):
        controls = layer(f"{block}.adaLN_modulation.1", context).chunk(6)
        parts = layer(f"{block}.attn.qkv", normed(tokens, *controls[:2])).chunk(3 * heads, dim=1)
        mixed = [(q @ k.T / q.shape[1] ** 0.5).softmax(1) @ v for q, k, v in (parts[h::heads] for h in range(heads))]
        tokens = tokens + controls[2] * layer(f"{block}.attn.proj", torch.cat(mixed, dim=1))
        hidden = F.gelu(layer(f"{block}.mlp.fc1", normed(tokens, *controls[3:5])), approximate="tanh")
        tokens = tokens + controls[5] * layer(f"{block}.mlp.fc2", hidden)
    tokens = layer("final_layer.linear", normed(tokens, *layer("final_layer.adaLN_modulation.1", context).chunk(2)))
    velocity = torch.empty_like(image)
    for channel, row, column in np.ndindex(*image.shape):
        token = tokens[row // patch * grid.shape[2] + column // patch].view(patch, patch, -1)
        velocity[channel, row, column] = token[row % patch, column % patch, channel]
    return velocity


@pytest.mark.parametrize(("saved_as", "outputs"), [("bare", 8), ("ema", 8), ("model", 4), ("safetensors", 8)])
def test_imported_checkpoint_computes_the_published_function(tmp_path, saved_as, outputs):
    state, path = original_checkpoint(outputs=outputs), tmp_path / f"sit.{saved_as}"
    options = argparse.Namespace(path_type="Linear", prediction="velocity")
    if saved_as == "safetensors":
        save_file(state, path)
    else:
        torch.save(
            state if saved_as == "bare" else {"model": original_checkpoint(), saved_as: state, "args": options}, path
        )
    arguments, weights = import_sit(path, heads=2)
    network = SiT(**json.loads(json.dumps(arguments)))
    network.load_state_dict(weights)
    x = torch.randn(2, 4, 6, 6)
    expected = torch.stack([original_forward(state, x[0], 0.25, 3), original_forward(state, x[1], 0.75, 5)])
    close(network(x, torch.tensor([0.25, 0.75]), torch.tensor([3, -1])), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: {"weight": torch.zeros(1)}, "not a checkpoint of the original"),
        (lambda state: state | {"projectors.0.0.weight": torch.zeros(1)}, "REPA"),
        (lambda state: state | {"pos_embed": state["pos_embed"].flip(1)}, "position codes"),
        (lambda state: state | {"blocks.0.attn.q_norm.weight": torch.zeros(8)}, "q_norm"),
        (lambda state: {"ema": state, "args": argparse.Namespace(prediction="noise")}, "prediction 'noise'"),
        (lambda state: {"ema": state, "folder": PurePosixPath("runs")}, "weights alone"),
    ],
)
def test_other_checkpoints_are_refused(tmp_path, change, cause):
    torch.save(change(original_checkpoint()), tmp_path / "sit.pt")
    with pytest.raises(InputError, match=cause):
        import_sit(tmp_path / "sit.pt", heads=2)


def test_import_names_unknown_heads_and_a_cut_file(tmp_path):
    path = tmp_path / "sit.pt"
    torch.save(original_checkpoint(), path)
    with pytest.raises(InputError, match="number of heads"):
        import_sit(path)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(InputError, match="cut short"):
        import_sit(path, heads=2)


def test_value_is_one_repeatable_number_that_sees_every_step_in_order():
    network = ValueTransformer(shape=[4, 3], width=16, depth=2, heads=2, feedforward=32, dropout=0.5).eval()
    windows = torch.randn(5, 4, 3, requires_grad=True)
    values = network(windows)
    assert values.shape == (5,)
    assert torch.autograd.grad(values.sum(), windows)[0].abs().min() > 0
    assert (network(windows[:, [1, 0, 2, 3]]) - values).abs().max() > 1e-4
    with torch.no_grad():
        close(network(windows[:2]), values[:2])
        with torch.autocast("cpu", torch.bfloat16):
            close(network(windows).float(), values, 0.05)


@pytest.mark.parametrize("shape", [(1, 8, 8), (1, 28, 28), (4, 17, 32), (3, 256, 256)])
def test_classifier_takes_any_size(shape):
    network, x = ConvClassifier(shape=shape, classes=7, width=4), torch.randn(2, *shape)
    assert network.features(x).shape == (2, 32)
    assert network(x).shape == (2, 7)
    close(network(x[:1]), network(x)[:1])
    with torch.autocast("cpu", torch.bfloat16):
        rounded = network(x)
    close(rounded.float(), network(x), 0.05)
