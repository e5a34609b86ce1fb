"""Quality against cost, with the frontier: the rows that no other beats in both."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from matplotlib.figure import Figure

from flowsteer.study.report import costs
from flowsteer.study.report.figures.canvas import Material, colour, marker, panels, shared_legend
from flowsteer.study.report.figures.scales import plain_ticks, share_axes, with_bar
from flowsteer.study.report.series import Series, varying

EXPLANATION = "The frontier joins the rows that no cheaper row beats. Their bars are 95% intervals."
MOST_NAMED = 3
PASSES = "calls, forward and backward"


def frontier(points: Sequence[tuple[float, float]], sign: int) -> list[int]:
    """Which pairs (cost, quality) nothing as cheap beats, cheapest first. `sign` is 1 if higher is better."""
    found: list[int] = []
    for at in sorted(range(len(points)), key=lambda at: (points[at][0], -sign * points[at][1])):
        if sign and (not found or sign * points[at][1] > sign * points[found[-1]][1]):
            found.append(at)
    return found


def cost(material: Material) -> Figure | None:
    """Colour is the first key of `lines`, and shape the second. Each data set has its own panels."""
    layout, about = material.layout, material.about

    def spent(row: Series) -> float:
        return row.passes if layout.x == costs.FORWARD else fmean(row.values(layout.x).values() or [0])

    rows = [each for each in material.rows if each.values(layout.y) and spent(each) > 0]
    if not rows:
        return None
    if "dataset" in varying(rows) and "dataset" not in (*layout.rows, *layout.columns):
        layout = layout.model_copy(update={"rows": ["dataset", *layout.rows]})
    figure, charts = panels(replace(material, rows=rows, layout=layout))
    hue, shape, quality = layout.lines[:1], layout.lines[1:], about.metrics[layout.y]
    hues, shapes = list(material.split(rows, hue)), list(material.split(rows, shape))
    amounts = list(map(spent, rows))
    label = about.metrics[layout.x].heading
    label = (
        PASSES if layout.x == costs.FORWARD and any(any(row.values(costs.BACKWARD).values()) for row in rows) else label
    )
    for axes, members in charts:
        if max(amounts) > 4 * min(amounts):
            axes.set_xscale("log")
            plain_ticks(axes.xaxis, minor=max(amounts) < 100 * min(amounts))
        found = [(spent(row), *with_bar(row.estimate(layout.y))) for row in members]
        best = frontier([each[:2] for each in found], quality.sign)
        for at, (row, (x, y, bar)) in enumerate(zip(members, found, strict=True)):
            tint = colour(hues.index(material.words(row, hue)))
            symbol = marker(shapes.index(material.words(row, shape)))
            if at in best:
                axes.vlines(x, y - bar, y + bar, colors=tint, linewidth=0.9, zorder=3)
                axes.plot(
                    x, y, symbol, color=tint, markersize=5.5, markeredgecolor="black", markeredgewidth=0.6, zorder=4
                )
            else:
                axes.plot(x, y, symbol, color=tint, markersize=4, alpha=0.55, markeredgewidth=0)
        untold = [name for name in varying(members) if name not in (*layout.lines, "tuned")]
        for at in best if len(best) <= MOST_NAMED else ():
            words = material.words(members[at], untold)
            axes.annotate(
                words, found[at][:2], (4, -3), textcoords="offset points", va="top", fontsize=6
            ).set_in_layout(False)
        if best:
            steps = [*(found[at][:2] for at in best), (max(amounts), found[best[-1]][1])]
            axes.step(*zip(*steps, strict=True), where="post", color="black", linewidth=0.8, label="frontier")
        axes.set_xlabel(label)
    share_axes(material, charts, quality.heading, may_be_log=True)
    for at, name in enumerate(hues):
        axes.plot([], [], "o", color=colour(at), label=name)
    for at, name in enumerate(shapes if len(shapes) > 1 else []):
        axes.plot([], [], marker(at), color="grey", label=name)
    shared_legend(figure)
    return figure
