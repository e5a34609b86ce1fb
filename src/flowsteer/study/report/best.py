"""Which of an experiment's rows is the best."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from flowsteer.pieces.catalogue import control
from flowsteer.pieces.facts import Metric
from flowsteer.study.report.series import Series, group
from flowsteer.study.report.statistics import NEGLIGIBLE
from flowsteer.study.report.table_cells import winners
from flowsteer.study.rows import NAMES, ScoredRow


def best_row(records: Sequence[ScoredRow], metric: Metric, among: Mapping[str, object]) -> Series | None:
    """Of the rows that have these keys, the one that a recommendation would name.

    Scores of different problems cannot be compared, so only the rows of the first such problem compete.
    """
    rows = [each for each in group(records) if not each.first.baseline and each.first.status == "ok"]
    rows = [each for each in rows if among.items() <= each.keys.items()]
    rows = [each for each in rows if each.first.validation] or rows
    rows = [each for each in rows if (each.problem, each.first.count) == (rows[0].problem, rows[0].first.count)]
    return next(iter(ranked(rows, metric) or winners(rows, metric) or rows), None)


def ranked(rows: Sequence[Series], metric: Metric) -> list[Series]:
    """Among rows that differ from the best by too little to matter, the cheaper comes first; among equals, the plainer.

    A row without a value for some seed is left out.
    """

    def loss(row: Series) -> float:
        return -metric.sign * fmean(
            each.validation[metric.name] for each in row.records if metric.name in each.validation
        )

    whole = [
        row for row in rows if len(row.values(metric.name)) == len(row.records) and metric.name in row.first.validation
    ]
    least = min(map(loss, whole), default=0)

    def place(row: Series) -> tuple[float, float, float, int]:
        parts = sum(row.keys[kind] != control(kind).name for kind in NAMES[1:])
        return max(loss(row), least + NEGLIGIBLE * abs(least)), row.passes, loss(row), parts

    return sorted(whole, key=place) if metric.sign else []
