"""Checks that tables and figures name things that exist, before any job starts."""

from flowsteer.errors import InputError, unknown
from flowsteer.study.config import Resolved
from flowsteer.study.metric_names import METRICS

AXES = {"lines": ("x", "y"), "cost": ("x", "y"), "curves": ("y",)}


def check_layouts(resolved: Resolved) -> None:
    experiment = resolved.experiment
    asked = [name for grid in resolved.grids.values() for name in grid.metrics]
    asked += [name for table in experiment.tables.values() for name in table.metrics]
    for name, figure in experiment.figures.items():
        for axis in AXES.get(figure.kind, ()):
            if getattr(figure, axis) is None:
                raise InputError(f"The figure {name} needs `{axis}`.")
        asked += [str(figure.y)] if figure.kind in ("lines", "cost") else []
    for name in set(asked) - METRICS.keys():
        raise unknown("metric", name, METRICS)
