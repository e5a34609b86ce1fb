"""Pretrained models, kept in the caches where their libraries look for them.

A recipe names each by its Hugging Face name, or by the address that torch.hub would load it from.
"""

from contextlib import suppress
from pathlib import Path

from flowsteer.errors import InputError, require
from flowsteer.storage.download import download

# Repositories hold the same weights several times over. The loaders take the first of these that there is.
WEIGHTS = ("model*.safetensors", "diffusion_pytorch_model.safetensors", "pytorch_model*.bin")


def has_model(name: str) -> bool:
    if _is_address(name):
        return _hub_file(name).exists()
    for weights in WEIGHTS:
        with suppress(InputError, OSError):
            if _snapshot(name, weights, offline=True):
                return True
    return False


def fetch_model(name: str) -> None:
    if _is_address(name):
        download(name, _hub_file(name), check=_check_tensors)
        return
    hub = require("huggingface_hub", extra="images")
    advice = f"Run the command again, or copy its folder into {hub.constants.HF_HUB_CACHE} from a machine that has it."
    try:
        found = any(_snapshot(name, weights, offline=False) for weights in WEIGHTS)
    except Exception as error:  # its transports share no base class
        raise InputError(f"Could not get the model {name}: {str(error).strip().splitlines()[0]} {advice}") from error
    if not found:
        raise InputError(f"Found no weights of the model {name}. {advice}")


def _snapshot(name: str, weights: str, *, offline: bool) -> bool:
    """Gets the model's settings, its tokeniser and the files like `weights`, and says whether there are any such."""
    folder = require("huggingface_hub", extra="images").snapshot_download(
        name, allow_patterns=["*.json", "*.txt", "*.model", weights], ignore_patterns=["*/*"], local_files_only=offline
    )
    return any(Path(folder).glob(weights))


def _is_address(name: str) -> bool:
    return "://" in name


def _hub_file(address: str) -> Path:
    import torch

    return Path(torch.hub.get_dir()) / "checkpoints" / address.rpartition("/")[2]


def _check_tensors(path: Path) -> None:
    import torch

    torch.load(path, map_location="cpu", weights_only=True)
