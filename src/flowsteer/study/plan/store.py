"""Names artifacts by what makes them. It is the `Planner` that domains are given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowsteer.domains.base import Fit, Lister, Work
from flowsteer.errors import InputError
from flowsteer.pieces import fingerprints
from flowsteer.pieces.catalogue import Piece
from flowsteer.pieces.code import Code
from flowsteer.pieces.reads import Reads
from flowsteer.pieces.values import Settings
from flowsteer.sizing.sizer import Sizer
from flowsteer.storage import contents
from flowsteer.storage.contents import Contents, digest, signature
from flowsteer.storage.files import FORMAT, write_json
from flowsteer.study.artifacts import FAILURE, PROVENANCE, RULES, SPEC, is_finished, slug
from flowsteer.study.plan.own_pieces import OwnPieces
from flowsteer.study.references import (
    ArtifactRef,
    CodeRef,
    FileRef,
    Identities,
    Planned,
    encode,
    origins_of,
    recipe_of,
)

COSTLY_STAGES = ("data", "train")


@dataclass(frozen=True, eq=False)
class Artifact:
    """`output` is the file by which Snakemake knows it. `files` are those that its own function is given."""

    rule: str
    path: Planned
    ref: ArtifactRef
    output: str
    function: Code
    arguments: Mapping[str, Any]
    work: Work
    order: int
    parents: Sequence["Artifact"]
    files: Sequence[FileRef]

    @property
    def stage(self) -> str:
        return RULES[self.rule].stage


class Store:
    """`on_code_change` says what to do where a finished model differs from the wanted one in code alone."""

    def __init__(self, results: Path, data_dir: Path, on_code_change: str, sizer: Sizer) -> None:
        self.results, self.root, self.data_dir = results, results / "artifacts", data_dir
        self.on_code_change, self.identity, self.sizer = on_code_change, Identities(), sizer
        self.contents = Contents(self.root / "fingerprints")
        fingerprints.recall(self.contents.folder)
        self.own = OwnPieces(Reads(self.root / "reads", self.contents))
        self.artifacts: dict[str, Artifact] = {}
        self.models: set[str] = set()
        self._by_hash: dict[str, Artifact] = {}
        self._files: dict[tuple[object, ...], Planned] = {}
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._finished: dict[Artifact, bool] = {}

    def add(
        self, rule: str, name: str, work: Work, function: Callable[..., object], /, *_: Any, **arguments: Any
    ) -> Path:
        return self.job(rule, name, work, function, arguments).path

    def job(
        self,
        rule: str,
        name: str,
        work: Work,
        function: Callable[..., object],
        arguments: Mapping[str, Any],
        after: Sequence[Artifact] = (),
    ) -> Artifact:
        """`after` are jobs to wait for, which the arguments stand for in some other way."""
        call = [Code.of(function), arguments]
        content, refs = self.identity(call)
        if (content := content[:12]) in self._by_hash:
            return self._by_hash[content]
        stage, output = RULES[rule]
        # Only costly artifacts are ever kept from older code, so only they need a name that leaves code out.
        recipe = (recipe_of(call) if stage in COSTLY_STAGES else content)[:8]
        siblings = self._listing(stage).get(recipe, [])
        folder = next((each for each in siblings if each.endswith(content)), f"{stage}/{slug(name)}-{recipe}-{content}")
        parents = [self.artifacts[each.folder] for each in refs if isinstance(each, ArtifactRef)]
        kept = any(each.ref.kept for each in parents)
        if stage in COSTLY_STAGES and (older := self._older(folder, siblings)):
            folder, kept = older, True
        ref = ArtifactRef(folder, folder[-12:], recipe, kept, origins_of(refs))
        output = f"{self.results}{output.format(name=name)}" if output[0] == "/" else f"{self.root}/{folder}/{output}"
        parents = sorted({*parents, *after}, key=lambda each: each.order)
        files = [each for each in refs if isinstance(each, FileRef)]
        path, order = Planned.at(self.root / folder, ref), len(self._by_hash)
        artifact = Artifact(rule, path, ref, output, Code.of(function), arguments, work, order, parents, files)
        self._by_hash[content] = self.artifacts.setdefault(folder, artifact)
        return self._by_hash[content]

    def file(self, given: str | Path, members: Lister = contents.members) -> Path:
        if (given, members) not in self._files:
            if not (path := Path(given).expanduser().resolve()).exists():
                raise InputError(f"There is no file or folder {path}.", about=[str(given)])
            try:
                signed = signature(files := members(path))
                content = digest([path.suffix.lower(), self.contents.of(path, files, signed)])
            except OSError as error:
                raise InputError(f"Cannot read {error.filename}: {error.strerror}.", about=[str(given)]) from error
            self._files[given, members] = Planned.at(
                path, FileRef(path, content, content, Code.of(members).entry, signed)
            )
        return self._files[given, members]

    def public_file(self, name: str, declared: str, how_to_get: str) -> Path:
        if (name, declared) not in self._files:
            path = (self.data_dir / name).resolve()
            self._files[name, declared] = Planned.at(path, FileRef(path, declared, declared, how_to_get=how_to_get))
        return self._files[name, declared]

    def model(self, name: str) -> str:
        self.models.add(name)
        return name

    def checked(self, piece: Piece, fit: Fit, settings: Settings, files: list[str]) -> Code:
        return self.own.checked(piece, fit, settings, files)

    def learned(self, piece: Piece) -> Settings:
        return self.own.learned(piece)

    def finished(self, artifact: Artifact, *, now: bool = False) -> bool:
        """As the plan first found it, or else `now`. A summary is unfinished while a table that it reads is."""
        if now or artifact not in self._finished:
            listed = now or artifact.ref.folder in self._listing(artifact.stage).get(artifact.ref.recipe, ())
            whole = listed and Path(artifact.output).exists() and is_finished(artifact.path)
            summarised = (each for each in artifact.parents if each.stage == "report")
            self._finished[artifact] = whole and all(self.finished(each, now=now) for each in summarised)
        return self._finished[artifact]

    def unfinished(self, wanted: Sequence[Artifact]) -> list[Artifact]:
        """What has to run for the wanted artifacts, parents first."""
        found, waiting = set(), list(wanted)
        while waiting:
            if (artifact := waiting.pop()) not in found and not self.finished(artifact):
                found.add(artifact)
                waiting += artifact.parents
        return sorted(found, key=lambda artifact: artifact.order)

    def remember(self) -> None:
        """Saves the hashes of files and of code, which the next plan and this run's jobs can then take as read."""
        self.contents.save()
        fingerprints.remember(self.contents.folder)

    def freeze(self, artifact: Artifact, how: Mapping[str, Any]) -> None:
        """Jobs read this and never the config, so an edit during a run cannot move them."""
        spec = {
            "format": FORMAT,
            "rule": artifact.rule,
            "work": vars(artifact.work),
            "how": how,
            "parents": [each.ref.folder for each in artifact.parents],
            "own": [each.json() for each in artifact.ref.origins if isinstance(each, CodeRef)],
            "function": encode(artifact.function),
            "arguments": encode(artifact.arguments),
        }
        write_json(artifact.path / SPEC, spec)
        (artifact.path / FAILURE).unlink(missing_ok=True)

    def _listing(self, stage: str) -> dict[str, list[str]]:
        if stage not in self._listings:
            self._listings[stage] = {}
            for path in sorted((self.root / stage).glob("*-*-*")):
                self._listings[stage].setdefault(path.name.split("-")[-2], []).append(f"{stage}/{path.name}")
        return self._listings[stage]

    def _older(self, wanted: str, siblings: list[str]) -> str | None:
        if self.on_code_change == "retrain":
            return None
        whole = [each for each in siblings if is_finished(self.root / each) and _has_its_model(self.root / each)]
        if not whole or wanted in whole:
            return None
        newest = max(whole, key=lambda folder: (self.root / folder / PROVENANCE).stat().st_mtime)
        if self.on_code_change == "stop" and newest.startswith("train/"):
            raise InputError(
                f"Only code has changed under the trained model {newest}. Set `on_code_change: retrain` to train it "
                "again, or `on_code_change: keep` to use it as it is; tables then mark it."
            )
        return newest if self.on_code_change == "keep" else None


def _has_its_model(folder: Path) -> bool:
    """Not every provenance lists its files."""
    return any((folder / output).exists() for stage, output in RULES.values() if stage == folder.parent.name)
