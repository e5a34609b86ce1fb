"""Tables and figures have fixed names, so a ledger holds each experiment's last ones, and says which job wrote them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowsteer.pieces.facts import Metric
from flowsteer.storage.contents import digest
from flowsteer.storage.files import FORMAT, Damaged, read_json, write_json
from flowsteer.study.artifacts import RULES, Made, results_of, slug

Ledger = dict[str, Any]


@dataclass(frozen=True)
class About:
    """What an experiment's tables and figures are told besides its rows.

    Args:
        stem: how its files' names begin.
        family: the built-in experiment that it descends from.
        datasets, fingerprints: each data set's title, and the hashes of its files.
        notes: for below any table that has the method of that name.
        own: the names of the user's methods.
        titles: what tables and figures call each coupling, guidance and projection, by its kind and its name.
        users: the experiment is the user's, and no paper's.
        remarks: for below every table.
    """

    name: str
    stem: str
    title: str
    family: str
    tier: str
    datasets: Mapping[str, str]
    fingerprints: Mapping[str, str]
    metrics: Mapping[str, Metric]
    notes: Mapping[str, str]
    own: Sequence[str]
    titles: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    users: bool = False
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class FullTable:
    """The table that every grid gets."""

    caption: str
    metrics: Sequence[str]
    recommend: bool = True


@dataclass(frozen=True)
class Written:
    """An experiment in the summary, and the jobs that write its tables and its figures."""

    stem: str
    tables: str
    figures: str


def file_names(stem: str, labels: Iterable[str]) -> dict[str, str]:
    """Labels that a file's name cannot tell apart, as in other scripts, get a suffix."""
    names: dict[str, str] = {}
    for label in labels:
        name = f"{stem}_{slug(label)}"
        names[label] = f"{name}-{digest(label)[:4]}" if name.lower() in map(str.lower, names.values()) else name
    return names


def ledger_path(results: Path, stem: str, kind: str) -> Path:
    return results / RULES[kind].output.format(name=stem).lstrip("/")


def read_ledger(results: Path, stem: str, kind: str) -> Ledger | None:
    """A damaged one is as none: its job is then unfinished, and writes it again."""
    with suppress(FileNotFoundError, NotADirectoryError, Damaged):
        return read_json(ledger_path(results, stem, kind))
    return None


def is_own(ledger: Ledger) -> bool:
    """Whether its experiment is the user's."""
    return ledger["experiment"] != ledger["family"] or ledger.get("users", False)


def leading_answers(ledger: Ledger, *, alone: bool) -> list[dict[str, Any]]:
    """Those of its first grid. Among several experiments, a built-in one has room for a single answer."""
    answers = ledger.get("answers", [])
    main = [each for each in answers if each["main"]] or answers
    return main if alone or is_own(ledger) else main[:1]


def publish(folder: Path, about: About, kind: str, files: Sequence[Path], content: Ledger) -> Made:
    """Record the files just written. Those of the last time that are not among them would be stale, and go."""
    results = results_of(folder)
    path, names = ledger_path(results, about.stem, kind), [file.relative_to(results).as_posix() for file in files]
    for name in set((read_ledger(results, about.stem, kind) or {}).get("files", ())) - set(names):
        (results / name).unlink(missing_ok=True)
    write_json(path, {"format": FORMAT, "experiment": about.name, "by": folder.name, "files": names, **content})
    return Made(published=[path, *files])
