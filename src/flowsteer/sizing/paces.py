"""How fast a card works. `flowsteer doctor` measures it, and the plan reads it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from flowsteer.pieces.values import Real, Strict, validate
from flowsteer.storage.files import read_json, write_json

PACES = "paces.json"
Arithmetic = Literal["float32", "tf32", "bf16"]
Positive = Annotated[Real, Field(gt=0)]


class Rates(Strict):
    """Sustained operations a second. A multiplication and its addition count as two."""

    float32: Positive
    tf32: Positive
    bf16: Positive


class Paces(Strict):
    """
    Args:
        matmul, convolution: of the layers of a transformer, and of a convolutional network.
        bytes_a_second: read and written by an elementwise operation on large tensors.
        launch_seconds: what an operation on tiny tensors takes, forward or backward.
    """

    card: str
    memory_gb: Positive
    matmul: Rates
    convolution: Rates
    bytes_a_second: Positive
    launch_seconds: Positive
    format: Literal[1] = 1


def assumed_paces() -> Paces:
    """From the A100's data sheet (19.5, 156 and 312 TFLOP/s, and 1,555 GB/s), at shares that no run has confirmed."""
    return Paces(
        card="A100 40 GB",
        memory_gb=40,
        matmul=Rates(float32=0.9 * 19.5e12, tf32=0.7 * 156e12, bf16=0.7 * 312e12),
        convolution=Rates(float32=0.9 * 19.5e12, tf32=0.5 * 156e12, bf16=0.5 * 312e12),
        bytes_a_second=0.8 * 1555e9,
        launch_seconds=1e-5,
    )


def measured_paces(results_dir: Path) -> Paces | None:
    """They are kept above the tiers' folders, since they hold for every tier."""
    path = results_dir / PACES
    return validate(Paces, read_json(path), str(path)) if path.exists() else None


def save_paces(results_dir: Path, paces: Paces) -> Path:
    write_json(results_dir / PACES, paces.model_dump())
    return results_dir / PACES
