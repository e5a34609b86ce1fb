"""Checks that tables and figures name things that exist, before any job starts."""

from flowsteer.errors import InputError, unknown
from flowsteer.study.config import Resolved
from flowsteer.study.metric_names import METRICS
from flowsteer.study.records import NAMES
from flowsteer.study.rows import recipe_of
from flowsteer.study.setting_checks import sweepable

AXES = {"lines": ("x", "y"), "cost": ("x", "y"), "curves": ("y",)}


def check_layouts(resolved: Resolved) -> None:
    experiment = resolved.experiment
    known = {*NAMES, "tuned", "grid"}.union(
        *(sweepable(grid, recipe_of(grid.domain)) for grid in resolved.grids.values())
    )
    asked = [name for grid in resolved.grids.values() for name in grid.metrics]
    asked += [name for table in experiment.tables.values() for name in table.metrics]
    for name, figure in experiment.figures.items():
        for axis in AXES.get(figure.kind, ()):
            if getattr(figure, axis) is None:
                raise InputError(f"The figure {name} needs `{axis}`.")
        asked += [str(figure.y)] if figure.kind in ("lines", "cost") else []
    for name, layout in [*experiment.tables.items(), *experiment.figures.items()]:
        drawn = [*getattr(layout, "lines", ()), *([layout.x] if getattr(layout, "kind", None) == "lines" else [])]  # type: ignore[attr-defined]
        for key in {*layout.where, *layout.rows, *layout.columns, *drawn} - known:  # type: ignore[attr-defined]
            raise unknown(f"key in the layout of {name}", key, known)
    for name in set(asked) - METRICS.keys():
        raise unknown("metric", name, METRICS)
