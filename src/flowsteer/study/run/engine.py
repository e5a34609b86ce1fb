"""All that flowsteer takes from Snakemake beyond the Snakefile's language.

None of it is Snakemake's public interface, so pyproject.toml bounds its version, and tests/test_workflow.py covers it.
"""

import importlib
import inspect
import io
import logging
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

from flowsteer.study.artifacts import LOG, job_name

CHATTER = (
    *("Select jobs to execute", "Execute ", "Using shell", "Rules claiming", "Conda environments: ignored"),
    *("Assuming unrestricted", "Activating conda", "Removing output files", "Trying to restart job"),
    *("Restored previous", "Cannot restore", "Job failed, going on", "Exiting because a job", "Terminating processes"),
    *("Will exit after", "Provided ", "Job stats", "Group jobs: inactive", "Complete log", "Elapsed time", "host: "),
)
LINES_SHOWN = 3
LOGGER = logging.getLogger("snakemake.logging")
EVENTS = {"job_info": "start", "job_finished": "finish", "job_error": "fail"}


class Engine:
    """`errors` holds the cause of each failed job, by its output.

    `on_job` is called with "start", "finish" or "fail" and a job's output, and `on_idle` if no job has to run.
    `is_final` says of a failed job's output that another attempt would fail alike.
    """

    def __init__(self, workflow: Any) -> None:
        self._workflow, self.is_main = workflow, bool(workflow.is_main_process)
        self.errors: dict[str, str] = {}
        self.interrupted, self._stale = False, set[str]()
        self.on_job: Callable[[str, str], None] = lambda event, output: None
        self.on_idle: Callable[[], object] = lambda: None
        self.is_final: Callable[[str], bool] = lambda output: False
        if self.is_main and not workflow.output_settings.dryrun:
            LOGGER.addFilter(Console(self, terse=not workflow.output_settings.verbose))

    @property
    def shows_progress(self) -> bool:
        """With --verbose, Snakemake tells of every job itself."""
        output = self._workflow.output_settings
        return not output.verbose and not {"all", "progress"} & {each.name.lower() for each in output.quiet or ()}

    @property
    def is_local(self) -> bool:
        return bool(self._workflow.local_exec)

    @property
    def same_python(self) -> bool:
        """A conda environment brings its own."""
        return not self._workflow.deployment_settings.deployment_method

    @property
    def runs_jobs(self) -> bool:
        return self._workflow.execution_settings is not None and not self._workflow.output_settings.dryrun

    @property
    def shows_no_jobs(self) -> bool:
        output = self._workflow.output_settings
        return bool(output.dryrun) and "rules" in {each.name.lower() for each in output.quiet or ()}

    @cached_property
    def whole_graph(self) -> bool:
        """The user has forced some job, or asks for a picture of the graph. Then finished jobs show their inputs."""
        asked = self._workflow.dag_settings
        return self._workflow.execution_settings is None or bool(asked.forceall or asked.forcerun or asked.forcetargets)

    def config_sources(self) -> tuple[list[Path], list[str]]:
        """The files and pairs as they were typed, since Snakemake's own reading of them guesses at types."""
        given = self._workflow.config_settings
        return list(given.configfiles), list(given.config_args or ())

    def targets(self) -> set[str]:
        return {*self._workflow.dag_settings.targets, *self._workflow.dag_settings.forcerun}

    def forced(self) -> set[str]:
        """The names after --forcerun, and with --force the targets."""
        asked = self._workflow.dag_settings
        return {*asked.forcerun, *((asked.targets or ["all"]) if asked.forcetargets else ())}

    def default_resources(self) -> dict[str, str]:
        given = self._workflow.resource_settings.default_resources or {}
        return {name: str(given[name].raw).strip("'\"") for name in given}

    def force(self, output: str) -> None:
        """Has a job run although its output exists. Deleting that instead would make planning change the disk."""
        forced = self._workflow.dag.forcefiles
        if output not in forced and output not in self._stale and os.path.exists(output):  # noqa: PTH110
            self._stale.add(output)
            forced.add(output)

    def to_run(self) -> dict[str, bool]:
        """The outputs of the jobs that will run, each with whether the user forced it."""
        dag = self._workflow.dag
        return {
            str(output): job.rule in dag.forcerules or (output in dag.forcefiles and output not in self._stale)
            for job in dag.needrun_jobs()
            for output in job.output
        }

    def take_over(self, minutes: Mapping[str, int]) -> None:
        """Readies Snakemake for the run. `minutes` is the longest that a job of each rule may take."""
        workflow = self._workflow
        signal.signal(signal.SIGINT, self._interrupt)
        workflow.scheduler._handle_error = partial(self._retry, workflow.scheduler._handle_error)
        if self.is_local:
            # The limit is for cluster queues, and under it Snakemake starts one more endless timer for every job.
            workflow.scheduler.job_rate_limiter = None
            return
        # Each job's Snakemake would open these again, and fail on one that was moved or half edited meanwhile.
        workflow.config_settings.configfiles = []
        if (limit := workflow.global_resources.get("runtime")) is not None:
            # A job longer than the site's limit goes on from its checkpoint, and each time that takes a retry.
            for rule, longest in minutes.items():
                workflow.get_rule(rule).restart_times += (longest - 1) // limit.value
        if model := self.default_resources().get("gpu_model"):
            _ask_slurm_for(model)

    def _retry(self, handle_error: Callable[..., None], job: Any, *rest: object, **named: object) -> None:
        """Snakemake knows only how often a rule's jobs are retried, whatever their failure."""
        retries = job.rule.restart_times
        job.rule.restart_times = 0 if any(self.is_final(str(output)) for output in job.output) else retries
        try:
            handle_error(job, *rest, **named)
        finally:
            job.rule.restart_times = retries

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        raise KeyboardInterrupt


