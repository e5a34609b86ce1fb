"""The form of a job's spec. Its arguments are JSON.

A reference to code, to a user's file or to another artifact is a mapping with the key `$code`, `$file` or `$artifact`.
That key says where it is now, `hash` says what it is, and `recipe` says the same with code left out.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

Reference = dict[str, Any]
SPEC, PROVENANCE, DONE, SCORES = "spec.json", "provenance.json", "done", "scores.json"
FORMAT = 1


def references(value: Any, kind: str) -> Iterator[Reference]:
    if isinstance(value, dict):
        if kind in value:
            yield value
        elif "recipe" not in value:
            for each in value.values():
                if isinstance(each, dict | list):
                    yield from references(each, kind)
    elif isinstance(value, list):
        for each in value:
            yield from references(each, kind)


def identity(value: Any, key: str = "hash") -> Any:
    """The value with each reference replaced by its `hash` or its `recipe`, so that no path is left."""
    if isinstance(value, dict):
        if "recipe" in value and "hash" in value:
            return value[key]
        return {name: identity(each, key) if isinstance(each, dict | list) else each for name, each in value.items()}
    return [identity(each, key) for each in value] if isinstance(value, list) else value


def resolve(value: Any, root: Path) -> Any:
    """The value as a function wants it: code as its entry, and files and artifacts as paths."""
    if isinstance(value, list):
        return [resolve(each, root) for each in value]
    if not isinstance(value, dict):
        return value
    if "$code" in value:
        return value["$code"]
    if "$file" in value or "$artifact" in value:
        return Path(value["$file"]) if "$file" in value else root / value["$artifact"]
    return {name: resolve(each, root) for name, each in value.items()}
