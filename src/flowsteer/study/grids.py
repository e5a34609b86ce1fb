"""Which of an experiment's data sets, methods and seeds each of its grids runs."""

from collections.abc import Mapping
from typing import Any

from flowsteer.study import catalogue
from flowsteer.study.layers import LISTS, Layer
from flowsteer.study.schema import as_list

Lists = dict[str, list[Any]]


def narrow(grids: Mapping[str, Layer], whole: Lists, preset: Layer) -> dict[str, Lists]:
    """A grid runs what both it and the experiment list, and whatever a user lists is run by some grid."""
    # A grid that is like another experiment brings data sets of that one's domain.
    borrowed = [each for grid in grids.values() if "like" in grid for each in as_list(grid.get("datasets", []))]
    named = [each for grid in grids.values() for each in as_list(grid.get("datasets", []))]
    own_data = [each for each in whole["datasets"] if each not in named + preset["datasets"]]

    def lists_of(grid: Layer) -> Lists:
        wanted = {key: as_list(grid.get(key, whole[key])) for key in LISTS}
        if "like" not in grid:
            # A user's data goes wherever the preset's main data set does.
            joining = own_data if preset["datasets"][0] in wanted["datasets"] else []
            wanted["datasets"] = [each for each in wanted["datasets"] + joining if each not in borrowed]
        return {key: [each for each in whole[key] if each in wanted[key]] for key in LISTS}

    narrowed = {label: lists_of(grid) for label, grid in grids.items()}
    first, lists = next(iter(narrowed.items()))
    live = {label: each for label, each in narrowed.items() if all(each.values())}
    live = live or {first: {key: lists[key] or whole[key] for key in LISTS}}
    for key in (key for key in LISTS if whole[key] != preset.get(key)):
        for orphan in [each for each in whole[key] if not any(each in grid[key] for grid in live.values())]:
            home = next((grid for grid in live.values() if _suits(grid, key, orphan)), next(iter(live.values())))
            home[key] = [*home[key], orphan]
    return live


def _suits(grid: Lists, key: str, name: Any) -> bool:
    if key == "guidance":
        needs = set(catalogue.guidance(name).declared.needs) - {"field"}
        return any(needs & set(catalogue.guidance(each).declared.needs) for each in grid["guidance"])
    return key == "projections" and grid["projections"] != ["none"]
