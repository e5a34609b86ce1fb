"""The axes of charts: panels of one problem share them, and the results alone decide their limits."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter

from flowsteer.study.report.figures.canvas import Material, Panel
from flowsteer.study.report.statistics import Estimate

# Intervals and baselines may widen an axis on either side by this share of the range of the means.
REACH = 0.75
MARGIN = 0.06
# Means that span this factor get a logarithmic axis.
LOG_FROM = 8
DASHES = ("--", ":", "-.")


def with_bar(found: Estimate) -> tuple[float, float]:
    """The mean over seeds, and half its 95% interval. One seed has no bar."""
    return found.mean, found.half_width() if found.count > 1 else 0


def share_axes(material: Material, charts: Sequence[Panel], label: str, *, may_be_log: bool = False) -> None:
    """Call this once the results are drawn. It adds the baselines. Other data has another scale, and its own y."""
    groups: dict[str, list[Panel]] = {}
    for panel in charts:
        problem = [
            (each.keys["guidance"], each.values(material.layout.y)) for each in material.baselines_of(panel.rows[0])
        ]
        groups.setdefault(repr([panel.rows[0].keys["dataset"], problem]), []).append(panel)
        if panel is not charts[0]:
            panel.axes.sharex(charts[0].axes)
    charts[0].axes.autoscale_view()
    for group in groups.values():
        first = group[0].axes
        for axes, _ in group[1:]:
            axes.sharey(first)
        _scale(material, group, may_be_log=may_be_log)
        for axes, _ in group:
            # A panel with one of its group to the left repeats no labels.
            here = axes.get_position()
            if any(other.get_position().y0 == here.y0 and other.get_position().x0 < here.x0 for other, _ in group):
                axes.tick_params(which="both", labelleft=False)
            else:
                axes.set_ylabel(label)


def plain_ticks(axis: Axis, *, minor: bool) -> None:
    """0.2 and 50, not powers of ten. `minor` also labels the twos and fives."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(FuncFormatter(lambda value, _: f"{value:g}" if minor and f"{value:e}"[0] in "25" else ""))


def _scale(material: Material, group: Sequence[Panel], *, may_be_log: bool) -> None:
    """The means are the lines drawn so far. A baseline out of reach is named at the edge that it lies beyond."""
    first, metric = group[0].axes, material.layout.y
    means = np.concatenate([np.asarray(line.get_ydata(), float) for axes, _ in group for line in axes.lines])
    means = means[np.isfinite(means)]
    baselines = {
        each.keys["guidance"]: each.estimate(metric).mean
        for each in material.baselines_of(group[0].rows[0])
        if each.values(metric)
    }
    if not len(means):
        return
    if may_be_log and 0 < LOG_FROM * means.min() < means.max():
        first.set_yscale("log")
        plain_ticks(first.yaxis, minor=means.max() < 200 * means.min())
    scale = first.yaxis.get_transform()
    low, high = scale.transform(np.array([means.min(), means.max()]))
    span = max(high - low, 0.1 * abs(high)) or 1
    reach = low - REACH * span, high + REACH * span
    bars = np.clip(scale.transform(np.concatenate([axes.dataLim.intervaly for axes, _ in group])), *reach)
    placed = dict(zip(baselines, scale.transform(np.array(list(baselines.values()))), strict=True))
    near = {name: place for name, place in placed.items() if reach[0] <= place <= reach[1]}
    low, high = min(low, *bars, *near.values()), max(high, *bars, *near.values())
    margin = MARGIN * (high - low or span)
    far = {
        above: [name for name in baselines if name not in near and (placed[name] > high) == above]
        for above in (True, False)
    }
    # The words at an edge get room of their own.
    limits = low - margin * (1 + 2 * bool(far[False])), high + margin * (1 + 2 * bool(far[True]))
    first.set_ylim(*scale.inverted().transform(np.array(limits)))
    for axes, _ in group:
        for at, name in enumerate(baselines):
            if name in near:
                style = DASHES[at % len(DASHES)]
                axes.axhline(baselines[name], color="grey", linestyle=style, linewidth=0.9, label=name, gid="baseline")
        for above, names in far.items():
            if names:
                text = f"{'↑' if above else '↓'} " + ", ".join(f"{name} {baselines[name]:.3g}" for name in names)
                y, edge = (0.98, "top") if above else (0.03, "bottom")
                axes.text(
                    0.02,
                    y,
                    text,
                    va=edge,
                    transform=axes.transAxes,
                    fontsize=6.5,
                    color="0.35",
                    bbox={"color": "white", "pad": 0.5},
                )
