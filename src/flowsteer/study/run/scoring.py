"""Scores stored samples, and the baselines that need none. Scores are stored by what made them, as samples are."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from flowsteer import runtime
from flowsteer.domains.shared.case import Case, Scorer, Scores
from flowsteer.pieces.code import Code
from flowsteer.pieces.own import confirm_files, has_own_code, start_afresh
from flowsteer.randomness import seed_globals
from flowsteer.storage.arrays import read_arrays, write_arrays
from flowsteer.storage.files import FORMAT, Damaged, read_json, write_json
from flowsteer.study.artifacts import LOG, RULES, Made
from flowsteer.study.rows import SCORES, RowSpec, ScoredRow, Scoring
from flowsteer.study.run.failures import failure_of
from flowsteer.study.run.provenance import environment
from flowsteer.study.run.samples import Chosen, Samples, described, samples_for

# The last one of each split, since a block goes back and forth between the two.
_SCORERS: dict[str, tuple[object, Scorer]] = {}


@dataclass(frozen=True)
class Judge:
    root: Path
    scoring: Scoring

    def path(self, samples: Samples, suffix: str = "safetensors") -> Path:
        return self.root / "scores" / samples.name[:2] / f"{samples.name}.{self.scoring.key}.{suffix}"

    def scorer(self, case: Case) -> Scorer:
        """Rows share one, unless it could hold own code, and with it something that an earlier row left there."""
        start_afresh()
        seed_globals("scoring")
        key, kept = (self.root, self.scoring.key, case), _SCORERS.get(case.split)
        if has_own_code() or kept is None or kept[0] != key:
            kept = _SCORERS[case.split] = key, self.scoring.scorer(case)
        return kept[1]

    def facts(self, samples: Samples) -> dict[str, Any]:
        """Their `status`, `metrics`, on the test data their `errors`, and how they were `made`."""
        with suppress(FileNotFoundError, Damaged):
            return read_arrays(self.path(samples))[1]
        outputs, made = samples.read()
        scores = Scores({}) if outputs is None else self.completed(self.scorer(samples.case).score(outputs))
        facts = {"status": "diverged" if outputs is None else "ok", "metrics": scores.metrics | made.get("costs", {})}
        facts["errors"] = scores.all_errors() if samples.split == "test" else {}
        confirm_files()
        write_arrays(self.path(samples), scores.arrays, facts := facts | {"made": made["made"]})
        return facts

    def criterion(self, samples: Samples) -> float:
        """What tuning minimises. It is infinite for samples that diverged."""
        try:
            stored = read_json(self.path(samples, "json"))["criterion"]
        except (FileNotFoundError, Damaged):
            outputs = samples.read()[0]
            loss = math.nan if outputs is None else self.scorer(samples.case).criterion(outputs)
            stored = loss if math.isfinite(loss) else None
            confirm_files()
            write_json(self.path(samples, "json"), {"format": FORMAT, "criterion": stored})
        return math.inf if stored is None else stored

    def completed(self, scores: Scores) -> Scores:
        """With the further metrics. They need errors where the scorer's own do."""
        if not (pairs := list(scores.compared()) if self.scoring.further and scores.compared else []):
            return scores
        metrics = {name: partial(_further, metric) for name, metric in self.scoring.further.items()}
        further = Scores.of_pairs(metrics, pairs)
        return scores | (further if scores.errors else replace(further, errors=()))


def score_block(folder: Path, rows: Sequence[RowSpec], sampled: Sequence[Path]) -> Made:
    block = _Block(folder, sampled)
    scored = [block.scored(row) for row in runtime.progress(rows, "rows scored")]
    write_json(folder / SCORES, {"format": FORMAT, "rows": [asdict(row) for row in scored]})
    return Made(shared=block.stored, failed=any(row.failure for row in scored))


class _Block:
    def __init__(self, folder: Path, sampled: Sequence[Path]) -> None:
        self.folder, self.root, self.shards, self.stored = folder, folder.parents[1], len(sampled), list[Path]()
        causes = {job: read_json(job / RULES["sample"].output)["failures"] for job in sampled}
        self.unsampled = {name: (cause, job) for job, each in causes.items() for name, cause in each.items()}

    def scored(self, row: RowSpec) -> ScoredRow:
        chosen, judge, root = Chosen.of(row.samples), Judge(self.root, row.scoring), self.root
        wanted = [samples_for(root, spec, self.shards) for spec in (row.samples, row.validation) if spec]
        known: dict[str, Any] = vars(row.label) | {"count": row.samples.count, "chosen": chosen.named}
        files: dict[str, Any] = {"job": _within(self.folder, root), "parts": _parts(row, root)}
        failures = [(chosen.failure, row.samples.tuned.job)] if row.samples.tuned and chosen.failure else []
        failures += [self.unsampled[each.name] for each in wanted if each.name in self.unsampled]
        found: list[dict[str, Any]] = []
        failure, job = failures[0] if failures else ("", self.folder)
        if failure := failure or failure_of(
            lambda: found.extend(map(judge.facts, wanted)), job, described(wanted[0].draw)
        ):
            files |= {"log": _within(job / LOG, root), "made": environment(str(runtime.device()))}
            return ScoredRow(**known, status="failed", failure=failure, files=files)
        self.stored += map(judge.path, wanted)
        test, *validated = found
        files |= {"arrays": _within(judge.path(wanted[0]), root), "made": test["made"]}
        files |= {"samples": [_within(path, root) for path in wanted[0].paths]}
        validation = _finite(validated[0]["metrics"])["metrics"] if validated else {}
        outcome: dict[str, Any] = _finite(test["metrics"]) | {
            "validation": validation,
            "errors": {name: [float(f"{each:.4g}") for each in errors] for name, errors in test["errors"].items()},
            "edge": chosen.edge,
            "files": files,
        }
        return ScoredRow(**known, status=test["status"], **outcome)


def score_baselines(folder: Path, scoring: Scoring, count: int) -> None:
    root, rows, draws = folder.parents[1], [], Counter[str]()
    judge, made = Judge(root, scoring), environment(str(runtime.device()))
    for name, own in judge.scorer(Case(0, "test", count)).baselines():
        scores, path = judge.completed(own), folder / f"{name}.safetensors"
        if not draws[name]:
            write_arrays(path, scores.arrays, {"names": scores.names})
        files = {"job": _within(folder, root), "arrays": _within(path, root), "made": made}
        rows.append({"name": name, "seed": draws[name], **_finite(scores.metrics), "files": files})
        draws[name] += 1
    write_json(folder / SCORES, {"format": FORMAT, "rows": rows})


@torch.no_grad()
def _further(metric: Code, samples: torch.Tensor, real: torch.Tensor) -> float:
    """Every call finds the same global generators."""
    seed_globals("metric")
    return float(metric(samples, real))


def _finite(metrics: dict[str, float]) -> dict[str, Any]:
    finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
    return {"metrics": finite, "undefined": [name for name in metrics if name not in finite]}


def _within(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def _parts(row: RowSpec, root: Path) -> dict[str, str]:
    """The artifacts behind a row, by the names that its sampler, its scorer and its guidance know them by."""
    steered = row.samples.draw.steered
    bound = getattr(row.scoring.scorer, "keywords", {}) | getattr(steered.sampler, "keywords", {})
    offered = [
        (need, each) for need, provider in steered.offers.items() for each in getattr(provider, "keywords", {}).values()
    ]
    named = {
        path: name for name, path in [*offered, *bound.items()] if isinstance(path, Path) and path.is_relative_to(root)
    }
    return {name: _within(path, root) for path, name in named.items()}
