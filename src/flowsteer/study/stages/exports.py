"""Writes what a domain gives back besides numbers, such as cells or a film, for each data set's best row."""

from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from flowsteer.study.config import slug
from flowsteer.study.publishing import publish, results_of
from flowsteer.study.records import group, read_records, select
from flowsteer.study.stages.cells import read_cell
from flowsteer.study.table_cells import winners


def run(
    folder: Path,
    name: str,
    tier: str,
    entries: list[dict[str, Any]],
    datasets: dict[str, str],
    exporter: str,
    metric: str,
) -> None:
    """An exporter module has `SUFFIX` and `export(path, parts, outputs, about)`, true if it wrote the file."""
    root, module, files = folder.parents[1], import_module(exporter), []
    series = group(read_records(entries))
    for dataset in datasets:
        rows = select(series, [], {"dataset": [dataset]})[0]
        # A tuned row was chosen on validation data, so it comes before one that merely scored best on the test data.
        rows = [each for each in rows if "tuned" in each.keys and each.first.status == "ok"] or rows
        for record in [each.first for each in winners(rows, metric) or rows if each.first.status == "ok"][:1]:
            outputs = {
                key: torch.from_numpy(array)
                for key, array in read_cell([root / each for each in record.files["samples"]])[0].items()
            }
            about = {"experiment": name, "tier": tier, **record.keys, **record.chosen, "seed": record.seed}
            path = results_of(folder) / "generated" / f"{slug(name)}_{slug(dataset)}{module.SUFFIX}"
            if module.export(path, {role: root / part for role, part in record.files["parts"].items()}, outputs, about):
                files.append(path)
    publish(folder, name, "exports", files, {})
