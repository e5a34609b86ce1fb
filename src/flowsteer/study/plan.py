"""Groups an experiment's rows into jobs. The plan names artifacts and nothing more: Snakemake schedules them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

from flowsteer.errors import InputError
from flowsteer.study import publishing
from flowsteer.study.config import Resolved, resolve
from flowsteer.study.fingerprints import digest
from flowsteer.study.layout_checks import check_layouts
from flowsteer.study.rows import GridRows, Row, recipe_of
from flowsteer.study.schema import Config
from flowsteer.study.specs import Reference, identity, references
from flowsteer.study.store import Shared, Store, Work, code

STAGES = "flowsteer.study.stages"
Entry = dict[str, Any]


@dataclass
class Plan:
    config: Config
    store: Store = field(init=False)
    _targets: dict[str, list[str]] = field(default_factory=dict)
    _judges: dict[tuple, Shared] = field(default_factory=dict)

    def __post_init__(self) -> None:
        policy = self.config.on_code_change or ("stop" if self.config.tier == "paper" else "retrain")
        self.store = Store(self.results / "artifacts", Path(self.config.data_dir).expanduser(), policy)

    @property
    def results(self) -> Path:
        return Path(self.config.results_dir).expanduser() / self.config.tier

    def targets(self, name: str) -> list[str]:
        """The folders of an experiment's last jobs."""
        if name not in self._targets:
            resolved = resolve(self.config, name)
            try:
                self._targets[name] = [each["$artifact"] for each in self._experiment(resolved)]
            except InputError as error:
                raise InputError(f"In the experiment {name}: {error}") from error
        return self._targets[name]

    def _experiment(self, resolved: Resolved) -> list[Reference]:
        rows = _distinct_rows(self.store, resolved)
        entries = self._scored(resolved.name, rows) + self._baselines(rows)
        check_layouts(resolved)
        experiment = resolved.experiment
        shared = {
            "name": resolved.name,
            "tier": self.config.tier,
            "entries": entries,
            "datasets": {name: _title(name, definition) for name, definition in resolved.datasets.items()},
        }
        tables = {
            "about": {"title": experiment.title, "family": resolved.family, "fingerprints": self._fingerprints(rows)},
            "grids": {
                name: {"caption": grid.caption, "metrics": grid.metrics} for name, grid in resolved.grids.items()
            },
            "layouts": {name: layout.model_dump() for name, layout in experiment.tables.items()},
        }
        figures = {"layouts": {name: layout.model_dump() for name, layout in experiment.figures.items()}}
        outputs: dict[str, Entry] = {"tables": tables | {"assets": publishing.assets_fingerprint()}, "figures": figures}
        if exports := recipe_of(experiment.domain).exports:
            outputs["exports"] = {"exporter": code(exports), "metric": experiment.metrics[0]}
        targets = []
        for kind, own in outputs.items():
            work = Work(60, memory_gb=experiment.compute.memory_gb if kind == "exports" else 4)
            stage = "evaluate" if kind == "exports" else "report"
            targets.append(
                self.store.add(stage, f"{resolved.name}-{kind}", f"{STAGES}.{kind}:run", work, **shared, **own)
            )
            publishing.reopen_if_stale(self.results, resolved.name, kind, self.store.root / targets[-1]["$artifact"])
        return targets

    def _fingerprints(self, rows: list[tuple[Row, list[str]]]) -> dict[str, str]:
        """The identities of the files that each data set comes from."""
        found = {}
        for name, row in {row.label["dataset"]: row for row, _ in rows}.items():
            waiting, hashes = (
                [each["$artifact"] for each in references([row.cell["parts"], row.judges], "$artifact")],
                set(),
            )
            for folder in waiting:
                hashes |= {file["hash"] for file in references(self.store.artifacts[folder].arguments, "$file")}
                waiting += [each for each in self.store.artifacts[folder].parents if each not in waiting]
            found[name] = ", ".join(sorted(hashes)) or "generated or shipped"
        return found

    def _scored(self, experiment: str, rows: list[tuple[Row, list[str]]]) -> list[Entry]:
        tuned = self._tuned(experiment, [row for row, _ in rows])
        blocks = defaultdict(list)
        for row, grids in rows:
            blocks[_block(experiment, row, row.label["seed"])].append((row, grids))
        entries: list[Entry] = []
        for (name, *_), members in blocks.items():
            choice, scorer = members[0][0].choice, code(recipe_of(members[0][0].choice.grid.domain).scorer)
            cells = [
                Shared(row.cell, count=row.choice.grid.sample.count, tuned=tuned.get(id(row))) for row, _ in members
            ]
            compute, shards = choice.grid.compute, choice.grid.sample.shards
            calls = sum(row.passes * row.choice.grid.sample.count for row, _ in members)
            count = sum(cell["count"] for cell in cells)
            work = choice.work(calls * compute.call_seconds / shards, bytes=count * compute.sample_bytes // shards)
            samples = [
                self.store.add("sample", name, f"{STAGES}.sampling:run", work, cells=cells, shard=shard, shards=shards)
                for shard in range(shards)
            ]
            judges = [self._judging(row.judges, scorer, "scoring") for row, _ in members]
            work = choice.work(count * compute.score_seconds)
            scores = self.store.add(
                "evaluate", name, f"{STAGES}.scoring:run", work, cells=cells, judges=judges, samples=samples
            )
            for index, (row, grids) in enumerate(members):
                kept = any(row.cell["parts"].examined[1].values())
                entries.append(Shared(label=row.label, grids=grids, scores=scores, index=index, kept=kept))
        return entries

    def _tuned(self, experiment: str, rows: list[Row]) -> dict[int, Entry]:
        """For each tuned row, the job that settles it and its number there."""
        blocks: dict[tuple, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            if row.tuning is not None:
                seed = row.tuning["searches"][0]["cell"]["seed"]
                blocks[_block(experiment, row, seed, tuning=True)][row.tuning.examined[0]].append(row)
        found: dict[int, Entry] = {}
        for (name, *_), problems in blocks.items():
            firsts = [alike[0] for alike in problems.values()]
            choice = firsts[0].choice
            trials = [_trials(row) * choice.grid.tuning.count for row in firsts]
            seconds = (
                sum(count * row.passes for count, row in zip(trials, firsts, strict=True))
                * choice.grid.compute.call_seconds
            )
            work = choice.work(seconds, bytes=sum(trials) * choice.grid.compute.sample_bytes)
            scorer = code(recipe_of(choice.grid.domain).scorer)
            searches = [{**(row.tuning or {}), "judges": self._judging(row.judges, scorer, "tuning")} for row in firsts]
            job = self.store.add("tune", name, f"{STAGES}.tuning:run", work, problems=searches)
            for index, alike in enumerate(problems.values()):
                found |= {id(row): {"job": job, "index": index} for row in alike}
        return found

    def _judging(self, parts: Shared, scorer: Reference, stage: str) -> Shared:
        """`key` names a stored sample's score, as a cell's key names the sample."""
        if (alike := (parts.examined[0], scorer["$code"], stage)) not in self._judges:
            key = digest(identity([parts, scorer, code(f"{STAGES}.{stage}:run")]))
            self._judges[alike] = Shared(parts=parts, scorer=scorer, key=key)
        return self._judges[alike]

    def _baselines(self, rows: list[tuple[Row, list[str]]]) -> list[Entry]:
        entries: dict[str, Entry] = {}
        for row, grids in rows:
            grid, recipe = row.choice.grid, recipe_of(row.choice.grid.domain)
            options = {name: row.cell["options"][name] for name in recipe.problem_options}
            key = repr((row.label["dataset"], row.judges.examined[0], options, grid.sample.count))
            if key not in entries:
                work = row.choice.work(20 * grid.sample.count * grid.compute.score_seconds)
                arguments = {
                    "scorer": code(recipe.scorer),
                    "judges": row.judges,
                    "options": options,
                    "count": grid.sample.count,
                }
                name = f"{row.label['dataset']}-baselines"
                scores = self.store.add("evaluate", name, f"{STAGES}.scoring:run_baselines", work, **arguments)
                context = {name: value for name, value in row.label["context"].items() if name in options}
                label = {"dataset": row.label["dataset"], "context": context, "settings": {"count": grid.sample.count}}
                entries[key] = {"label": label, "grids": [], "scores": scores, "index": None, "kept": False}
            entries[key]["grids"] = list(dict.fromkeys(entries[key]["grids"] + grids))
        return list(entries.values())


def _distinct_rows(store: Store, resolved: Resolved) -> list[tuple[Row, list[str]]]:
    """Each row once, with the grids that have it."""
    rows: dict[tuple[str, str], tuple[Row, list[str]]] = {}
    owners: dict[str, str] = {}
    for name, grid in resolved.grids.items():
        for row in GridRows(store, grid, resolved.datasets):
            label = repr([sorted(each.items()) if isinstance(each, dict) else each for each in row.label.values()])
            settings = [row.cell["key"], *sorted(row.cell["guiding"].items()), *row.cell["projecting"].items()]
            content = repr([settings, grid.sample.count, row.tuning and row.tuning.examined[0]])
            # Two grids may give one label different settings, such as another network.
            if owners.setdefault(label, content) != content:
                row.label["context"]["grid"] = name
            known, grids = rows.get((label, content), (row, []))
            if row.judges.keys() - known.judges.keys():
                known = replace(known, judges=Shared(row.judges | known.judges))
            rows[label, content] = known, [*grids, name]
    return list(rows.values())


def _block(experiment: str, row: Row, seed: int, *, tuning: bool = False) -> tuple:
    """A job's readable name, then whatever else its rows have to share."""
    label, grid = row.label, row.choice.grid
    depth = {"seed": 0, "model": 2, "guidance": 3, "row": 3}[grid.sample.block]
    # With one seed to tune on, whole seeds would leave a single long job.
    names = [label["dataset"], label["coupling"], label["guidance"]][: max(depth, 2 * tuning)] or [experiment]
    alone = (
        digest([row.cell["key"], row.cell["guiding"], row.cell["projecting"]])
        if grid.sample.block == "row" and not tuning
        else None
    )
    return ("-".join([*names, f"seed{seed}"]), grid.domain, grid.sample.shards, alone)


def _trials(row: Row) -> int:
    last = row.tuning["searches"][-1] if row.tuning else {}
    return prod(map(len, [*last["guiding"].values(), *last["projecting"].values()]))


def _title(name: str, definition: dict[str, Any]) -> str:
    title = definition.get("title") or (Path(definition["path"]).name if "path" in definition else name)
    if "scores" in definition and "energy" not in definition:
        return f"{title}, judged by the potential learned from {Path(definition['scores']).name}"
    return str(title)
