"""Groups an experiment's rows into the jobs that tune, sample and score them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from flowsteer.domains.base import COSTS, Work
from flowsteer.domains.registry import domain_named
from flowsteer.errors import InputError, unknown
from flowsteer.pieces.catalogue import built_in, control, find
from flowsteer.pieces.code import Code, deferred_imports
from flowsteer.pieces.own import is_own
from flowsteer.sizing.loads import Load
from flowsteer.study.config.experiments import Part, Resolved
from flowsteer.study.plan.grid_rows import AnyDomain, GridRows, Row
from flowsteer.study.plan.store import Artifact, Store
from flowsteer.study.references import ArtifactRef, CodeRef, origins_of
from flowsteer.study.rows import NAMES, BaselineScores, RowLabel, RowSpec, SampleSpec, Scoring, Tuned, Tuning

with deferred_imports():
    from flowsteer.study.run.samples import sample_block
    from flowsteer.study.run.scoring import Judge, score_baselines, score_block
    from flowsteer.study.run.tuning import tune_block

MOST_BASELINE_DRAWS = 20


class Drawn(NamedTuple):
    """A set of `size` samples that is drawn some number of `times`."""

    row: Row
    size: int
    times: int


@dataclass(frozen=True, eq=False)
class Distinct:
    """A row, and all the grids that have it."""

    row: Row
    parts: list[Part]


class ExperimentJobs:
    """`rows` are in the order of their jobs. `metrics` gathers the facts of every metric that they report."""

    def __init__(self, store: Store, resolved: Resolved) -> None:
        self.store, self.resolved = store, resolved
        self.metrics = {each.name: each for each in COSTS}
        self.setting_names: set[str] = set()
        self.remarks: dict[str, None] = {}
        self.rows: list[RowSpec] = []
        self.exported: list[RowSpec] = []
        self._writers: dict[int, Callable[..., Any] | None] = {}
        self.scores: list[Artifact] = []
        self._scorings: dict[object, Scoring] = {}
        self._baselines: dict[object, BaselineScores] = {}
        self._asked: set[object] = set()
        self.planned = self._distinct_rows()
        tuned = self._tune()
        blocks = defaultdict(list)
        for each in self.planned:
            blocks[self._block(each.row, each.row.domain)].append(each)
        for (name, *_), members in blocks.items():
            self._sample_and_score(name, members, tuned)

    @property
    def baselines(self) -> list[BaselineScores]:
        return list(self._baselines.values())

    def metric_name(self, given: str) -> str:
        """A user's metric goes without its file, unless another has that name."""
        if not is_own(given):
            return given
        label = find("metric", given).label
        others = {name for part in self.resolved.parts for name in part.grid.metrics if name != given}
        natives = {
            each.name for part in self.resolved.parts for each in (*domain_named(part.grid.domain).metrics, *COSTS)
        }
        return given if label in natives | {name.rpartition(":")[2] for name in others} else label

    def _distinct_rows(self) -> list[Distinct]:
        found: dict[object, Distinct] = {}
        owners: dict[str, object] = {}
        for part in self.resolved.parts:
            rows = GridRows(self.store, self.resolved, part)
            self.setting_names |= rows.methods.sweepable
            self.metrics |= {each.name: each for each in rows.kind.metrics}
            for row in rows:
                label = repr((sorted(row.keys.items()), row.draw.steered.seed))
                searched = (*(self.store.identity(each)[0] for each in row.searches), part.grid.tuning.count)
                content = self.store.identity(row.draw)[0], part.grid.sample.count, searched if row.searches else None
                # Two grids may give one label different settings, such as another network.
                if owners.setdefault(label, content) != content:
                    row = replace(row, keys=row.keys | {"grid": part.name}, context=[*row.context, "grid"])
                found.setdefault((label, content), Distinct(row, [])).parts.append(part)
            self.remarks |= dict.fromkeys(rows.remarks())
        return list(found.values())

    def _tune(self) -> dict[Row, Tuned]:
        blocks: dict[tuple[Any, ...], dict[str, tuple[Tuning, list[Row]]]] = defaultdict(dict)
        alike = defaultdict(list)
        for row in (each.row for each in self.planned if each.row.searches):
            alike[id(row.searches)].append(row)
        for row, *other_seeds in alike.values():
            scoring = self._scoring(row.tuner, tuple(row.part.grid.metrics), baselines=False, further=False)
            tuning = Tuning(row.searches, row.part.grid.tuning.count, scoring)
            block = blocks[self._block(row, row.tuner, tuning=True)]
            block.setdefault(self.store.identity(tuning)[0], (tuning, []))[1].extend([row, *other_seeds])
        found: dict[Row, Tuned] = {}
        for (name, *_), problems in blocks.items():
            work = self._work(self._trials((each, served[0]) for each, served in problems.values()), scored=True)
            job = self.store.add(
                "tune", name, work, tune_block, tunings={key: each for key, (each, _) in problems.items()}
            )
            for key, (_, served) in problems.items():
                found |= dict.fromkeys(served, Tuned(job, key))
        return found

    def _trials(self, problems: Iterable[tuple[Tuning, Row]]) -> list[Drawn]:
        """At most. Tunings that begin alike share those searches, and a first list of values whatever scores it."""
        found = {}
        for tuning, row in problems:
            searched: tuple[str, ...] = ()
            for search in tuning.searches:
                led_by = tuning.scoring.key if searched or search.trials else ""
                searched += (self.store.identity(search)[0],)
                found[searched, tuning.count, led_by] = Drawn(row, tuning.count, search.size)
        return list(found.values())

    def _work(self, drawn: Sequence[Drawn], *, shards: int = 1, scored: bool = False) -> Work:
        """That of drawing these samples, or one shard of them."""
        domain, compute = drawn[0].row.domain, drawn[0].row.part.grid.compute
        calls = sum(each.row.effort.passes * each.size * each.times for each in drawn)
        stored = sum(each.size * each.times for each in drawn) * compute.sample_bytes
        work, loads = domain.work(calls * compute.call_seconds / shards, bytes=stored // shards), list[Load]()
        for row, count, times in drawn:
            if not (own := row.domain.sampling_loads(row.effort, count)):
                return work
            own += row.domain.scoring_loads(count) if scored else []
            loads += [each._replace(samples=each.samples * times / shards) for each in own]
        return work.sized(self.store.sizer.of_loads(loads))

    def _sample_and_score(self, name: str, members: list[Distinct], tuned: dict[Row, Tuned]) -> None:
        specs = [self._spec(each, tuned.get(each.row)) for each in members]
        domain, grid = members[0].row.domain, members[0].row.part.grid
        wanted, drawn, count, shards = list[SampleSpec](), list[Drawn](), 0, grid.sample.shards
        # Plain samples may be another job's too. Taken last, they are there by then, and no GPU waits for them.
        pairs = sorted(zip(members, specs, strict=True), key=lambda pair: _is_neutral(pair[0].row))
        for member, spec in pairs:
            for each in filter(None, (spec.samples, spec.validation)):
                count += each.count * self._is_first(each, spec.scoring.key)
                # Tuning has drawn a tuned row's validation samples already.
                if each is spec.samples or not each.tuned:
                    wanted.append(each)
                    drawn.append(Drawn(member.row, each.count, self._is_first(each)))
        work = self._work(drawn, shards=shards)
        sampled = [
            self.store.add("sample", name, work, sample_block, wanted=wanted, shard=at, shards=shards)
            for at in range(shards)
        ]
        size = self.store.sizer.of_loads(domain.scoring_loads(count))
        work = domain.work(count * grid.compute.score_seconds).sized(size)
        self.scores.append(self.store.job("evaluate", name, work, score_block, {"rows": specs, "sampled": sampled}))
        self.rows += specs

    def _is_first(self, samples: SampleSpec, scoring: str = "") -> bool:
        """Whether no earlier row has asked for these samples, or for their scores. Only that one pays."""
        key = self.store.identity(samples.draw)[0], samples.count, samples.tuned, samples.split, scoring
        is_first = key not in self._asked
        self._asked.add(key)
        return is_first

    def _spec(self, planned: Distinct, tuned: Tuned | None) -> RowSpec:
        row, grids = planned.row, list(dict.fromkeys(part.name for part in planned.parts))
        metrics = tuple(dict.fromkeys(name for part in planned.parts for name in part.grid.metrics))
        kept = any(isinstance(each, ArtifactRef) and each.kept for each in self.store.identity(row.draw.steered)[1])
        label = RowLabel(keys=row.keys, context=row.context, seed=row.draw.steered.seed, grids=grids, kept=kept)
        self._add_baselines(row, metrics, grids)
        samples, scoring = SampleSpec(row.draw, row.part.grid.sample.count, tuned), self._scoring(row.domain, metrics)
        competes = row.domain is row.tuner and not row.yardstick and any(part.grid.recommend for part in planned.parts)
        validation = SampleSpec(row.draw, row.part.grid.tuning.count, tuned, "validation") if competes else None
        spec = RowSpec(label, samples, scoring, self._writer(row.domain), validation)
        self.exported += [spec] * (row.domain.exports and label.seed == row.part.grid.seeds[0])
        return spec

    def _writer(self, domain: AnyDomain) -> Callable[..., Any] | None:
        if id(domain) not in self._writers:
            self._writers[id(domain)] = domain.writer()
        return self._writers[id(domain)]

    def _add_baselines(self, row: Row, metrics: tuple[str, ...], grids: list[str]) -> None:
        scoring, count = self._scoring(row.domain, metrics, baselines=True), row.part.grid.sample.count
        posing = {name: row.keys[name] for name in row.context if name in row.domain.problem_options}
        if (key := (row.keys["dataset"], scoring.key, repr(posing), count)) not in self._baselines:
            real, name = MOST_BASELINE_DRAWS * count, f"{row.keys['dataset']}-baselines"
            size = self.store.sizer.of_loads(row.domain.scoring_loads(real, real=True))
            work = row.domain.work(real * row.part.grid.compute.score_seconds).sized(size)
            folder = self.store.add("evaluate", name, work, score_baselines, scoring=scoring, count=count)
            keys = {"dataset": row.keys["dataset"], "coupling": "none", "guidance": "", "projection": "none"}
            label = RowLabel(
                keys=keys | posing | {"count": count}, context=list(posing), seed=0, grids=[], baseline=True
            )
            self._baselines[key] = BaselineScores(label, folder)
        known = self._baselines[key].label.grids
        known += [name for name in grids if name not in known]

    def _scoring(
        self, domain: AnyDomain, metrics: tuple[str, ...], *, baselines: bool = False, further: bool = True
    ) -> Scoring:
        if (key := (id(domain), metrics, baselines, further)) not in self._scorings:
            if metrics != tuple(domain.setup.metrics):
                setup = domain.setup.model_copy(update={"metrics": list(metrics)})
                domain = replace(domain, choice=replace(domain.choice, setup=setup))
            native = {each.name for each in (*domain.metrics, *COSTS)}
            pieces = {
                self.metric_name(name): self._further(domain, name, native) for name in metrics if name not in native
            }
            parts = domain.judge() if baselines else domain.row_scorer(), pieces if further else {}
            self._scorings[key] = Scoring(self.store.identity([*parts, Judge])[0], *parts)
        return self._scorings[key]

    def _further(self, domain: AnyDomain, name: str, native: set[str]) -> Code:
        available = native | set(built_in("metric") if domain.comparable else ())
        if is_own(name) and not domain.comparable:
            raise InputError(f"This domain has no real samples to give to {name}.", about=["metrics", name])
        if not is_own(name) and name not in available:
            raise unknown("metric in this domain", name, available)
        code, label = domain.checked(piece := find("metric", name)), self.metric_name(name)
        self.metrics[label] = self.store.own.metric(piece, label)
        return code

    def _block(self, row: Row, domain: AnyDomain, *, tuning: bool = False) -> tuple[Any, ...]:
        """A job's readable name, then whatever else its rows have to share. Own code shares a job only with itself."""
        grid = row.part.grid
        depth = {"seed": 0, "model": 2, "guidance": 3, "row": 3}[grid.sample.block]
        # With one seed to tune on, whole seeds would leave a single long job.
        names = [row.keys[name] for name in NAMES[: max(depth, 2 * tuning)]] or [self.resolved.name]
        alone = self.store.identity(row.draw)[0] if grid.sample.block == "row" and not tuning else None
        if tuning and grid.sample.shards > 1:
            # A search goes one trial after another, so it is the searches that are shared out, with those that follow.
            alone = self.store.identity(row.searches[0].draw)[0]
        own = frozenset(
            each.hash for each in origins_of(self.store.identity(row.draw.steered)[1]) if isinstance(each, CodeRef)
        )
        return "-".join([*names, f"seed{domain.choice.seed}"]), grid.domain, grid.sample.shards, alone, own


def _is_neutral(row: Row) -> bool:
    """Whether its guidance is at a value that does nothing, so that it shares the unguided row's samples."""
    plain = control("guidance")
    return row.draw.steered.guidance == plain.code and row.keys["guidance"] != plain.label
