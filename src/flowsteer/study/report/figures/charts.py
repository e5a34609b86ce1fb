"""Charts of a metric against a setting, and of a curve against time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from flowsteer.study.report.figures.canvas import Material, colour, marker, panels, shared_legend
from flowsteer.study.report.figures.scales import plain_ticks, share_axes, with_bar
from flowsteer.study.report.series import Series, varying
from flowsteer.study.report.statistics import Run, estimate

MOST_BANDS = 3
MOST_TICKS = 8
# In points: lines stand this far apart, so that one's intervals do not hide another's.
STAGGER = 1.5
CURVES = {
    "w2": "W2 to the target",
    "w2_to_converged": "W2 to the final samples",
    "distance_left": "W2 over its first value",
    "norm": "mean norm of x",
    "gap": "mean norm of v_c - v_u",
}


def lines(material: Material) -> Figure | None:
    x, y = material.layout.x, material.layout.y
    rows = [each for each in material.rows if isinstance(each.keys.get(x), int | float) and each.values(y)]
    if not rows:
        return None
    figure, charts = panels(replace(material, rows=rows))
    names = _line_keys(material, rows, x)
    order, ticks = list(material.split(rows, names)), sorted({each.keys[x] for each in rows})
    for axes, members in charts:
        if ticks[0] > 0 and ticks[-1] / ticks[0] >= 4:
            axes.set_xscale("log")
            axes.xaxis.set_ticks([], minor=True)
        for name, points in material.split(members, names).items():
            points.sort(key=lambda each: each.keys[x])
            at, places = order.index(name), [each.keys[x] for each in points]
            means, bars = zip(*(with_bar(each.estimate(y)) for each in points), strict=True)
            axes.plot(places, means, marker=marker(at), color=colour(at), label=name)
            if any(bars):
                aside = offset_copy(axes.transData, figure, x=STAGGER * (at - (len(order) - 1) / 2), units="points")
                axes.lines[-1].set_transform(aside)
                low, high = np.subtract(means, bars), np.add(means, bars)
                axes.vlines(places, low, high, colors=colour(at), linewidth=0.7).set_transform(aside)
        plain_ticks(axes.xaxis, minor=False)
        axes.set(xlabel=x, **({"xticks": ticks} if len(ticks) <= MOST_TICKS else {}))
    share_axes(material, charts, material.about.metrics[y].heading)
    shared_legend(figure)
    return figure


def curves(material: Material) -> Figure | None:
    y = material.layout.y
    found = {
        id(each): [arrays[y] for arrays in map(material.arrays, each.records) if y in arrays] for each in material.rows
    }
    rows = [each for each in material.rows if found[id(each)]]
    if not rows:
        return None
    figure, charts = panels(replace(material, rows=rows))
    names = _line_keys(material, rows)
    order = list(material.split(rows, names))
    for axes, members in charts:
        for name, (row, *_) in material.split(members, names).items():
            times, tint = found[id(row)][0][0], colour(order.index(name))
            values = np.array([np.interp(times, *curve) for curve in found[id(row)]])
            axes.plot(times, values.mean(0), color=tint, label=name)
            if len(order) <= MOST_BANDS and len(values) > 1:
                low, high = zip(*(estimate(map(Run, each)).interval() for each in values.T.tolist()), strict=True)
                axes.fill_between(times, low, high, color=tint, alpha=0.15, linewidth=0)
        axes.set_xlabel("t")
    share_axes(material, charts, CURVES.get(y, y))
    shared_legend(figure)
    return figure


def _line_keys(material: Material, rows: Sequence[Series], x: str | None = None) -> list[str]:
    """The layout's own, and whatever else still tells the rows of one line apart."""
    layout = material.layout
    placed = [*layout.lines, *layout.rows, *layout.columns, x]
    left = [name for alike in material.split(rows, list(filter(None, placed))).values() for name in varying(alike)]
    return list(dict.fromkeys([*layout.lines, *left]))
