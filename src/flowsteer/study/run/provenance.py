"""Where and with what a result was made."""

import platform
import subprocess
import sys
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from shutil import which
from typing import Any

from flowsteer.pieces.code import PACKAGE

PACKAGES = ("flowsteer", "torch", "numpy", "numba", "scipy")
WHERE_USED = ("scanpy", "diffusers", "transformers", "torch_fidelity", "lpips", "gymnasium", "mujoco")


@cache
def commit() -> str:
    """The checkout's commit, marked if it has edits; an installed wheel has its version alone."""
    top = PACKAGE.parents[1]
    if not (top / ".git").exists() or which("git") is None:
        return "none"
    described = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(described, cwd=top, capture_output=True, text=True, check=False).stdout.strip() or "none"


@cache
def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def environment(device: str, precision: str | None = None) -> dict[str, Any]:
    """Given the setting `precision` of some training or sampling, it also says what the networks multiplied in."""
    packages = [*PACKAGES, *(name for name in WHERE_USED if name in sys.modules)]
    versions = {"python": platform.python_version()} | {name: version(name) for name in packages}
    facts: dict[str, Any] = {"commit": commit(), "device": f"CPU ({platform.machine()})", "versions": versions}
    if device.startswith("cuda"):
        import torch

        facts |= {"device": torch.cuda.get_device_name(device), "versions": versions | {"cuda": torch.version.cuda}}
    if precision:
        from flowsteer.precision import arithmetic

        facts["precision"] = arithmetic(device, precision)
    return facts | {"date": datetime.now(UTC).date().isoformat()}
