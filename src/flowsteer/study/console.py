"""Shortens Snakemake's output to a line for each finished or failed job, under the job's readable name."""

import logging
import re
from pathlib import Path

CHATTER = (
    *("Select jobs to execute", "Execute ", "Using shell", "Rules claiming", "Conda environments: ignored"),
    *("Assuming unrestricted", "Activating conda", "Removing output files", "Trying to restart job"),
)
LINES_SHOWN = 3


class Console(logging.Filter):
    """For Snakemake's logger. `local` says that jobs write to this terminal, and so have told their own errors."""

    def __init__(self, *, local: bool) -> None:
        super().__init__()
        self.local, self.finished = local, ""
        self.names: dict[int, str] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        facts = vars(record)
        event = str(facts.get("event"))
        if event == "job_info":
            folder = facts["wildcards"].get("folder")
            self.names[facts["jobid"]] = job_name(Path(folder)) if folder else facts["rule_name"]
        elif event == "job_finished":
            self.finished = self.names.get(facts["job_id"], "")
            return False
        elif event == "progress":
            _reword(record, f"{facts['done']} of {facts['total']} jobs done: {self.finished}")
        elif event == "job_error" and facts["log"]:
            _reword(record, self._failure([Path(log) for log in facts["log"]], str(facts.get("rule_msg"))))
        message = str(record.msg)
        if found := re.match(r"Job (\d+) has been submitted with SLURM jobid (\S+)", message):
            _reword(record, f"Slurm job {found[2]}: {self.names.get(int(found[1]), '')}")
        return not message.startswith(CHATTER) and not ("CalledProcessError" in message and "job.py" in message)

    def _failure(self, logs: list[Path], cause: str) -> str:
        """`logs` are the job's own and then Slurm's, which alone tells of a job that never started."""
        state = "".join(f" ({found})" for found in re.findall(r"status is: '(\w+)'", cause))
        log = next((each for each in logs if each.exists() and each.stat().st_size), None)
        if log is None:
            return f"{job_name(logs[0].parent)} failed{state}." + ("" if self.local or state else f" {cause}")
        told = [] if self.local else log.read_text(encoding="utf-8", errors="replace").splitlines()[-LINES_SHOWN:]
        return "\n    ".join([f"{job_name(logs[0].parent)} failed{state}. Its log: {log}", *told])


def _reword(record: logging.LogRecord, message: str) -> None:
    """Snakemake formats a record by its event, and shows one without any as it is."""
    record.msg, record.args = message, ()
    vars(record).pop("event", None)


def job_name(folder: Path) -> str:
    """The stage and the folder's name less its two hashes."""
    return f"{folder.parent.name} {folder.name.rsplit('-', 2)[0]}"
