"""The table that every grid gets: one line a row, with its cost, its baselines and its paired differences."""

from collections.abc import Callable, Sequence

from flowsteer.pieces.catalogue import control
from flowsteer.study.report import costs
from flowsteer.study.report.best import ranked
from flowsteer.study.report.ledger import About
from flowsteer.study.report.names import in_words, title, under_heading
from flowsteer.study.report.render import Cell, Table
from flowsteer.study.report.series import Series, in_order, varying
from flowsteer.study.report.statistics import paired
from flowsteer.study.report.table_cells import chosen_text, data_row, notes, number, standing, value_cell
from flowsteer.study.rows import NAMES

BEST = "best baseline"


def blocks_of(rows: Sequence[Series]) -> list[list[Series]]:
    blocks: dict[str, list[Series]] = {}
    posing = list(dict.fromkeys(name for row in rows for name in row.problem))
    for each in in_order(rows, posing):
        blocks.setdefault(repr(each.problem), []).append(each)
    return list(blocks.values())


def control_of(row: Series, block: Sequence[Series], key: str, value: str) -> Series | None:
    """The row that differs from this one in `key` alone, and in the settings that only this one has."""
    if row.keys[key] == value:
        return None
    wanted = row.keys | {key: value}
    tuned = set(str(row.keys.get("tuned", "")).split("+"))

    def fits(other: Series) -> bool:
        same = all(wanted.get(name) == each for name, each in other.keys.items() if name != "tuned")
        return same and set(str(other.keys.get("tuned", "")).split("+")) <= tuned | {""}

    return max(filter(fits, block), key=lambda other: len(other.keys), default=None)


def full_table(
    about: About,
    text: str,
    rows: Sequence[Series],
    baselines: Sequence[Series],
    metrics: Sequence[str],
    keep: Callable[[Series], bool] | None = None,
) -> Table:
    """`keep` thins the lines shown, after the best and the differences have been found among all."""
    metrics = [name for name in metrics if any(each.values(name) for each in rows)] or list(metrics[:1])
    differing, blocks = varying(rows), blocks_of(rows)
    posing = [name for name in differing if any(name in each.problem for each in rows)]
    names = [name for name in NAMES[1:] if name in differing or name == "guidance"]
    plain = {control(kind).facts.control: (kind, control(kind).name) for kind in ("guidance", "projection", "coupling")}
    controls = {
        id(row): {label: control_of(row, block, *pair) for label, pair in plain.items()}
        for block in blocks
        for row in block
    }
    for block in blocks:
        # The baselines are ranked on validation data, so that luck on the test data favours none of them.
        ours = [row for row in ranked(block, about.metrics[metrics[0]]) if not _is_own(about, row)]
        if len({row.methods for row in block}) > 2:
            for row in block:
                controls[id(row)][BEST] = next((each for each in ours if each.methods != row.methods), None)
    compared = [label for label in (*plain, BEST) if any(controls[id(row)].get(label) for row in filter(keep, rows))]
    measured = [name for name in metrics[1:] if name not in costs.CALLS]
    costed, settled = any(map(costs.calls_text, rows)), any(_settings(about, row) for row in rows)
    labels = ["problem"] * bool(posing) + names + ["settings"] * settled
    first = about.metrics[metrics[0]]
    header = [
        *labels,
        first.heading,
        *[costs.HEADING] * costed,
        *(about.metrics[name].heading for name in measured),
        *(f"Δ{first.title} vs {label}" for label in compared),
    ]
    table = Table(text, [header], len(labels), notes=notes(about, rows, baselines))
    table.notes += [costs.NOTE] * costed + ["Δ is the paired difference within seeds."] * bool(compared)
    table.notes += [f"The {BEST} is the other built-in method that did best on validation data."] * (BEST in compared)
    constant = [name for name in ("coupling", *rows[0].first.context) if name not in differing]
    table.notes += throughout(about, rows[0], constant)
    for block in blocks:
        places = {metric: standing(block, about.metrics[metric]) for metric in metrics}
        lines = []
        for row in [*(each for each in baselines if each.poses(block[0])), *filter(keep, block)]:
            line = [Cell(in_words(about, block[0].keys, posing))] * bool(posing)
            line += [Cell(_name(about, row, name)) for name in names] + [Cell(_settings(about, row))] * settled
            line += [value_cell(row, metrics[0], *places[metrics[0]]), *[Cell(costs.calls_text(row))] * costed]
            line += [value_cell(row, metric, *places[metric]) for metric in measured]
            lines.append(
                line + [_difference(row, controls.get(id(row), {}).get(label), metrics[0]) for label in compared]
            )
            table.data += [data_row(row, metric, places[metric][0]) for metric in metrics]
        table.blocks.append(lines)
    return table


def _is_own(about: About, row: Series) -> bool:
    return any(name in about.own for name in row.methods)


def throughout(about: About, row: Series, names: Sequence[str]) -> list[str]:
    """A note in place of columns that would say the same in every line."""
    return [f"Throughout: {text}."] if (text := in_words(about, row.keys, names)) else []


def _name(about: About, row: Series, name: str) -> str:
    if row.first.baseline:
        return row.keys[name] if name == "guidance" else ""
    return under_heading(title(about, name, row.keys[name]), name)


def _settings(about: About, row: Series) -> str:
    own = [name for name in row.keys if name not in (*NAMES, *row.problem, "tuned", "count")]
    chosen = chosen_text(row)
    return ", ".join(filter(None, [in_words(about, row.keys, own), chosen and f"tuned {chosen}", "‡" * row.first.kept]))


def _difference(row: Series, other: Series | None, metric: str) -> Cell:
    gap = paired(row.runs(metric), other.runs(metric)) if other else None
    return Cell(number(gap.mean, gap.half_width(), signed=True) if gap else "")
