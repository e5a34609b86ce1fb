"""What both kinds of table share: a number with its interval, who is best, and the notes that explain the marks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from flowsteer.pieces.facts import Metric
from flowsteer.study.report.ledger import About
from flowsteer.study.report.names import title
from flowsteer.study.report.render import Cell
from flowsteer.study.report.series import Series, show
from flowsteer.study.report.statistics import standings
from flowsteer.study.rows import NAMES

FAILURES_NOTED = 3
MARKS = "Bold: the best of its block, and the next that are as good. A ? may be as good too, but is too noisy to say."


def number(mean: float, margin: float = math.inf, *, signed: bool = False) -> str:
    """Three significant digits of the larger of the two."""
    size = max(abs(mean), margin if math.isfinite(margin) else 0)
    places = min(5, max(0, 2 - math.floor(math.log10(size)))) if 0 < size < math.inf else 0
    text = f"{mean:{'+' if signed else ''}.{places}f}"
    return f"{text} ± {margin:.{places}f}" if 1e-12 < margin < math.inf else text


def rounded(numbers: Mapping[str, float]) -> dict[str, float]:
    """For a CSV file, which leaves the ends of an endless interval blank."""
    return {name: float(f"{value:.6g}") for name, value in numbers.items() if math.isfinite(value)}


def value_cell(series: Series, metric: str, best: Sequence[Series] = (), unsure: Sequence[Series] = ()) -> Cell:
    values, total = list(series.values(metric).values()), len(series.records)
    counts = {status: series.count(status) for status in ("diverged", "failed", "missing")}
    counts["not finite"] = sum(metric in each.undefined for each in series.records)
    faults = [f"{count}/{total} {status}" for status, count in counts.items() if count]
    faults += [f"{runaways:g} ran away"] if (runaways := sum(series.values("runaways").values())) else []
    if not values:
        return Cell(", ".join(faults))
    found = series.estimate(metric)
    text = number(found.mean, found.deviation if series.first.baseline else found.half_width())
    # One seed tells nothing from the best, and bold on every row would say less than none.
    bold = any(series is each for each in (best if total > 1 else ()))
    text += " ?" * any(series is each for each in (unsure if total > 1 else ()))
    return Cell(text + "".join(f" ({fault})" for fault in faults), bold)


def winners(rows: Sequence[Series], metric: Metric) -> list[Series]:
    """The best row, and those that are as good."""
    return standing(rows, metric)[0]


def standing(rows: Sequence[Series], metric: Metric) -> tuple[list[Series], list[Series]]:
    """The winners, and the rows that are too noisy to place. A row without a value for some seed is neither."""
    whole = [each for each in rows if len(each.values(metric.name)) == len(each.records)]
    if not metric.sign or len(rows) < 2:
        return [], []
    as_good, unsure = standings([each.runs(metric.name) for each in whole], metric.sign)
    return [whole[at] for at in as_good], [whole[at] for at in unsure]


def chosen_text(series: Series) -> str:
    """What tuning chose, with each seed's choice where they differ."""
    parts = []
    for name in dict.fromkeys(name for each in series.records for name in each.chosen):
        values = dict.fromkeys(
            show(each.chosen[name]) + "†" * (name in each.edge) for each in series.records if each.chosen
        )
        parts.append(f"{name} = {'/'.join(values)}")
    return ", ".join(parts)


def data_row(series: Series, metric: str, best: Sequence[Series] = ()) -> dict[str, Any]:
    values = list(series.values(metric).values())
    row = series.keys | {
        "chosen": chosen_text(series),
        "metric": metric,
        "seeds": len(values),
        "diverged": series.count("diverged"),
        "failed": series.count("failed"),
    }
    if not values:
        return row
    found = series.estimate(metric)
    low, high = found.interval()
    numbers = {"mean": found.mean, "low": low, "high": high} | ({"sd": found.deviation} if len(values) > 1 else {})
    return row | rounded(numbers) | {"best": any(series is each for each in best)}


def caption(text: str, rows: Sequence[Series], about: About) -> str:
    names, datasets = dict.fromkeys(each.keys["dataset"] for each in rows), about.datasets
    titles = [
        datasets[name]
        if len(names) == 1 or datasets[name] == title(about, "dataset", name)
        else f"{name} ({datasets[name]})"
        for name in names
    ]
    return f"{text.rstrip('.')}. Tier: {about.tier}. Data: {'; '.join(titles)}."


def notes(about: About, rows: Sequence[Series], baselines: Sequence[Series]) -> list[str]:
    seeds = max(len(each.records) for each in rows)
    resampled = any(each.first.errors for each in rows)
    if seeds > 1:
        found = [f"Mean ± 95% interval over {seeds} seeds{' and the points that were scored' * resampled}."]
    elif resampled:
        found = ["One seed, so nothing can be told from the best. A 95% interval is about that one trained model."]
    else:
        found = ["One seed, so no intervals: nothing can be told from the best."]
    found += [MARKS] * (seeds > 1)
    if draws := max((len(each.records) for each in baselines if each.keys["guidance"] == "reference"), default=0):
        found.append(f"reference is real against real: mean ± standard deviation of {draws} draws.")
    if any("tuned" in each.keys for each in rows):
        found.append("Tuned settings were chosen on validation data; † marks a choice with nothing tried beyond it.")
    elif any(each.keys.keys() - {*NAMES, *each.problem} for each in rows):
        found.append("Settings are fixed or swept: untuned.")
    used = {each.keys[kind] for each in rows for kind in NAMES[1:]}
    found += [note for name, note in about.notes.items() if name in used]
    found += about.remarks
    failed = {each.failure: each.files["log"] for row in rows for each in row.records if each.failure}
    found += [f"Failed: {cause} Its log: artifacts/{log}." for cause, log in list(failed.items())[:FAILURES_NOTED]]
    found += ["‡ uses a model kept from older code."] * any(each.first.kept for each in rows)
    return found
