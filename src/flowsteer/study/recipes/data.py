"""The job that prepares a data set. Its function's keyword parameters are the keys that the data set may have."""

from collections.abc import Sequence
from typing import Any

from flowsteer.errors import unknown
from flowsteer.study.config import declared
from flowsteer.study.declarations import declaration
from flowsteer.study.recipes.base import Choice
from flowsteer.study.specs import Reference
from flowsteer.study.store import code


def prepared(
    choice: Choice, entry: str, *, files: Sequence[str], others: Sequence[str] = (), **extra: Any
) -> Reference:
    """`files` are the keys that name a user's files, and `others` those that the recipe reads itself.

    The key `public` names a preset's entry under `public`, which says where its files lie and what they have to hold.
    """
    given, owner = (
        {key: value for key, value in choice.dataset.items() if key not in others},
        f"the data set {choice.dataset_name}",
    )
    public = given.pop("public", None)
    settings = declaration(entry).check(given, owner)
    settings |= {key: choice.store.file(settings[key]) for key in files if settings.get(key) is not None}
    work = choice.work(choice.grid.compute.data_seconds, gpus=0, bytes=choice.grid.compute.data_bytes)
    if public is not None:
        if public not in declared("public"):
            raise unknown("public data set", public, declared("public"))
        source = declared("public")[public]
        for key, file in source["files"].items():
            path = choice.store.data_dir / file["name"]
            how = f"Run `flowsteer fetch`, or download {file['url']} to this place." if "url" in file else file["how"]
            settings[key] = choice.store.public_file(path, f"{public}/{key}", how)
    declaration(entry).require([*settings, *extra], owner.capitalize())
    if public is None:
        return choice.store.add("data", choice.dataset_name, entry, work, **settings, **extra)
    arguments = {
        "prepare": code(entry),
        "settings": settings | extra,
        "name": public,
        "expected": source.get("expect", {}),
    }
    return choice.store.add("data", choice.dataset_name, "flowsteer.study.stages.public_data:run", work, **arguments)
