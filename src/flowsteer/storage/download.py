"""Resumable downloads. A file gets its final name only once it is whole and has passed its checks."""

import hashlib
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import requests
from filelock import FileLock
from tqdm import tqdm

from flowsteer.errors import InputError
from flowsteer.storage.files import put_in_place, write_text

ATTEMPTS = 4  # in a row without getting further
PAUSE_SECONDS = 2.0
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**16
TEMPORARY_STATUSES = {408, 429, 500, 502, 503, 504}
MOST_LISTED = 30

Check = Callable[[Path], None]


class _TransferError(Exception):
    """A fault that another attempt may not meet."""


@dataclass(frozen=True)
class _Proof:
    """What is known of a file in advance."""

    sha256: str | None = None
    md5: str | None = None
    check: Check | None = None


def download(
    url: str, path: Path, *, sha256: str | None = None, md5: str | None = None, check: Check | None = None
) -> None:
    """Make `path` a verified copy of `url`. A file that is already there is verified and never replaced.

    `check` raises if a file's structure is wrong. Without `sha256` or `md5`, the hash of the first file that passes is
    recorded in `<path>.sha256`, and holds from then on.
    """
    path, proof = Path(path), _Proof(sha256, md5, check)
    _provide(path, proof, url, lambda: _fetch(url, path, proof))


def download_members(
    url: str,
    archive: Path,
    paths: Sequence[Path],
    *,
    sha256: str | None = None,
    md5: str | None = None,
    check: Check | None = None,
) -> None:
    """Make each of `paths` a copy of the member of that base name in the zip at `url`, which is kept as `archive`.

    The hashes are the archive's, and `check` is for each member. The archive is needed only while a path is missing.
    Every member that can be had is in place before an InputError names the others.
    """
    faults: list[str] = []
    if missing := [path for path in paths if not path.exists()]:
        try:
            download(url, archive, sha256=sha256, md5=md5, check=lambda file: zipfile.ZipFile(file).close())
        except InputError as error:
            faults.append(f"{error} Of its files, these are missing: {', '.join(map(str, missing))}.")
            paths = [path for path in paths if path not in missing]
    proof = _Proof(check=check)
    for path in paths:
        try:
            _provide(path, proof, url, partial(_unpack, archive, path, proof))
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))


def _provide(path: Path, proof: _Proof, url: str, make: Callable[[], None]) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():  # another process may have finished it meanwhile
                make()
                return
    if fault := _verify(path, path, proof):
        raise InputError(f"{path} {fault}. Delete it to download it again from {url}, or put a good copy there.")


def _verify(file: Path, path: Path, proof: _Proof) -> str | None:
    """What is wrong with `file` as the content of `path`. If nothing is, its hash is recorded where none is known."""
    record = path.with_name(f"{path.name}.sha256")
    kind, wanted = ("MD5", proof.md5) if proof.md5 and not proof.sha256 else ("SHA-256", proof.sha256)
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, kind.replace("-", "").lower()).hexdigest()
    if wanted is not None:
        if digest != wanted.lower():
            return f"has {kind} {digest} instead of {wanted}"
    elif record.exists() and (recorded := record.read_text(encoding="utf-8")[:64]) != digest:
        return f"has SHA-256 {digest} instead of the {recorded} in {record} (delete that to accept a new version)"
    if file.stat().st_size == 0:
        return "is empty"
    if proof.check is not None:
        try:
            proof.check(file)
        except Exception as error:  # each format's reader fails in its own way on the wrong bytes
            return f"is not the expected file: {str(error).rstrip('.')}"
    if wanted is None and not record.exists():
        write_text(record, f"{digest}  {path.name}\n")
    return None


def _unpack(archive: Path, path: Path, proof: _Proof) -> None:
    """Only the base name of a member counts, so the archive has no say in where anything is written."""
    unfinished = _unfinished(path)
    by_hand = f"Get the file yourself, and save it as {path.absolute()}"
    try:
        with zipfile.ZipFile(archive) as opened:
            member = _member(opened, path, by_hand)
            with (
                opened.open(member) as source,
                unfinished.open("wb") as target,
                _progress(path.name, member.file_size) as progress,
            ):
                while chunk := source.read(CHUNK_BYTES):
                    progress.update(target.write(chunk))
        if fault := _verify(unfinished, path, proof):
            raise InputError(f"{member.filename} in {archive} {fault}. {by_hand}")
        put_in_place(unfinished, path)
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path.name} from {archive} ({error}). {by_hand}") from error
    finally:
        unfinished.unlink(missing_ok=True)


