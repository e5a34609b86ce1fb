"""Writes one experiment's tables, measures its claims, and refreshes the summary."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from flowsteer.study.catalogue import COUPLINGS, GUIDANCE, PROJECTIONS
from flowsteer.study.claims import measure
from flowsteer.study.config import slug
from flowsteer.study.full_table import blocks_of, full_table
from flowsteer.study.pivot_table import pivot_table
from flowsteer.study.publishing import publish, results_of
from flowsteer.study.records import NAMES, Series, group, read_records, select
from flowsteer.study.render import Table, html_table, markdown
from flowsteer.study.statistics import estimate
from flowsteer.study.summary import declared_claims, summarise, write_table
from flowsteer.study.table_cells import caption, winners

TIES_SHOWN = 5
HEADLINE_METRICS = 4


def run(
    folder: Path,
    name: str,
    tier: str,
    entries: list[dict[str, Any]],
    datasets: dict[str, str],
    about: dict[str, Any],
    grids: dict[str, dict[str, Any]],
    layouts: dict[str, dict[str, Any]],
    assets: str,
) -> None:
    """`assets` is here to name the job; see `assets_fingerprint`."""
    results, records = results_of(folder), read_records(entries)
    series, heading = group(records), about["title"] or name
    laid_out: dict[str, Table] = {}
    full: dict[str, Table] = {}
    best: list[Table] = []
    for label, layout in layouts.items():
        rows, baselines = select(series, layout["grid"], layout["where"])
        if rows:
            laid_out[f"{slug(name)}_{slug(label)}"] = pivot_table(
                caption(layout["caption"], rows, tier, datasets), rows, baselines, layout
            )
    for label, grid in grids.items():
        rows, baselines = select(series, [label], {})
        text = caption(grid["caption"] or heading, rows, tier, datasets)
        full[f"{slug(name)}_{slug(label)}_full" if full else slug(name)] = full_table(
            text, rows, baselines, grid["metrics"]
        )
        best = best or [_best(text, rows, baselines, grid["metrics"])]
    files = [file for label, table in (laid_out | full).items() for file in write_table(results, label, table)]
    content = {
        "title": heading,
        "family": about["family"],
        "fingerprints": about["fingerprints"],
        "metrics": list(dict.fromkeys(metric for grid in grids.values() for metric in grid["metrics"])),
        "records": [asdict(record) for record in records],
        "effects": {
            claim.claim: measure(claim, series) for claim in declared_claims() if claim.experiment == about["family"]
        },
        "headline": markdown(best[0], plain=True),
        "best": html_table(best[0]),
        "laid_out": [html_table(table) for table in laid_out.values()],
        "full": {label: html_table(table) for label, table in full.items()},
    }
    publish(folder, name, "tables", files, content)
    summarise(results)


def _best(text: str, rows: list[Series], baselines: list[Series], metrics: list[str]) -> Table:
    """The floor, the start, the best row and its nearest ties, for each problem of the first grid."""
    shown, hidden = set(), 0
    for block in blocks_of(rows):
        tied = winners(block, metrics[0])
        means = [estimate(list(each.values(metrics[0]).values())).mean for each in tied]
        nearest = sorted(range(len(tied)), key=lambda at: abs(means[at] - means[0]))[: TIES_SHOWN + 1]
        shown |= {id(tied[at]) for at in nearest}
        hidden += len(tied) - len(nearest)
    # Whoever brought a method wants to see it, best or not.
    built_in = {*COUPLINGS, *GUIDANCE, *PROJECTIONS}
    shown |= {id(row) for row in rows if not {row.keys[name] for name in NAMES[1:]} <= built_in}
    unguided = ("none", "none")
    brief = list(dict.fromkeys([*metrics[:HEADLINE_METRICS], "network_calls"]))
    table = full_table(
        text,
        rows,
        baselines,
        brief,
        lambda row: id(row) in shown or (row.keys["guidance"], row.keys["projection"]) == unguided,
    )
    more = f"; {hidden} more tie" if hidden else ""
    table.notes.append(f"Shown: the unguided start, own methods, the best and its nearest ties{more}.")
    return table
