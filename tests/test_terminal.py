"""What a run shows in a terminal: its progress, the time left, and its last summary."""

import os
import pty
import shlex
import subprocess
import sys
import termios
from collections import namedtuple
from contextlib import suppress

import pyte
import pytest
import yaml
from reports import ABOUT, row
from running import run_here, small_toy, write

from flowsteer.cli import RUN_PAGE, main
from flowsteer.domains.base import Work
from flowsteer.study.report.digest import digest
from flowsteer.study.report.full_table import full_table
from flowsteer.study.report.render import Cell, Table, markdown
from flowsteer.study.report.series import group
from flowsteer.study.run.forecast import START, Forecast
from flowsteer.study.run.progress import Progress

Job = namedtuple("Job", "output work parents rule", defaults=[(), "train"])
TALKER = """
    def talker(field):
        def guided(x, t):
            if len(x) == 16 and t == 0:
                print("a word from the job")
                raise ValueError("out of luck")
            return field(x, t)
        return guided
"""


def in_terminal(folder, *arguments):
    """The exit status, all that was written, and the lines that are left on a screen of 100 columns."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (80, 100))
    command, written = [sys.executable, "-m", "flowsteer.cli", *arguments], b""
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"} | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        # Linux tells of the other end's closing by an error.
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                written += chunk
    os.close(ours)
    pyte.ByteStream(screen := pyte.Screen(100, 80)).feed(written)
    return process.returncode, written.decode(), [line.rstrip() for line in screen.display]


def test_a_terminal_gets_one_live_line_then_the_answer_and_what_failed(study):
    config = small_toy(guidance=["none", "gradient", "my.py:talker"])
    write(study, {"my.py": TALKER, "config.yaml": yaml.safe_dump(config)})
    status, written, screen = in_terminal(study.folder, "run", "--cores", "1")
    assert status == 1
    assert written.count("% |") > 5 and " left" in written
    assert screen[0] == "Planning the jobs." and "a word from the job" in screen
    assert sum("jobs done" in line for line in screen) == 1 and not any("|" in line for line in screen)
    answer = next(at for at, line in enumerate(screen) if line.startswith("  Use "))
    assert "out of luck" in "".join(screen[screen.index("These failed, and the next run tries them again:", answer) :])


def test_a_finished_run_tells_its_answer_again(study):
    config = small_toy() | {"results_dir": str(study.results.parent)}
    first, second = run_here(study, config), study.run(config)
    assert "Nothing to be done" in second
    assert "  Use " in first and first[first.index("\nmine. ") :] in second


def test_the_help_of_run_is_short_and_its_options_exist(capsys):
    from snakemake.cli import get_argument_parser

    main(["run", "toy", "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert lines == RUN_PAGE.splitlines() and len(lines) < 30 and max(map(len, lines)) <= 100
    known = get_argument_parser().format_help().replace(",", " ").split()
    assert all(line.split()[0] in known for line in lines if line.startswith("  --"))


def jobs_of(*seconds):
    return [Job(str(at), Work(each - START)) for at, each in enumerate(seconds)]


def test_the_time_left_learns_the_pace_and_counts_jobs_side_by_side():
    """Two at a time, each three times as slow as guessed."""
    forecast = Forecast(jobs := jobs_of(*[100] * 4, *[400] * 4))
    assert forecast.left(1) is None
    for began, pair in ((0, jobs[:2]), (300, jobs[2:4])):
        for job in pair:
            forecast.start(job, began)
        for job in pair:
            forecast.finish(job, began + 300)
    assert forecast.left(600) == pytest.approx(2400, rel=0.02)
    for job in jobs[4:6]:
        forecast.start(job, 600)
    assert forecast.left(1000) == pytest.approx(2000, rel=0.02)


def test_each_rule_has_its_own_pace():
    """Training goes as guessed, and tuning four times as slowly."""
    trained, *tuned = [Job(f"job{at}", Work(100 - START), (), "tune" if at else "train") for at in range(4)]
    forecast = Forecast([trained, *tuned])
    for job, began, ended in ((trained, 0, 100), (tuned[0], 100, 500)):
        forecast.start(job, began)
        forecast.finish(job, ended)
    assert forecast.left(500) == pytest.approx(800, rel=0.03)


def test_what_waits_for_a_failed_job_takes_no_time_unless_that_is_tried_again():
    first, second = jobs_of(10, 10)
    forecast = Forecast([first, second, Job("child", Work(80 - START), (second,))])
    forecast.start(first, 0)
    forecast.finish(first, 10)
    forecast.start(second, 10)
    forecast.fail(second, 20)
    assert (forecast.left(20), forecast.share) == (0, 1)
    forecast.start(second, 20)
    assert forecast.left(20) == pytest.approx(90)


def test_a_long_piped_run_gives_about_ten_lines(capsys, monkeypatch):
    progress = Progress(jobs := jobs_of(*[2] * 400), lambda job: "")
    for at, job in enumerate(jobs):
        for event, now in (("start", 2 * at), ("finish", 2 * at + 2)):
            monkeypatch.setattr(Progress, "now", now)
            progress(event, job.output)
    lines = capsys.readouterr().err.splitlines()
    assert 8 <= len(lines) <= 10 and lines[0].endswith("of 400 jobs done, about 12 min left")


def ledger(name="mine", **answer):
    rows = group(row([1, 1.1], guidance="mc") + row([2, 2.1], guidance="cov_g"))
    plain = {"dataset": "d", "problem": "", "use": "it", "decided": True, "main": True, "warnings": []}
    return {
        "experiment": name,
        "family": "toy",
        "headline": markdown(full_table(ABOUT, "Caption.", rows, [], ["w2"]), plain=True),
        "answers": [plain | {"reasons": [], "command": ""} | answer],
    }


def test_the_summary_fits_and_its_command_survives_the_shell(monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    words = ["printf", "%s\\n", *(f"key{at}=it's  {'x' * at}" for at in range(20))]
    text = digest([ledger(use="word " * 60, reasons=["reason " * 50], command=shlex.join(words))])
    assert max(map(len, text.splitlines())) <= 100
    echoed = subprocess.run(["sh", "-c", text[text.index("printf") :]], capture_output=True, text=True, check=True)
    assert echoed.stdout.splitlines() == words[2:]


def test_among_several_the_users_is_last_and_a_brief_answer_keeps_its_warning():
    answer = {"reasons": ["Score.", "Margin.", "Cost.", "Undertrained."], "warnings": ["Undertrained."]}
    brief, whole = digest([ledger(**answer), ledger("toy", **answer)]).split("Caption.")
    assert brief.startswith("toy (d): clear winner") and "! Undertrained." in brief and "Cost." not in brief
    assert "Cost." in whole and "1.05 ± 0.64 *" in whole


def test_a_wide_table_of_a_ledger_without_answers_keeps_its_first_metrics(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    header = ["problem", "coupling", "guidance", "settings", *(f"metric{at} ↓" for at in range(9))]
    lines = [
        [*map(Cell, [problem, "a | b", "long name " * 6, "setting = 1, " * 6]), *[Cell(f"{value} ± 0.010")] * 9]
        for problem, value in (("steps = 4", 0.123), ("steps = 8", 0.456))
    ]
    headline = markdown(Table("Caption.", [header], 4, [[line] for line in lines]), plain=True)
    text = digest([{"experiment": "toy", "family": "toy", "headline": headline}])
    assert max(map(len, text.splitlines())) <= 100
    assert text.index("steps = 4:") < text.index("0.123") < text.index("steps = 8:") < text.index("0.456")
    assert "a | b" in text and "metric1 ↓" in text


def test_an_unknown_option_of_run_is_refused_in_two_lines(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--bogus"])
    assert capsys.readouterr().err.splitlines()[1:] == ["flowsteer run: error: unrecognized arguments: --bogus"]


def test_among_several_one_without_answers_takes_a_line():
    text = digest([ledger(), ledger("toy") | {"answers": []}])
    assert text.startswith("toy recommends nothing.") and text.count("Caption.") == 1
