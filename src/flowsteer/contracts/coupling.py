"""The contract of a coupling."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from flowsteer.batches import TrainingSet, paired_batches, rows_of
from flowsteer.contracts.checking import SHAPES, Checks, expect
from flowsteer.fields import flat
from flowsteer.loading import call_with, needs_of
from flowsteer.randomness import generator
from flowsteer.sources import Gaussian
from flowsteer.transport.potential import Potential

BATCH, CLASSES = 24, 3
Method = Callable[..., Tensor]


def checks(method: Method) -> Checks:
    for shape in SHAPES:
        yield f"returns indices for samples of shape {shape}, using no noise twice", partial(_indices, method, shape)
    yield "leaves its input unchanged, and repeats itself", partial(_pure, method)
    yield "keeps each label with its point", partial(_labelled, method)


def _offers(shape: tuple[int, ...]) -> dict:
    """A point's first coordinate spells its label."""
    noise, data = (Gaussian(shape).sample(BATCH, generator(name)) for name in ("noise", "data"))
    labels = torch.arange(BATCH) % CLASSES
    flat(data)[:, 0] = labels + torch.rand(BATCH, generator=generator()) / 2
    potential = Potential(flat(data), -flat(data).square().sum(1) / 2)
    return {"noise": noise, "data": data, "condition": labels, "generator": generator(), "potential": potential}


def _indices(method: Method, shape: tuple[int, ...]) -> None:
    found = call_with(method, _offers(shape), {})
    is_indices = isinstance(found, Tensor) and found.dtype == torch.int64 and found.shape == (BATCH,)
    expect(is_indices, "It has to return an int64 tensor of shape (B,), so that noise[result][i] goes with data[i].")
    expect(0 <= found.min() <= found.max() < BATCH, "Some indices lie outside the batch.")
    if "potential" not in needs_of(method):
        expect(
            len(found.unique()) == BATCH,
            "It repeats some noise and drops other noise, which skews the source. Return a permutation.",
        )


def _pure(method: Method) -> None:
    given, fresh = _offers((2,)), _offers((2,))
    first = call_with(method, given, {})
    expect(
        all(torch.equal(given[name], fresh[name]) for name in ("noise", "data", "condition")),
        "It changed its input in place.",
    )
    expect(torch.equal(first, call_with(method, fresh, {})), "Two runs differ. Ask for `generator`, and draw from it.")


def _labelled(method: Method) -> None:
    given = _offers((2,))
    data = TrainingSet(
        rows_of({name: given[name] for name in ("data", "condition")}), BATCH, (2,), Gaussian((2,)), CLASSES
    )
    batch = paired_batches(data, method, {}, batch=BATCH // 2, ot_batch=BATCH, seed=0, potential=given["potential"])(1)
    expect(
        torch.equal(batch["data"][:, 0].floor().long(), batch["condition"]),
        "Labels and points came apart in training batches.",
    )
