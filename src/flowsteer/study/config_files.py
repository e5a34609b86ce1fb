"""Reads config files and KEY=VALUE pairs as Snakemake does, for the commands that run without it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from flowsteer.errors import InputError


def read_files(files: Sequence[Path], pairs: Sequence[str]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for file in files:
        if not file.is_file():
            raise InputError(f"There is no config file {file}.")
        _update(config, _mapping(file.read_bytes(), str(file)))
    for pair in pairs:
        _update(config, _mapping(pair.replace("=", ": ", 1), f"--config {pair}"))
    return config


def _mapping(text: str | bytes, name: str) -> dict[str, Any]:
    try:
        content = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{name} has to hold keys with values, such as `tier: quick`.")
    return content or {}


def _update(config: dict[str, Any], later: dict[str, Any]) -> None:
    for key, value in later.items():
        if isinstance(value, dict) and isinstance(config.get(key), dict):
            _update(config[key], value)
        else:
            config[key] = value
