"""`python -m benchmarks.gpu` times SiT-B/2's training and guided sampling against plain PyTorch loops of our own.

Both sides use one network and one precision, and their results have to agree. Without a GPU the sizes are tiny, which
shows only that the benchmark runs.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from benchmarks.harness import Row, print_table
from flowsteer.accounting import clock
from flowsteer.batches import TrainingSet, paired_batches, rows_of
from flowsteer.couplings.global_ot import global_ot
from flowsteer.couplings.independent import independent
from flowsteer.doctor.networks import with_no_zero_layer
from flowsteer.energy import Energy
from flowsteer.guidance.cfg import cfg
from flowsteer.guidance.cov_g import cov_g
from flowsteer.networks.sit import SiT
from flowsteer.objectives.flow_matching import flow_matching_loss
from flowsteer.precision import arithmetic, tf32
from flowsteer.randomness import generator
from flowsteer.settings import Optimiser, Precision, Solving
from flowsteer.sources import Gaussian
from flowsteer.steering import Problem, Steering
from flowsteer.training import Batch, train

CLASSES, RATE, EMA, W, SCALE = 1000, 1e-4, 0.9999, 2.0, 1.0
# While both sides run the same kernels, this will not be met.
TARGET = 2
AGREEMENT = 0.1


@dataclass(frozen=True)
class Size:
    name: str
    shape: tuple[int, ...]
    batch: int
    training_steps: int
    samples: int
    sampling_steps: int


DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SIZE = Size("B", (4, 32, 32), 256, 40, 64, 32) if DEVICE.type == "cuda" else Size("tiny", (4, 8, 8), 8, 3, 4, 2)
SOURCE = Gaussian(SIZE.shape)


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    network = with_no_zero_layer(SiT(shape=SIZE.shape, size=SIZE.name, classes=CLASSES)).to(DEVICE)  # type: ignore[arg-type]
    yield _training(network, transport=False)
    yield _training(network, transport=True)
    network.eval().requires_grad_(False)
    yield _sampling(network, "cfg", "float32")
    yield _sampling(network, "cfg", "bf16")
    yield _sampling(network, "cov_g", "float32")


def _training(start: nn.Module, *, transport: bool) -> Row:
    """Ours draws its batches as it goes. The plain loop is given them ready, and only pairs them."""
    count, steps = 8 * SIZE.batch, SIZE.training_steps
    tensors = {"data": SOURCE.sample(count, generator("data")) / 2 + 1, "condition": torch.arange(count) % CLASSES}
    draw = partial(paired_batches, TrainingSet(rows_of(tensors), count, SIZE.shape, SOURCE), batch=SIZE.batch, seed=0)
    ready = list(map(draw(independent), range(steps)))

    @torch.no_grad()
    def change(network: nn.Module) -> Tensor:
        inputs = [ready[0][name][:8].to(DEVICE) for name in ("noise", "t", "condition")]
        return network(*inputs) - start(*inputs)

    def ours() -> nn.Module:
        # Without `micro_batch`, each turn would first probe the memory that a sample takes.
        optimiser = Optimiser(steps=steps, lr=RATE, ema=EMA, precision="bf16", micro_batch=SIZE.batch)
        network = copy.deepcopy(start)
        train(network, flow_matching_loss, draw(global_ot if transport else independent), optimiser, device=DEVICE)
        return network

    work = f"SiT-{SIZE.name}/2 training step in bf16, batch {SIZE.batch}, {'global OT' if transport else 'independent'}"
    return _row(work, ours, lambda: _plain_training(copy.deepcopy(start), ready, transport), change, steps)


def _plain_training(network: nn.Module, batches: list[Batch], transport: bool) -> nn.Module:
    optimiser, average = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0), copy.deepcopy(network)
    for step, batch in enumerate(batches):
        noise, data, t, labels = (batch[name].to(DEVICE) for name in ("noise", "data", "t", "condition"))
        if transport:
            noise = noise[linear_sum_assignment(torch.cdist(data.flatten(1), noise.flatten(1)).square().cpu())[1]]
        x = noise + t.view(-1, 1, 1, 1) * (data - noise)
        with torch.autocast(DEVICE.type, torch.bfloat16):
            loss = (network(x, t, labels) - (data - noise)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                mean.lerp_(weight, 1 - min(EMA, (step + 1) / (step + 10)))
    return average


def _sampling(network: nn.Module, guidance: str, precision: Precision) -> Row:
    labels, steps = torch.arange(SIZE.samples, device=DEVICE), SIZE.sampling_steps
    problem = partial(Problem, torch.arange(SIZE.samples), (0,), SOURCE.sample, typical_speed=1.0)
    noise = problem({}).noise(0, DEVICE)

    def ours() -> Tensor:
        method = partial(cfg, w=W) if guidance == "cfg" else partial(cov_g, scale=SCALE)
        steering = Steering(method, solving=Solving(steps=steps, precision=precision), device=DEVICE)
        counted = steering.counted(network)
        offers = {"field": lambda x, t: counted(x, t, labels), "unconditional": lambda x, t: counted(x, t, None)}
        return steering.run(problem(offers | ({} if guidance == "cfg" else {"energy": Energy(_misfit)}), watched=False))

    def plain_cfg(x: Tensor, t: Tensor) -> Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=precision == "bf16"):
            both = network(x.repeat(2, 1, 1, 1), t.repeat(2), torch.cat([labels, torch.full_like(labels, -1)]))
        conditional, free = both.float().chunk(2)
        return free + W * (conditional - free)

    @torch.enable_grad()
    def plain_cov_g(x: Tensor, t: Tensor) -> Tensor:
        x, left = x.detach().requires_grad_(), 1 - t.view(-1, 1, 1, 1)
        velocity = network(x, t, labels)
        return velocity.detach() - SCALE * left * torch.autograd.grad(_misfit(x + left * velocity).sum(), x)[0]

    @torch.no_grad()
    def plain() -> Tensor:
        x, field = noise, plain_cfg if guidance == "cfg" else plain_cov_g
        with tf32(DEVICE):
            for step in range(steps):
                x = x + field(x, torch.full((len(x),), step / steps, device=DEVICE)) / steps
        return x

    work = f"SiT-{SIZE.name}/2 `{guidance}` step in {arithmetic(DEVICE, precision)}, batch {SIZE.samples}"
    return _row(work, ours, plain, lambda samples: samples - noise, steps)


def _misfit(x: Tensor) -> Tensor:
    return (x[:, 0] - 1).square().sum((1, 2)) / 2


def _row(work: str, ours: Callable, plain: Callable, change: Callable[..., Tensor], steps: int) -> Row:
    """The sides take three turns each, and the best counts. `change` gives what a side's work has changed."""
    seconds, results = {ours: [], plain: []}, {}
    for side in [ours, plain] * 3:
        started = clock(DEVICE)
        results[side] = side()
        seconds[side].append((clock(DEVICE) - started) / steps)
    found, wanted = change(results[ours]), change(results[plain])
    if not (error := float((found - wanted).norm() / wanted.norm())) < AGREEMENT:
        raise RuntimeError(f"{work}: the two results differ by {error:.1%} of their size.")
    return Row(work, "a plain PyTorch loop", min(seconds[ours]), min(seconds[plain]), TARGET)


if __name__ == "__main__":
    if DEVICE.type == "cpu":
        torch.set_num_threads(1)
    print(
        f"On the {torch.cuda.get_device_name()}."
        if DEVICE.type == "cuda"
        else "No GPU: these times say nothing of one."
    )
    print_table(rows())
