"""Shortens Snakemake's output to a line for each finished or failed job, under the job's readable name."""

import logging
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
            _reword(record, self._failure(Path(facts["log"][0]), facts))
        message = str(record.msg)
        return not message.startswith(CHATTER) and not ("CalledProcessError" in message and "job.py" in message)

    def _failure(self, log: Path, facts: dict) -> str:
        lines = [f"{job_name(log.parent)} failed. Its log: {log}"]
        if not self.local:
            told = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.exists() else []
            lines += [
                f"    {line}" for line in [*told[-LINES_SHOWN:], str(facts.get("rule_msg") or "").strip()] if line
            ]
        return "\n".join(lines)


def _reword(record: logging.LogRecord, message: str) -> None:
    """Snakemake formats a record by its event, and shows one without any as it is."""
    record.msg, record.args = message, ()
    del vars(record)["event"]


def job_name(folder: Path) -> str:
    """The stage and the folder's name less its two hashes."""
    return f"{folder.parent.name} {folder.name.rsplit('-', 2)[0]}"
