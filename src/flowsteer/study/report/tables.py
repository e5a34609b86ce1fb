"""Writes one experiment's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from flowsteer.study.artifacts import Made, results_of
from flowsteer.study.config.schema import TableLayout
from flowsteer.study.report.answers import answers
from flowsteer.study.report.full_table import blocks_of, full_table
from flowsteer.study.report.ledger import About, FullTable, file_names, publish
from flowsteer.study.report.pivot_table import pivot_table
from flowsteer.study.report.render import Table, html_table, markdown, write_table
from flowsteer.study.report.series import Series, group, read_scored, select
from flowsteer.study.report.table_cells import caption, winners
from flowsteer.study.rows import NAMES, BaselineScores, ScoredRow

TIES_SHOWN = 5
HEADLINE_METRICS = 4


def write_tables(
    folder: Path,
    about: About,
    scores: Sequence[Path],
    baselines: Sequence[BaselineScores],
    grids: Mapping[str, FullTable],
    layouts: Mapping[str, TableLayout],
    published: Mapping[str, Path],
    records: Sequence[ScoredRow] | None = None,
) -> Made:
    """`records` take the place of the stored scores, while some of those are still missing."""
    records = read_scored(scores, baselines) if records is None else records
    series, names = group(records), file_names(about.stem, [*layouts, *(f"{label}_full" for label in grids)])
    answered = answers(about, series, grids)
    chosen = [row for row in series if any(each.main and each.keys == row.keys for each in answered)]
    laid_out: dict[str, Table] = {}
    full: dict[str, Table] = {}
    best: list[Table] = []
    for label, layout in layouts.items():
        rows, floors = select(series, layout.grid, layout.where)
        if rows:
            laid_out[names[label]] = pivot_table(about, rows, floors, layout, published.get(layout.published or ""))
    for label, grid in grids.items():
        rows, floors = select(series, [label], {})
        if rows:
            text = caption(grid.caption or about.title, rows, about)
            full[names[f"{label}_full"] if full else about.stem] = full_table(about, text, rows, floors, grid.metrics)
            best = best or [_best(about, text, rows, floors, grid.metrics, chosen)]
    files = [
        file for label, table in (laid_out | full).items() for file in write_table(results_of(folder), label, table)
    ]
    content = {
        "title": about.title,
        "family": about.family,
        "users": about.users,
        "fingerprints": about.fingerprints,
        "metrics": list(dict.fromkeys(metric for grid in grids.values() for metric in grid.metrics)),
        "ranked_by": asdict(about.metrics[next(iter(grids.values())).metrics[0]]),
        "titles": {name: metric.title for name, metric in about.metrics.items()},
        "answers": [asdict(each) for each in answered],
        "remarks": about.remarks,
        "records": [asdict(record) for record in records],
        "headline": markdown(best[0], plain=True),
        "best": html_table(best[0]),
        "laid_out": [html_table(table) for table in laid_out.values()],
        "full": {label: html_table(table) for label, table in full.items()},
    }
    return publish(folder, about, "tables", files, content)


def _best(
    about: About,
    text: str,
    rows: list[Series],
    baselines: list[Series],
    metrics: Sequence[str],
    chosen: Sequence[Series],
) -> Table:
    """The floor, the start, the best row and its nearest ties, for each problem of the first grid."""
    # The row to use may come from another grid that poses the same problem.
    rows = rows + [row for row in chosen if row not in rows]
    shown, hidden = set(), 0
    for block in blocks_of(rows):
        tied = winners(block, about.metrics[metrics[0]])
        means = [each.estimate(metrics[0]).mean for each in tied]
        nearest = sorted(range(len(tied)), key=lambda at: abs(means[at] - means[0]))[: TIES_SHOWN + 1]
        shown |= {id(tied[at]) for at in nearest}
        hidden += len(tied) - len(nearest)
    shown |= set(map(id, chosen))
    # Whoever brought a method wants to see it, best or not.
    shown |= {id(row) for row in rows if any(row.keys[name] in about.own for name in NAMES[1:])}
    shown |= {id(row) for row in rows if row.is_plain}
    brief = list(dict.fromkeys([*metrics[:HEADLINE_METRICS], "network_calls"]))
    table = full_table(about, text, rows, baselines, brief, lambda row: id(row) in shown)
    more = f"; {hidden} more tie" if hidden else ""
    table.notes.append(f"Shown: the row to use, plain sampling, own methods, the best and its nearest ties{more}.")
    return table
