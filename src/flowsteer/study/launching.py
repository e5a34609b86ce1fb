"""Runs a study for a Python caller. Snakemake takes over signals and ends its process, so it gets one of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from flowsteer.errors import InputError
from flowsteer.study.config.experiments import Study
from flowsteer.study.results import Results

REFUSED, REFUSAL = 2, "flowsteer: "
LINES_KEPT, LINES_SHOWN = 500, 15


def run(
    config: Mapping[str, object] | str | os.PathLike[str],
    experiments: Sequence[str] = (),
    *,
    cores: int | None = None,
    quiet: bool = False,
) -> Results:
    """Does what `flowsteer run` does in the current folder, for a config file or for the same as a dict.

    Args:
        experiments: by default, those that the config selects.
        cores: by default, all.
        quiet: shows no progress.

    Raises:
        InputError: the config or the data has a fault, which the message names. Where some public data is missing,
            all that could run without it has run.
        RuntimeError: some job failed. `open_results` still opens what finished.
    """
    names = [experiments] if isinstance(experiments, str) else list(experiments)
    if cores is not None and (not isinstance(cores, int) or cores < 1):
        raise InputError(f"`cores` is a whole number of at least 1, not {cores!r}.")
    if isinstance(config, str | os.PathLike):
        return _run(Path(config).expanduser(), names, cores, quiet)
    if not isinstance(config, Mapping):
        raise InputError(f"A config is a dict, or the path of a YAML file, not {config!r}.")
    with TemporaryDirectory() as folder:
        (file := Path(folder, "config.json")).write_text(_as_json(config), encoding="utf-8")
        try:
            return _run(file, names, cores, quiet)
        except InputError as error:
            raise InputError(re.sub(rf"{re.escape(str(file))}(, line \d+: )?", "", str(error))) from None


def _run(file: Path, names: list[str], cores: int | None, quiet: bool) -> Results:
    study = Study.read([file])
    study.check_names(names)
    # With -P, a user's random.py in this folder does not pass for Python's.
    command = [sys.executable, "-P", "-u", "-m", "flowsteer.cli", "run", *names, f"--configfile={file}"]
    status, lines = _follow([*command, f"--cores={cores or 'all'}"], quiet)
    if status == REFUSED and (refusals := [at for at, line in enumerate(lines) if line.startswith(REFUSAL)]):
        ending = [line for line in lines[refusals[0] :] if not line.startswith("Complete log")]
        raise InputError("".join(line.removeprefix(REFUSAL) for line in dict.fromkeys(ending)).strip())
    if status:
        raise RuntimeError("".join([f"The run ended with status {status}. Its last lines:\n", *lines[-LINES_SHOWN:]]))
    return Results(study.results.absolute())


def _follow(command: list[str], quiet: bool) -> tuple[int, list[str]]:
    """A notebook shows only what Python itself prints. An interrupt stops the run as Ctrl-C would."""
    lines = deque[str](maxlen=LINES_KEPT)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(line)
                print(end="" if quiet else line, flush=True)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            process.communicate()
            raise
    return process.returncode, list(lines)


def _as_json(config: Mapping[str, object]) -> str:
    def plain(value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping | range):
            return dict(value) if isinstance(value, Mapping) else list(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise InputError(
            f"A config cannot hold a {type(value).__name__}. Jobs run apart from this process, so save data to a file "
            'and give its path, and name your own code as "file.py:Name".'
        )

    return json.dumps(config, default=plain, ensure_ascii=False)