class Console(logging.Filter):
    """Tells the engine of each job, and shortens Snakemake's output to what failed, under the job's readable name."""

    def __init__(self, engine: Engine, *, terse: bool) -> None:
        super().__init__()
        self.engine, self.terse = engine, terse
        self.names: dict[int, str] = {}
        self.outputs: dict[int, str] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        facts = vars(record)
        event, message = str(facts.get("event")), str(record.msg)
        if event == "job_info":
            folder, experiment = (facts["wildcards"].get(name, "") for name in ("folder", "experiment"))
            self.names[facts["jobid"]] = (
                job_name(Path(folder)) if folder else f"{facts['rule_name']} {experiment}".strip()
            )
            self.outputs[facts["jobid"]] = "".join(facts["output"][:1]).removesuffix(" (update)")
        elif event == "job_finished":
            self.engine.errors.pop(self.outputs.get(facts["job_id"], ""), None)
        elif event == "job_error":
            state = "".join(f" ({found})" for found in re.findall(r"status is: '(\w+)'", str(facts.get("rule_msg"))))
            self.engine.errors[self.outputs.get(facts["jobid"], "")] = f"It was ended from outside{state}, or crashed."
            message = self._failure(facts, state)
        elif message.startswith("Building DAG"):
            message = "Planning the jobs."
        elif message.startswith("Nothing to be done"):
            self.engine.on_idle()
            return False
        elif found := re.match(r"Job (\d+) has been submitted with SLURM jobid (\S+)", message):
            message = f"Slurm job {found[2]}: {self.names.get(int(found[1]), '')}"
        if event in EVENTS:
            self.engine.on_job(EVENTS[event], self.outputs.get(facts.get("jobid", facts.get("job_id", -1)), ""))
        if not self.terse:
            return True
        if event in ("job_finished", "progress"):
            return False
        if message != str(record.msg):
            # Snakemake formats a record by its event, and shows one without any as it is.
            record.msg, record.args = message, ()
            facts.pop("event", None)
        noise = message.startswith(CHATTER) or ("CalledProcessError" in message and "job.py" in message)
        return not noise and not self.engine.interrupted

    def _failure(self, facts: Mapping[str, Any], state: str) -> str:
        """The logs are the job's own and then Slurm's, which alone tells of a job that never started."""
        failed, local = f"{self.names.get(facts['jobid'], facts['rule_name'])} failed{state}.", self.engine.is_local
        log = next((each for each in map(Path, facts["log"]) if each.exists() and each.stat().st_size), None)
        if log is None:
            return failed + ("" if local or state else f" {facts.get('rule_msg')}")
        # A local job writes to this terminal, and so has told its own error.
        told = [] if local else log.read_text(encoding="utf-8", errors="replace").splitlines()[-LINES_SHOWN:]
        whole = log.with_name(LOG) if str(log) == facts["log"][0] and log.with_name(LOG).exists() else log
        return "\n    ".join([f"{failed} Its log: {whole}", *told])


def plugin_name(gpu_model: str) -> str:
    """The Slurm plugin refuses names that Slurm takes, such as a100-80gb, so it gets this in their place."""
    return re.sub(r"[^A-Za-z0-9_.]", "_", gpu_model)


def _ask_slurm_for(gpu_model: str) -> None:
    plugin: Any = importlib.import_module("snakemake_executor_plugin_slurm")
    options, stand_in, true = plugin.set_gres_string, plugin_name(gpu_model), shlex.quote(gpu_model)
    plugin.set_gres_string = lambda job: options(job).replace(f"--gpus={stand_in}:", f"--gpus={true}:")


def run_snakemake() -> NoReturn:
    """Snakemake's command on `sys.argv`, less the lines that it prints before it reads the Snakefile."""
    from snakemake import cli

    LOGGER.addFilter(lambda record: not str(record.msg).startswith("Assuming unrestricted"))
    told = io.StringIO()
    try:
        try:
            with redirect_stderr(told):
                parser, arguments = cli.parse_args(None)
        finally:
            sys.stderr.write(re.sub(r"(?m)^Using.* for setting default command line arguments.\n", "", told.getvalue()))
        sys.exit(0 if cli.args_to_api(arguments, parser) else 1)
    except Exception as error:
        cli.print_exception(error)
        sys.exit(1)


def signed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Snakemake asks for a function's signature on every call, and working it out would be a fifth of a dry run."""
    wrapped: Any = partial(function)
    wrapped.__signature__ = inspect.signature(function)
    return wrapped


def leave(status: int) -> NoReturn:
    """Snakemake would wrap an exit in a traceback, and give every failure the status 1."""
    logging.shutdown()
    sys.stdout.flush()
    os._exit(status)
