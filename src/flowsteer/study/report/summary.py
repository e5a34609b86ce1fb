"""Gathers the experiments' ledgers into metrics.csv, provenance.csv and claims.csv."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flowsteer.storage.files import read_json, write_json, write_text
from flowsteer.study.artifacts import Made, results_of
from flowsteer.study.config.schema import Claim
from flowsteer.study.report.answers import ANSWER_COLUMNS
from flowsteer.study.report.claims import Judged, measure
from flowsteer.study.report.claims_table import CLAIM_COLUMNS, claims_table
from flowsteer.study.report.ledger import Ledger, Written, ledger_path
from flowsteer.study.report.render import csv_text, write_table
from flowsteer.study.report.series import group
from flowsteer.study.rows import NAMES, ScoredRow

METRIC_COLUMNS = ("experiment", *NAMES, "settings", "seed", "metric", "value", "status", "grid")
VERDICTS = "verdicts.json"


def write_metrics(folder: Path, written: Sequence[Written]) -> Made:
    results, metrics, provenance, recommended = results_of(folder), [], [], []
    for ledger in _ledgers(results, written):
        recommended += [_answer_line(ledger, each) for each in ledger.get("answers", ())]
        for row in (row for row in _records(ledger) if row.status != "missing"):
            metrics += _metric_lines(ledger, row)
            provenance += [_provenance_line(ledger, row)] if "made" in row.files else []
    write_text(results / "metrics.csv", csv_text(metrics, METRIC_COLUMNS))
    write_text(results / "provenance.csv", csv_text(provenance))
    write_text(results / "recommendations.csv", csv_text(recommended, ANSWER_COLUMNS))
    return Made(published=[results / f"{name}.csv" for name in ("metrics", "provenance", "recommendations")])


def write_claims(
    folder: Path, written: Sequence[Written], claims: Mapping[str, Sequence[Claim]], families: Mapping[str, str]
) -> Made:
    """A paper's claim is listed as not run until some experiment that descends from its own has measured it."""
    results = results_of(folder)
    ledgers = {each["experiment"]: each for each in _ledgers(results, written)}
    judged = []
    for name, declared in claims.items():
        heirs = [claims[other] for other in ledgers if families.get(other) == name]
        series = group(_records(ledgers[name])) if name in ledgers and declared else []
        for claim in declared:
            if name in ledgers or (families[name] == name and not any(claim in each for each in heirs)):
                effect = measure(claim, series)
                title = ledgers[name].get("titles", {}).get(effect.metric, effect.metric) if effect else ""
                judged.append(Judged(claim, name, effect, title))
    table = claims_table(judged, results.name)
    write_text(results / "claims.csv", csv_text(table.data, CLAIM_COLUMNS))
    write_json(folder / VERDICTS, {"table": asdict(table)})
    return Made(published=[results / "claims.csv", *write_table(results, "claims", table)])


def _ledgers(results: Path, written: Sequence[Written]) -> Iterator[Ledger]:
    return (read_json(ledger_path(results, each.stem, "tables")) for each in written)


def _records(ledger: Ledger) -> list[ScoredRow]:
    return [ScoredRow(**record) for record in ledger["records"]]


def _named(ledger: Ledger, row: ScoredRow) -> dict[str, Any]:
    settings = json.dumps(row.settings, sort_keys=True, ensure_ascii=False)
    return {
        "experiment": ledger["experiment"],
        **{name: row.keys[name] for name in NAMES},
        "settings": settings,
        "seed": row.seed,
    }


def _answer_line(ledger: Ledger, answer: Mapping[str, Any]) -> dict[str, Any]:
    line = {**answer["keys"], **answer, "experiment": ledger["experiment"]}
    line["settings"] = json.dumps(answer["settings"], sort_keys=True, ensure_ascii=False)
    return {name: line[name] for name in ANSWER_COLUMNS}


def _metric_lines(ledger: Ledger, row: ScoredRow) -> list[dict[str, Any]]:
    named = _named(ledger, row) | {"grid": "+".join(row.grids)}
    empty, status = (row.undefined, "diverged") if row.status == "ok" else (ledger["metrics"], row.status)
    lines = [named | {"metric": metric, "value": value, "status": "ok"} for metric, value in row.metrics.items()]
    return lines + [named | {"metric": metric, "value": None, "status": status} for metric in empty]


def _provenance_line(ledger: Ledger, row: ScoredRow) -> dict[str, Any]:
    made, files = row.files["made"], row.files
    facts = {name: made[name] for name in ("commit", "device", "date")} | {"versions": json.dumps(made["versions"])}
    made_from = {
        "job": files["job"],
        "samples": " ".join(files.get("samples", [])),
        "parts": json.dumps(files.get("parts", {})),
        "precision": made.get("precision", ""),
    }
    return _named(ledger, row) | facts | made_from | {"data": ledger["fingerprints"][row.keys["dataset"]]}
