"""The `flowsteer` command. Each action imports what it needs, so that `--help` is instant."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flowsteer.errors import InputError
from flowsteer.pieces.code import WORKFLOW
from flowsteer.study.run.failures import refusing

if TYPE_CHECKING:
    from flowsteer.study.config.experiments import Study

RUN_HELP = "run experiments, and say what to use"
RUN_PAGE = """\
usage: flowsteer run [EXPERIMENT ...] [--configfile FILE ...] [--config KEY=VALUE ...] [options]

Trains, tunes, samples and scores, and ends by saying what to use. Finished work is kept, so after
a stop or an edit the same command does only what is left.

  EXPERIMENT              by default your config's own experiments, or else the built-in ones
  --configfile FILE       your config; by default config.yaml in this folder
  --config KEY=VALUE      overrides the config, as in tier=desk or results_dir=runs

Name the experiments first, since these options take every word that follows them.

Snakemake schedules the jobs, and gets all other options. These are worth knowing:

  --cores N               use N cores; by default all
  --dry-run               count the jobs without running them; `flowsteer plan` also gives a cost
  --forceall              do every job again, training included
  --profile FOLDER        submit the jobs to a cluster, as with profiles/slurm
  --quiet all             show no progress
  --verbose               show all of Snakemake's own output

`snakemake --help` lists the rest.
"""
GENERATE_HELP = "draw new samples from a finished experiment's best row"
DOCTOR_HELP = "check this machine's GPU against the CPU, and measure its paces for `plan`"
STUDY_ACTIONS = {
    "plan": "show the jobs, the missing data and a rough cost, without running anything",
    "fetch": "download the public data and models that the experiments need",
    "tables": "tabulate whatever has finished, and mark the gaps",
}
PATHS_SHOWN = 5


def config_parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    shared.add_argument(
        "--configfile", "--configfiles", nargs="+", action="extend", type=Path, default=[], metavar="FILE"
    )
    shared.add_argument(
        "--config", "-C", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as tier=paper"
    )
    return shared


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "flowsteer", description="Which coupling, guidance and projection works on your data?"
    )
    actions = top.add_subparsers(dest="action", required=True)
    actions.add_parser("run", help=RUN_HELP)
    inspect = actions.add_parser(
        "inspect", help="check and summarise a table, or a file of cells, transitions or images"
    )
    inspect.add_argument("file", type=Path)
    inspect.add_argument("--label", metavar="KEY", help="the column that holds the cell types")
    inspect.add_argument("--layer", metavar="NAME", help="the layer that holds the counts, or raw")
    inspect.add_argument("--embedding", metavar="KEY", help="an obsm matrix to use in place of counts")
    inspect.add_argument("--labels", metavar="TABLE", type=Path, help="a CSV or TSV of barcodes and labels")
    inspect.add_argument("--json", action="store_true", help="print JSON")
    check = actions.add_parser("check", help="hold a piece of your own code to its contract")
    check.add_argument("method", metavar="FILE.py:NAME")
    check.add_argument("--kind", help="such as guidance or metric, where its signature leaves that open")
    check.add_argument("--shape", nargs="+", type=int, metavar="SIZE", help="of one sample, if it suits only one")
    for name, text in STUDY_ACTIONS.items():
        actions.add_parser(name, help=text, parents=[config_parser()]).add_argument(
            "experiments", nargs="*", metavar="EXPERIMENT"
        )
    _add_generate(actions.add_parser("generate", help=GENERATE_HELP, parents=[config_parser()]))
    actions.add_parser("doctor", help=DOCTOR_HELP, parents=[config_parser()])
    clean = actions.add_parser(
        "clean", help="show, then remove, what the config no longer reaches", parents=[config_parser()]
    )
    clean.add_argument("--yes", "-y", action="store_true", help="remove it without asking")
    return top


def _add_generate(generate: argparse.ArgumentParser) -> None:
    generate.add_argument("experiment", metavar="EXPERIMENT")
    generate.add_argument("--count", type=int, required=True, metavar="N")
    generate.add_argument("--out", type=Path, required=True, metavar="FILE", help="its suffix chooses the format")
    for name, metavar, text in (
        ("--condition", "COLUMN=VALUE", "columns that are left open vary as in the training data"),
        ("--row", "KEY=VALUE", "take the best of the rows with these, such as guidance=cfg w=2"),
    ):
        generate.add_argument(name, nargs="+", action="extend", default=[], metavar=metavar, help=text)
    generate.add_argument("--seed", type=int, default=0, metavar="S", help="the same seed gives the same samples")
    generate.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    generate.add_argument(
        "--results", type=Path, metavar="FOLDER", help="such as results/desk; by default the config's"
    )


def main(arguments: Sequence[str] | None = None) -> None:
    given = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with refusing():
            if given[:1] == ["run"]:
                _run(given[1:])
            else:
                _act(parser().parse_args(given))
    except KeyboardInterrupt:
        sys.exit(130)


def _act(asked: argparse.Namespace) -> None:
    if asked.action == "inspect":
        from flowsteer.domains.inspection import report

        print(report(asked.file, asked.label, asked.layer, asked.embedding, asked.labels, as_json=asked.json))
        return
    if asked.action == "check":
        from flowsteer.pieces.contracts.command import check_own

        sys.exit(check_own(asked.method, asked.kind, asked.shape))
    if asked.action == "generate":
        from flowsteer.study.generate.command import generate

        generate(asked)
        return
    from flowsteer.study.config.experiments import Study

    study = Study.read(asked.configfile, asked.config)
    if asked.action == "doctor":
        from flowsteer.doctor.command import doctor

        sys.exit(doctor(study.results.parent))
    if asked.action == "clean":
        _clean(study, asking=not asked.yes)
        return
    study.check_names(asked.experiments)
    experiments = asked.experiments or study.selected()
    if asked.action == "plan":
        from flowsteer.study.plan.preview import preview

        print(preview(study, experiments))
    elif asked.action == "fetch":
        from flowsteer.study.plan.fetch import fetch

        fetch(study, experiments)
    else:
        from flowsteer.study.report.partial import show_tables

        show_tables(study, experiments)


def _run(arguments: list[str]) -> None:
    """Snakemake on the packaged workflow, by default on all cores. The config goes round it, to be read as typed."""
    if {"-h", "--help"} & set(arguments):
        print(RUN_PAGE, end="")
        return
    from snakemake.cli import get_argument_parser

    from flowsteer.study.config.experiments import Study
    from flowsteer.study.config.reading import config_files
    from flowsteer.study.plan.targets import rule_name, target_rules
    from flowsteer.study.run.engine import run_snakemake
    from flowsteer.study.run.workflow import CONFIG

    ours, rest = config_parser().parse_known_args(arguments)
    theirs = get_argument_parser()
    theirs.prog, theirs.usage = "flowsteer run", "%(prog)s [EXPERIMENT ...] [options]; --help lists them"
    known = theirs.parse_args(rest)
    # Snakemake would answer an unknown target, or a folder that it cannot write to, with a traceback.
    study = Study.read(ours.configfile, ours.config)
    study.check_names([each for each in known.targets or () if "/" not in each], [*target_rules(study), "all"])
    if not os.access(folder := Path(known.directory or ".").absolute(), os.W_OK) and folder.exists():
        raise InputError(f"Cannot write to {folder}, where Snakemake keeps its records. Run from another folder.")
    for name in set(known.targets or ()) & set(study.names):
        rest[rest.index(name)] = rule_name(name)
    files = [file.absolute() if known.directory else file for file in config_files(ours.configfile)[1:]]
    os.environ[CONFIG] = json.dumps([list(map(str, files)), ours.config])
    cores = [] if known.cores or known.jobs or known.profile or known.executor else ["--cores", "all"]
    sys.argv[1:] = ["--snakefile", str(WORKFLOW / "Snakefile"), *cores, *rest]
    run_snakemake()


def _clean(study: "Study", *, asking: bool) -> None:
    from flowsteer.study.plan.cleaning import unreached
    from flowsteer.study.run.lock import claim

    if not study.results.exists():
        print(f"There is no {study.results} to clean.")
        return
    lock, groups = claim(study.results), unreached(study)
    print(
        f"This config no longer reaches these in {study.results}:" if groups else f"All of {study.results} is in use."
    )
    for group in groups:
        print(f"{group.heading}: {len(group.paths):,}, {group.bytes / 1e6:,.1f} MB")
        more = [f"and {len(group.paths) - PATHS_SHOWN:,} more"] * (len(group.paths) > PATHS_SHOWN)
        print("".join(f"  {line}\n" for line in [*(path.name for path in group.paths[:PATHS_SHOWN]), *more]), end="")
    if groups and asking and not (sys.stdin.isatty() and input("Remove these? [y/N] ").strip().lower() in ("y", "yes")):
        print("Nothing was removed. `flowsteer clean --yes` removes them without asking.")
    elif groups:
        for group in groups:
            group.remove()
        print("Removed.")
    lock.release()


if __name__ == "__main__":
    main()