def _member(archive: zipfile.ZipFile, path: Path, by_hand: str) -> zipfile.ZipInfo:
    named = [(PureWindowsPath(each.filename).name, each) for each in archive.infolist() if not each.is_dir()]
    found = [each for name, each in named if name == path.name]
    if not found:
        alike = sorted({name for name, _ in named if name.endswith(path.suffix) and not name.startswith(".")})
        listed = ", ".join(alike[:MOST_LISTED]) or "none"
        raise InputError(f"{archive.filename} holds no {path.name}. Its files of that type: {listed}. {by_hand}")
    if len({(each.CRC, each.file_size) for each in found}) > 1:
        listed = ", ".join(each.filename for each in found)
        raise InputError(f"{archive.filename} holds different files called {path.name}: {listed}. {by_hand}")
    return found[0]


def _fetch(url: str, path: Path, proof: _Proof) -> None:
    unfinished = _unfinished(path)
    version = path.with_name(f".version-{path.name}")
    by_hand = f"Run the command again, or get the file yourself and save it as {path.absolute()}"
    failures, furthest = 0, _size(unfinished)
    while True:
        try:
            _transfer(url, unfinished, version, path.name)
            break
        except requests.HTTPError as error:
            raise InputError(f"The host refused {path.name}: {error}. {by_hand}") from error
        except (requests.RequestException, _TransferError) as error:
            failures = 0 if _size(unfinished) > furthest else failures + 1
            furthest = max(furthest, _size(unfinished))
            if failures >= ATTEMPTS:
                raise InputError(f"Could not download {path.name} from {url}: {error}. {by_hand}") from error
            time.sleep(PAUSE_SECONDS * failures)
    fault = _verify(unfinished, path, proof)
    version.unlink(missing_ok=True)
    if fault:
        unfinished.unlink()
        raise InputError(f"The download of {path.name} from {url} {fault}. It was discarded. {by_hand}")
    put_in_place(unfinished, path)


def _transfer(url: str, unfinished: Path, version: Path, name: str) -> None:
    """Complete `unfinished`. `version` names the remote file that its bytes came from, so two are never spliced."""
    source, _, validator = (version.read_text(encoding="utf-8") if version.exists() else "").partition("\n")
    offset = _size(unfinished) if source == url else 0
    headers = {"Accept-Encoding": "identity"}
    if offset:
        headers |= {"Range": f"bytes={offset}-"} | ({"If-Range": validator} if validator else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code in TEMPORARY_STATUSES:
            raise _TransferError(f"the host answered {response.status_code}")
        extent = response.headers.get("Content-Range", "")
        if response.status_code == 416 and extent == f"bytes */{offset}":
            return
        if response.status_code in (206, 416):
            resumed = re.fullmatch(rf"bytes {offset}-\d+/(\d+)", extent)
            if resumed is None or (offset and _validator(response) not in ("", validator)):
                version.unlink(missing_ok=True)
                raise _TransferError("the host did not continue the same file where it had stopped")
            total = int(resumed[1])
        else:
            response.raise_for_status()
            offset = 0
            # The length of a compressed transfer is not the file's. urllib3 checks that one itself.
            total = 0 if "Content-Encoding" in response.headers else int(response.headers.get("Content-Length", 0))
        if not offset:
            unfinished.write_bytes(b"")
            write_text(version, f"{url}\n{_validator(response)}")
        with unfinished.open("ab") as stream, _progress(name, total, offset) as progress:
            for chunk in response.iter_content(CHUNK_BYTES):
                progress.update(stream.write(chunk))
    if total and _size(unfinished) != total:
        raise _TransferError(f"the transfer ended at {_size(unfinished):,} of {total:,} bytes")


def _validator(response: requests.Response) -> str:
    tag = response.headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else response.headers.get("Last-Modified", "")


def _unfinished(path: Path) -> Path:
    return path.with_name(f".partial-{path.name}")  # keeps the suffix, which a check may go by


def _progress(name: str, total: int, initial: int = 0) -> tqdm:
    return tqdm(desc=name, total=total or None, initial=initial, unit="B", unit_scale=True, mininterval=1)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
