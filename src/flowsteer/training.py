"""The one trainer, with an exponential moving average of the weights, for any network, loss, tensor shape and device.

All of a step's randomness is in its batch, and a batch is a function of the step's number. So a resumed run equals an
unbroken one, and neither the number of devices nor gradient accumulation changes what is learned.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

from flowsteer import runtime
from flowsteer.optimisers import slots_of, update
from flowsteer.randomness import seed_of
from flowsteer.settings import Optimiser
from flowsteer.sizing.loads import largest_piece, training_state
from flowsteer.sizing.memory import card_gb, memory_of_step
from flowsteer.storage.checkpoints import background_saving, restore_checkpoint

Batch = dict[str, Tensor]
Draw = Callable[[int], Batch]
Loss = Callable[[Any, Batch], Tensor]
LOOK_AHEAD = 4
CHECK_EVERY = 50


class _Objective(nn.Module):
    """One forward pass a loss, as DistributedDataParallel expects, however often the loss calls the network."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.network, batch)


def train(
    network: nn.Module,
    loss: Loss,
    draw: Draw,
    optimiser: Optimiser,
    *,
    device: torch.device | None = None,
    checkpoint: Path | None = None,
) -> dict[str, float]:
    """Fit `network` in place, leaving it with the averaged weights, in evaluation mode.

    `loss` is a mean over the batch. Returns the steps taken, the recent loss, the seconds, and the seconds among them
    that were spent waiting for a batch, which is what a coupling costs.
    """
    device = device or runtime.device()
    network.to(device).train()
    slots = slots_of(network, optimiser)
    weights = [slot.weight for slot in slots]
    average = [weight.detach().clone() for weight in weights] if optimiser.ema else []
    recent = torch.zeros((), device=device)
    state = {f"network.{name}": tensor for name, tensor in network.state_dict().items()} | {"recent": recent}
    kept = {name: [getattr(slot, name) for slot in slots] for name in ("first", "second", "count")}
    for name, group in (kept | {"average": average}).items():
        state |= {f"{name}.{index}": tensor for index, tensor in enumerate(group)}
    facts = {"step": 0, "seconds": 0.0, "waited": 0.0} | restore_checkpoint(checkpoint, state)

    shared = distributed.is_available() and distributed.is_initialized()
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
    objective: Any = _Objective(network, loss)
    micro_batch = optimiser.micro_batch or _fitting_piece(objective, draw, optimiser, ranks, device)
    if shared:
        objective = nn.parallel.DistributedDataParallel(objective, find_unused_parameters=True)
    forward = torch.compile(objective) if runtime.compiles() else objective
    has_dropout = any(isinstance(module, nn.Dropout) and module.p > 0 for module in network.modules())

    steps = range(int(facts["step"]), optimiser.steps)
    batches = _ahead(draw, steps, device)
    timer, mark = runtime.CheckpointTimer(), time.perf_counter()
    with background_saving() as save:
        for step in runtime.progress(steps, "training steps") if rank == 0 else steps:
            batch = next(batches)
            facts["waited"] += time.perf_counter() - mark
            if has_dropout:
                (torch.cuda.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed)(
                    seed_of("dropout", step, rank)
                )
            pieces = _pieces(batch, rank, ranks, micro_batch)
            for number, (piece, share) in enumerate(pieces, 1):
                with objective.no_sync() if shared and number < len(pieces) else nullcontext():
                    with _autocast(optimiser, device):
                        value = forward(piece)
                    (value if share == 1 else value * share).backward()
            with torch.no_grad():
                update(slots, optimiser, step)
                if average:
                    # Early on the average forgets faster, or a short run would return its initial weights.
                    torch._foreach_lerp_(average, weights, 1 - min(optimiser.ema, (step + 1) / (step + 10)))
                recent.lerp_(value.detach().float(), max(0.02, 1 / (step + 1)))
            now = time.perf_counter()
            facts["step"], facts["seconds"], mark = step + 1, facts["seconds"] + now - mark, now
            # Every rank holds the same weights, so all of them stop together.
            if step % CHECK_EVERY == 0 and not weights[-1].isfinite().all():
                runtime.say(f"training diverged at step {step:,}; this model's rows will say so")
                break
            if checkpoint is not None and rank == 0 and timer.due():
                save(checkpoint, state, facts)
    with torch.no_grad():
        for weight, mean in zip(weights, average, strict=False):
            weight.copy_(mean)
    network.eval()
    return facts | {"loss": float(recent)}


def _autocast(optimiser: Optimiser, device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16) if optimiser.precision == "bf16" else nullcontext()


def _fitting_piece(
    objective: nn.Module, draw: Draw, optimiser: Optimiser, ranks: int, device: torch.device
) -> int | None:
    """How many samples fit the card at once, as passes over a few show. None if a device's whole share does."""
    if (card := card_gb(device)) is None:
        return None
    first = cache(partial(draw, 0))

    def loss_of(size: int) -> Tensor:
        few = {name: part[torch.arange(size) % len(part)].to(device) for name, part in first().items()}
        with _autocast(optimiser, device):
            return objective(few)

    fixed, each = memory_of_step(objective, loss_of)
    held = training_state(sum(weight.nbytes for weight in objective.parameters()), optimiser, ranks)
    share = math.ceil(len(next(iter(first().values()))) / ranks)
    if (piece := largest_piece(share, held + fixed, each, card)) == share:
        return None
    runtime.say(f"taking {piece:,} of {share:,} samples at a time, to fit {card:.3g} GB")
    return piece


def _pieces(batch: Batch, rank: int, ranks: int, micro_batch: int | None) -> list[tuple[Batch, float]]:
    """This rank's part of the batch in pieces, each with the weight that makes the mean over ranks the batch's mean."""
    if ranks == 1 and micro_batch is None:
        return [(batch, 1.0)]
    size = len(next(iter(batch.values())))
    start, stop = size * rank // ranks, size * (rank + 1) // ranks
    cuts = [(at, min(at + (micro_batch or size), stop)) for at in range(start, stop, micro_batch or size)]
    return [({name: part[low:high] for name, part in batch.items()}, (high - low) * ranks / size) for low, high in cuts]


def _ahead(draw: Draw, steps: range, device: torch.device) -> Iterator[Batch]:
    """Batches in order. Given a GPU or a spare thread, they are drawn and coupled while the network works."""
    if device.type == "cpu" and torch.get_num_threads() == 1:
        yield from map(draw, steps)
        return

    def staged(step: int) -> Batch:
        batch = draw(step)
        return {name: part.pin_memory() for name, part in batch.items()} if device.type == "cuda" else batch

    with ThreadPoolExecutor(1) as pool:
        waiting = deque(pool.submit(staged, step) for step in steps[:LOOK_AHEAD])
        for step in steps:
            if step + LOOK_AHEAD < steps.stop:
                waiting.append(pool.submit(staged, step + LOOK_AHEAD))
            yield {name: part.to(device, non_blocking=True) for name, part in waiting.popleft().result().items()}
