"""The plan of a study: each experiment's jobs up to its tables, and the summary of all. Snakemake schedules them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flowsteer.domains.base import Work
from flowsteer.errors import unknown
from flowsteer.pieces.catalogue import all_of, control, find
from flowsteer.pieces.code import PACKAGE, WORKFLOW, deferred_imports
from flowsteer.storage.contents import digest
from flowsteer.study.artifacts import slug
from flowsteer.study.config.experiments import Resolved, Study
from flowsteer.study.config.presets import presets
from flowsteer.study.config.schema import Claim, Experiment
from flowsteer.study.plan.captions import is_users, uncited
from flowsteer.study.plan.demands import sizer_for
from flowsteer.study.plan.jobs import ExperimentJobs
from flowsteer.study.plan.layout_checks import check_layouts
from flowsteer.study.plan.methods import KINDS
from flowsteer.study.plan.store import Artifact, Store
from flowsteer.study.references import FileRef, origins_of
from flowsteer.study.report.ledger import About, FullTable, Written, file_names, read_ledger
from flowsteer.study.report.names import titles_of
from flowsteer.study.rows import RowSpec

with deferred_imports():
    from flowsteer.study.report.figures.drawing import write_figures
    from flowsteer.study.report.page import write_report
    from flowsteer.study.report.summary import write_claims, write_metrics
    from flowsteer.study.report.tables import write_tables
    from flowsteer.study.run.exporting import export_best

PUBLISHED = WORKFLOW / "results" / "published"
TEMPLATES = PACKAGE / "study" / "report" / "templates"
REPORTING = Work(60)


@dataclass(frozen=True)
class PlannedExperiment:
    """One experiment. `last` are its jobs that no other of its own waits for, the tables first."""

    about: About
    rows: Sequence[RowSpec]
    scores: Sequence[Artifact]
    last: Sequence[Artifact]


class Plan:
    def __init__(self, study: Study, *, instead_of_stop: str = "stop") -> None:
        """A command that trains nothing has no cause to stop where code has changed under a model."""
        self.study, self.config, self.results = study, study.config, study.results
        policy = self.config.on_code_change or ("stop" if self.config.tier == "paper" else "retrain")
        data_dir, sizer = Path(self.config.data_dir).expanduser(), sizer_for(self.config)
        self.store = Store(self.results, data_dir, instead_of_stop if policy == "stop" else policy, sizer)
        self._planned: dict[str, PlannedExperiment] = {}

    def experiment(self, name: str) -> PlannedExperiment:
        if name not in self._planned:
            with self.study.locating(name):
                self._planned[name] = self._experiment(self.study.resolve(name))
        return self._planned[name]

    def targets(self, names: Sequence[str]) -> list[Artifact]:
        """All that a run of these experiments has to end with."""
        return [*(job for name in names for job in self.experiment(name).last), *self.summary(names)]

    def summary(self, asked: Sequence[str]) -> list[Artifact]:
        """Of these experiments, and of the last run of every other that the config defines."""
        jobs = {name: self.experiment(name).last[:2] for name in asked}
        written = []
        for name, stem in self.stems.items():
            by = [job.path.name for job in jobs.get(name, ())]
            by = by or [(read_ledger(self.results, stem, kind) or {}).get("by", "") for kind in ("tables", "figures")]
            written += [Written(stem, *by)] if by[0] else []
        tables, store = [each[0] for each in jobs.values()], self.store
        claims = {name: _claims(self.study.experiment(name)) for name in self.stems}
        families = {name: self.study.family(name) for name in self.stems}
        metrics = store.job("metrics", "metrics", REPORTING, write_metrics, {"written": written}, tables)
        given: dict[str, object] = {"written": written, "claims": claims, "families": families}
        judged = store.job("claims", "claims", REPORTING, write_claims, given, tables)
        pieces = [piece for kind in KINDS for piece in all_of(kind)]
        sources = {piece.name: piece.facts.source for piece in pieces}
        given = {"written": written, "claims": judged.path, "sources": sources, "titles": titles_of(pieces)}
        given["templates"] = store.file(TEMPLATES)
        after = [job for each in jobs.values() for job in each]
        return [metrics, judged, store.job("report", "report", REPORTING, write_report, given, after)]

    @cached_property
    def stems(self) -> dict[str, str]:
        """How each experiment's files begin, in the report's order. A name that would share a file gets a suffix."""
        taken, stems = {"claims"}, {}
        for name in self.study.names:
            experiment = self.study.experiment(name)
            clashes = taken & _files(slug(name), experiment)
            stems[name] = f"{slug(name)}-{digest(name)[:4]}" if clashes else slug(name)
            taken |= _files(stems[name], experiment)
        order = list(presets())
        return dict(sorted(stems.items(), key=lambda pair: order.index(self.study.family(pair[0]))))

    def _experiment(self, resolved: Resolved) -> PlannedExperiment:
        jobs, experiment, store = ExperimentJobs(self.store, resolved), resolved.experiment, self.store
        check_layouts(jobs)
        about, named = self._about(jobs), jobs.metric_name
        scored = {"about": about, "scores": [each.path for each in jobs.scores], "baselines": jobs.baselines}
        grids = {
            part.name: FullTable(part.grid.caption, list(map(named, part.grid.metrics)), part.grid.recommend)
            for part in resolved.parts
        }
        tables = {
            name: each.model_copy(update={"metrics": list(map(named, each.metrics))})
            for name, each in experiment.tables.items()
        }
        figures = {
            name: each.model_copy(update={"x": named(each.x), "y": named(each.y)})
            for name, each in experiment.figures.items()
        }
        if about.users:
            tables, figures = uncited(tables, about.family, about.tier), uncited(figures, about.family, about.tier)
        published = {name: self._published(name) for each in tables.values() if (name := each.published)}
        last = [
            store.job(
                "tables",
                about.stem,
                REPORTING,
                write_tables,
                scored | {"grids": grids, "layouts": tables, "published": published},
            ),
            store.job("figures", about.stem, REPORTING, write_figures, scored | {"layouts": figures}),
        ]
        if jobs.exported:
            given = scored | {"rows": jobs.exported, "metric": next(iter(grids.values())).metrics[0]}
            work = Work(60, memory_gb=experiment.compute.memory_gb)
            last.append(store.job("export", f"{about.stem}-exports", work, export_best, given))
        return PlannedExperiment(about, jobs.rows, jobs.scores, last)

    def _about(self, jobs: ExperimentJobs) -> About:
        resolved = jobs.resolved
        pieces = [find(kind, name) for kind, key in KINDS.items() for name in getattr(resolved.experiment, key)]
        files: dict[str, set[str]] = {name: set() for name in resolved.datasets}
        for name, row in {row.label.keys["dataset"]: row for row in jobs.rows}.items():
            origins = origins_of(self.store.identity(row)[1])
            files[name] = {each.hash for each in origins if isinstance(each, FileRef)}
        return About(
            name=resolved.name,
            stem=self.stems[resolved.name],
            title=resolved.experiment.title or resolved.name,
            family=resolved.family,
            tier=self.config.tier,
            datasets={name: each.title for name, each in resolved.datasets.items()},
            fingerprints={name: ", ".join(sorted(each)) or "generated or shipped" for name, each in files.items()},
            metrics=jobs.metrics,
            notes={piece.label: piece.facts.note for piece in pieces if piece.facts.note},
            own=[name for piece in pieces if piece.own for name in (piece.label, piece.name)],
            titles=titles_of([*pieces, *map(control, KINDS)]),
            users=is_users(self.study, resolved),
            remarks=list(jobs.remarks),
        )

    def _published(self, name: str) -> Path:
        if name not in (known := [file.stem for file in PUBLISHED.glob("*.csv")]):
            raise unknown("published table", name, known)
        return self.store.file(PUBLISHED / f"{name}.csv")


def _claims(experiment: Experiment) -> list[Claim]:
    """A user's metric may be named with its file or without."""
    names = [[name for each in claim.metric for name in (each, each.rpartition(":")[2])] for claim in experiment.claims]
    return [claim.model_copy(update={"metric": each}) for claim, each in zip(experiment.claims, names, strict=True)]


def _files(stem: str, experiment: Experiment) -> set[str]:
    labels = [*experiment.tables, *experiment.figures, *(f"{label}_full" for label in experiment.grids)]
    return {name.lower() for name in (stem, *file_names(stem, labels).values())}
