"""What both kinds of table share: a number with its interval, who is best, and the notes that explain the marks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from flowsteer.study.metric_names import direction
from flowsteer.study.records import Series, show
from flowsteer.study.render import Cell
from flowsteer.study.statistics import best_and_ties, estimate


def number(mean: float, margin: float = math.inf, *, signed: bool = False) -> str:
    """Three significant digits of the larger of the two."""
    size = max(abs(mean), margin if math.isfinite(margin) else 0)
    places = min(5, max(0, 2 - math.floor(math.log10(size)))) if 0 < size < math.inf else 0
    text = f"{mean:{'+' if signed else ''}.{places}f}"
    return f"{text} ± {margin:.{places}f}" if 1e-12 < margin < math.inf else text


def value_cell(series: Series, metric: str, best: Sequence[Series] = ()) -> Cell:
    values, total = list(series.values(metric).values()), len(series.records)
    faults = [f"{series.count(status)}/{total} {status}" for status in ("diverged", "missing") if series.count(status)]
    if not values:
        return Cell(", ".join(faults))
    found = estimate(values)
    text = number(found.mean, found.deviation if series.first.baseline else found.half_width())
    # One seed tells nothing from the best, and bold on every row would say less than none.
    bold = any(series is each for each in (best if total > 1 else ()))
    return Cell(text + "".join(f" ({fault})" for fault in faults), bold)


def winners(rows: Sequence[Series], metric: str) -> list[Series]:
    """The best row and its ties. A row that diverged for some seed cannot win."""
    whole = [each for each in rows if len(each.values(metric)) == len(each.records)]
    if not direction(metric) or len(rows) < 2:
        return []
    return [whole[at] for at in best_and_ties([each.values(metric) for each in whole], direction(metric))]


def chosen_text(series: Series) -> str:
    """What tuning chose, with each seed's choice where they differ."""
    parts = []
    for name in series.first.chosen:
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
    }
    if not values:
        return row
    found = estimate(values)
    numbers = {"mean": found.mean} | (
        dict(zip(("low", "high"), found.interval(), strict=True)) | {"sd": found.deviation} if len(values) > 1 else {}
    )
    return (
        row
        | {name: float(f"{value:.6g}") for name, value in numbers.items()}
        | {"best": any(series is each for each in best)}
    )


def caption(text: str, rows: Sequence[Series], tier: str, datasets: Mapping[str, str]) -> str:
    names = dict.fromkeys(each.keys["dataset"] for each in rows)
    titles = [
        datasets[name] if len(names) == 1 or datasets[name] == name else f"{name} ({datasets[name]})" for name in names
    ]
    return f"{text.rstrip('.')}. Tier: {tier}. Data: {'; '.join(titles)}."


def notes(rows: Sequence[Series], baselines: Sequence[Series]) -> list[str]:
    seeds = max(len(each.records) for each in rows)
    found = [
        f"Mean ± 95% t-interval over {seeds} seeds."
        if seeds > 1
        else "One seed, so no intervals: nothing can be told from the best."
    ]
    found += ["Bold: the best of its block, and whatever a paired interval cannot tell from it."] * (seeds > 1)
    if draws := max((len(each.records) for each in baselines if each.keys["guidance"] == "reference"), default=0):
        found.append(f"reference is real against real: mean ± standard deviation of {draws} draws.")
    if any("tuned" in each.keys for each in rows):
        found.append("Tuned settings were chosen on validation data; † marks a choice at the edge of its grid.")
    elif any("scale" in each.keys or "delta" in each.keys for each in rows):
        found.append("Settings are fixed or swept: untuned.")
    used = {each.keys["guidance"] for each in rows}
    found += ["contrastive is misdirected on purpose."] * ("contrastive" in used)
    found += ["ceg is approximate unless the source is Gaussian and the coupling independent."] * ("ceg" in used)
    found += ["‡ uses a model kept from older code."] * any(each.first.kept for each in rows)
    return found
