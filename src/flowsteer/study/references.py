"""How a job's arguments are hashed, written to its spec and read back.

They are plain values, records, code, `partial`s of code, and paths that the planner gave. Code and paths are
references: each says where it is now, what it is (`hash`), and what it is with code left out (`recipe`).
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache, partial
from pathlib import Path, PosixPath
from typing import Any

from pydantic import BaseModel

from flowsteer.pieces.code import Code
from flowsteer.pieces.fingerprints import code_fingerprint
from flowsteer.pieces.own import OwnCode, Read, code_at
from flowsteer.storage.contents import digest

Json = Any
PLAIN = {str, int, float, bool, type(None)}


@dataclass(frozen=True, eq=False)
class CodeRef:
    code: Code
    hash: str
    recipe: str

    def json(self) -> Json:
        own = {"reads": self.code.reads, "tried": self.code.tried} if isinstance(self.code, OwnCode) else {}
        return {"$code": self.code.entry, "hash": self.hash, **own}


@dataclass(frozen=True, eq=False)
class FileRef:
    """A user's file has the `signature` of its `members` at the time of the plan; a public one has `how_to_get`."""

    path: Path
    hash: str
    recipe: str
    members: str = ""
    signature: str = ""
    how_to_get: str = ""

    def json(self) -> Json:
        return {"$file": str(self.path), **{name: value for name, value in vars(self).items() if name != "path"}}


@dataclass(frozen=True, eq=False)
class ArtifactRef:
    """`kept` says that it, or something before it, is from older code.

    `origins` are all the own code and the files that lie before it.
    """

    folder: str
    hash: str
    recipe: str
    kept: bool
    origins: frozenset[CodeRef | FileRef]

    def json(self) -> Json:
        return {"$artifact": self.folder, "hash": self.hash}


Ref = CodeRef | FileRef | ArtifactRef


class Planned(PosixPath):
    ref: FileRef | ArtifactRef

    @classmethod
    def at(cls, path: Path, ref: FileRef | ArtifactRef) -> "Planned":
        planned = cls(path)
        planned.ref = ref
        return planned


class Identities:
    """Hashes values. What many rows and jobs hold is hashed once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[str, frozenset[Ref], object]] = {}

    def __call__(self, value: object) -> tuple[str, frozenset[Ref]]:
        """Its hash, and the artifacts, files and own code that it names."""
        if (known := self._known.get(id(value))) is None:
            refs: set[Ref] = set()
            is_record = not isinstance(value, dict | list | tuple)
            known = digest(self._reduce(_fields(value) if is_record else value, refs)), frozenset(refs), value
            # Whether a value stands as its hash must depend on its kind alone, and not on having been asked for.
            kind: type = type(value)
            if is_record and _how_hashed(kind) == "once":
                self._known[id(value)] = known
        return known[:2]

    def _reduce(self, value: Any, refs: set[Ref]) -> Json:
        """A large plan calls this some hundred thousand times, so the commonest cases come first."""
        if (known := self._known.get(id(value))) is not None:
            refs |= known[1]
            return known[0]
        kind: type = type(value)
        if kind is Code:
            return code_fingerprint(value.module, value.name)
        if kind is list or kind is tuple:
            return [each if type(each) in PLAIN else self._reduce(each, refs) for each in value]
        if kind is dict or (hashed := _how_hashed(kind)) == "in place":
            fields = value if kind is dict else value.__dict__
            return {key: each if type(each) in PLAIN else self._reduce(each, refs) for key, each in fields.items()}
        if hashed == "reference":
            refs.add(ref := _ref(value))
            return ref.hash
        if hashed == "as it is":
            return value.__dict__
        identity, named = self(value)
        refs |= named
        return identity


@cache
def _how_hashed(kind: type) -> str:
    """A record may say so itself: `once` if many hold it, or `as it is` if it holds only plain values."""
    if issubclass(kind, Code | Path):
        return "reference"
    return getattr(kind, "hashed", "in place" if is_dataclass(kind) else "once")


def origins_of(refs: frozenset[Ref]) -> frozenset[CodeRef | FileRef]:
    return frozenset(each for ref in refs for each in (ref.origins if isinstance(ref, ArtifactRef) else [ref]))


def recipe_of(value: object) -> str:
    return digest(_expand(value, lambda ref: ref.recipe, tagged=False))


def encode(value: object) -> Json:
    return _expand(value, lambda ref: ref.json(), tagged=True)


def decode(value: Json, root: Path) -> Any:
    """`root` is the folder of artifacts."""
    if isinstance(value, list):
        return [decode(each, root) for each in value]
    if not isinstance(value, dict):
        return value
    if "$code" in value:
        if "tried" not in value:
            return code_at(value["$code"])
        file, _, name = value["$code"].rpartition(":")
        reads = tuple((Read(*read), state) for read, state in value["reads"])
        return OwnCode(file, name, reads, value["tried"], value["hash"])
    if "$file" in value or "$artifact" in value:
        return Path(value["$file"]) if "$file" in value else root / value["$artifact"]
    fields = {name: decode(each, root) for name, each in value.items()}
    if (kind := fields.pop("$record", None)) is None:
        return fields
    return partial(fields.pop("open"), **fields) if kind == "partial" else code_at(kind)(**fields)


def tagged(value: Json, tag: str) -> Iterator[Mapping[str, Any]]:
    """The references of one kind in a spec."""
    if isinstance(value, dict) and tag in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            if isinstance(each, dict | list):
                yield from tagged(each, tag)


def _expand(value: Any, leaf: Callable[[Ref], Json], *, tagged: bool) -> Json:
    if type(value) in PLAIN:
        return value
    if isinstance(value, list | tuple):
        return [_expand(each, leaf, tagged=tagged) for each in value]
    if isinstance(value, Code | Path):
        return leaf(_ref(value))
    fields = value if isinstance(value, dict) else _fields(value)
    expanded = {name: _expand(each, leaf, tagged=tagged) for name, each in fields.items()}
    if tagged and fields is not value:
        expanded["$record"] = "partial" if isinstance(value, partial) else Code.of(type(value)).entry
    return expanded


def _fields(record: object) -> dict[str, Any]:
    """So that a new field changes no stored artifact's recipe, a dataclass leaves out what is None.

    A model leaves out the fields that it lists as `added`, while they have the value that it lists.
    """
    if isinstance(record, partial):
        return {"open": record.func, **record.keywords}
    if isinstance(record, BaseModel):
        added = getattr(record, "added", {})
        return {name: value for name, value in vars(record).items() if name not in added or added[name] != value}
    if is_dataclass(record):
        return {name: value for name, value in vars(record).items() if value is not None}
    raise TypeError(f"A job cannot be given {record!r}. Name code inside `with deferred_imports():`.")


def _ref(value: Code | Path) -> Ref:
    if isinstance(value, Code):
        return _code_ref(value, value.reads if isinstance(value, OwnCode) else ())
    if not hasattr(value, "ref"):
        raise TypeError(f"A job cannot be given {value}, which is in no hash. Get the path from the planner.")
    return value.ref


@cache
def _code_ref(code: Code, _reads: object) -> CodeRef:
    fingerprint = code.fingerprint if isinstance(code, OwnCode) else code_fingerprint(code.module, code.name)
    return CodeRef(code, fingerprint, code.name)
