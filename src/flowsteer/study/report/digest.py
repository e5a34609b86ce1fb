"""An experiment's answers and its best rows as plain text, for a terminal."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from tabulate import tabulate

from flowsteer.study.report.ledger import Ledger, is_own, leading_answers
from flowsteer.study.rows import NAMES

WIDEST, NARROWEST = 100, 60
LABELS = ("problem", *NAMES[1:], "settings")
GAP, INDENT, SHORTEST_LABEL = 2, "  ", 8
BRIEF_REASONS = 2
LEGEND = {
    "±": "± is half a 95% interval, and for a baseline a standard deviation.",
    "*": "* marks the best, and what is as good.",
    " ?": "? is too noisy to place.",
    "†": "† is a tuned value with nothing tried beyond it.",
    "‡": "‡ uses a model kept from older code.",
}


def width() -> int:
    return max(NARROWEST, min(WIDEST, shutil.get_terminal_size((WIDEST, 0)).columns))


def digest(ledgers: Sequence[Ledger], *, with_numbers: bool = False) -> str:
    """The user's experiments come last, nearest the prompt. Among several, a built-in one is told in brief."""
    parts = []
    for ledger in sorted(ledgers, key=is_own):
        in_full = len(ledgers) == 1 or is_own(ledger)
        answers = leading_answers(ledger, alone=in_full)
        if with_numbers or in_full:
            parts.append("\n".join(_numbers(ledger["headline"])))
        elif not answers:
            parts.append(
                _wrapped(f"{ledger['experiment']} recommends nothing. `flowsteer tables` shows its best rows.")
            )
        parts += ["\n".join(_answer(ledger["experiment"], each, in_full=in_full)) for each in answers]
        if in_full and ledger.get("remarks"):
            parts.append(_wrapped(" ".join(ledger["remarks"])))
    return "\n\n".join(parts)


def first_answer(ledger: Ledger) -> str:
    """For the moment at which an experiment finishes, while others go on."""
    answers = leading_answers(ledger, alone=False)[:1]
    return "".join(
        _wrapped(f"{ledger['experiment']}: use {each['use']} ({_verdict(each)}).", "", INDENT) for each in answers
    )


def _verdict(answer: Mapping[str, Any]) -> str:
    return "clear winner" if answer["decided"] else "no clear winner"


def _answer(experiment: str, answer: Mapping[str, Any], *, in_full: bool) -> Iterator[str]:
    where = ", ".join(filter(None, [answer["dataset"], answer["problem"]]))
    yield _wrapped(f"{experiment} ({where}): {_verdict(answer)}", "", INDENT)
    yield _wrapped(f"Use {answer['use']}.", INDENT, INDENT)
    for at, reason in enumerate(answer["reasons"]):
        warns = reason in answer["warnings"]
        if in_full or warns or at < BRIEF_REASONS:
            yield _wrapped(reason, INDENT + ("! " if warns else "- "), INDENT * 2)
    if in_full and answer["command"]:
        yield _command(answer["command"])


def _command(command: str) -> str:
    """Broken only between words, and so that a shell joins it again."""
    lines = [INDENT[:-1]]
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", command):
        if lines[-1].strip() and len(f"{lines[-1]} {word} \\") > width():
            lines.append(INDENT * 2)
        lines[-1] += f" {word}"
    return " \\\n".join(lines)


def _numbers(headline: str) -> Iterator[str]:
    """A ledger's Markdown table, with as many of its metrics as fit."""
    caption, _, head, rule, *rest = headline.splitlines()
    # A name may hold a bar, so the rule says where the columns are.
    columns = [slice(*found.span()) for found in re.finditer("-+", rule)]
    header, *rows = (
        [re.sub(r"^\*\*(.*)\*\*$", r"\1 *", line[each].strip()) for each in columns]
        for line in [head, *rest]
        if line.startswith("| ")
    )
    yield _wrapped(caption)
    problems = [""] * len(rows)
    if header[0] == "problem":
        for at, row in enumerate(rows):
            problems[at] = row.pop(0) or problems[at - 1]
        del header[0]
    labels = sum(name in LABELS for name in header)
    widths = [max(len(name) + GAP, *(len(row[at]) for row in rows)) for at, name in enumerate(header)]

    def fits(count: int) -> bool:
        return sum(widths[:count]) + GAP * (count - 1) <= width()

    # The first metric and the column after it stay, and names wrap to make room.
    while not fits(labels + 2) and max(widths[:labels]) > SHORTEST_LABEL + 2 * GAP:
        widths[widths.index(max(widths[:labels]))] -= 1
    count = max(count for count in range(labels + 1, len(header) + 1) if fits(count) or count == labels + 1)
    for problem, block in groupby(zip(problems, rows, strict=True), lambda pair: pair[0]):
        cells = [
            [textwrap.fill(text, most) for text, most in zip(row[:count], widths, strict=False)] for _, row in block
        ]
        yield from [_wrapped(f"{problem}:")] * bool(problem)
        yield tabulate(cells, header[:count], disable_numparse=True)
    shown = " ".join(text for row in rows for text in row[:count])
    if legend := " ".join(text for mark, text in LEGEND.items() if mark in shown):
        yield _wrapped(legend)


def _wrapped(text: str, first: str = "", further: str = "") -> str:
    return textwrap.fill(text, width(), initial_indent=first, subsequent_indent=further, break_on_hyphens=False)
