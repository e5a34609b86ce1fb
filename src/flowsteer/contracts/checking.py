"""Runs a kind's checks on a method, and explains each failure."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Checks = Iterator[tuple[str, Callable[[], None]]]
SHAPES = ((2,), (2, 4, 4))


class Broken(Exception):
    """The method ran, but did not keep the contract."""


@dataclass(frozen=True)
class Outcome:
    promise: str
    failure: str | None


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Broken(otherwise)


def expect_like(found: Any, like: Tensor, what: str) -> None:
    expect(isinstance(found, Tensor), f"{what} is a {type(found).__name__}, not a tensor.")
    expect(found.shape == like.shape, f"{what} has shape {tuple(found.shape)}, not {tuple(like.shape)}.")
    expect(found.isfinite().all(), f"{what} holds NaN or infinity.")


def close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-3, atol=1e-4)


def run_checks(checks: Checks) -> list[Outcome]:
    outcomes = []
    for promise, check in checks:
        try:
            check()
            outcomes.append(Outcome(promise, None))
        except Broken as error:
            outcomes.append(Outcome(promise, str(error)))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [
                frame for frame in frames if "site-packages" not in frame.filename and "contracts" not in frame.filename
            ]
            place = f" (at {own[-1].filename}, line {own[-1].lineno})" if own else ""
            outcomes.append(Outcome(promise, f"It raised {type(error).__name__}: {error}{place}"))
    return outcomes
