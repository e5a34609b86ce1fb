"""Gets the public data and pretrained models that experiments need, so that their jobs need no network."""

import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from posixpath import dirname

from flowsteer.domains.base import Public, PublicArchive, PublicFile
from flowsteer.errors import InputError
from flowsteer.storage.download import download, download_members
from flowsteer.study.config.experiments import Study
from flowsteer.study.config.presets import declared
from flowsteer.study.plan.demands import public_files
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.pretrained import fetch_model
from flowsteer.study.plan.store import Store

Steps = dict[tuple[str, ...], Callable[[], None]]


def fetch(study: Study, experiments: list[str]) -> None:
    """Tries everything and prints what is ready. If anything is still missing then, InputError says how to get it."""
    plan, faults = Plan(study, instead_of_stop="retrain"), []
    for name in experiments:
        # Planning has to read a user's `model`, and so downloads it.
        faults += _faults_of(name, partial(plan.experiment, name))
    steps = _file_steps(plan.store) | {(name,): partial(fetch_model, name) for name in sorted(plan.store.models)}
    for names, step in steps.items():
        if not (failed := _faults_of(", ".join(names), step)):
            print("".join(f"ready: {name}\n" for name in names), end="", flush=True)
        faults += failed
    if faults:
        raise InputError("\n  ".join(["These are still missing:", *faults]))
    needs_any = steps or any(study.experiment(name).model for name in experiments)
    print(
        "Everything is here." if needs_any else f"These experiments need no download at the {study.config.tier} tier."
    )


def _faults_of(name: str, step: Callable[[], object]) -> list[str]:
    try:
        step()
    except InputError as error:
        return str(error).splitlines()
    except OSError as error:
        return [f"Could not store {name}: {error.strerror or error}."]
    return []


def _file_steps(store: Store) -> Steps:
    """Each with the files that it provides. An archive is one step for all its members."""
    files = (file for source in declared("public").values() for file in Public(**source).files.values())
    sources = {(store.data_dir / file.name).resolve(): file for file in files}
    steps: Steps = {}
    members, failed_places = defaultdict[PublicArchive, list[Path]](list), set[str]()
    for path in public_files(store.artifacts.values()):
        if archive := sources[path].archive:
            members[archive].append(path)
        else:
            steps[(str(path),)] = partial(_fetch_file, path, sources[path], failed_places)
    for archive, paths in members.items():
        steps[tuple(map(str, paths))] = partial(
            download_members, archive.url, store.data_dir / archive.name, paths, md5=archive.md5, check=_check_structure
        )
    return steps


def _fetch_file(path: Path, source: PublicFile, failed_places: set[str]) -> None:
    """A place that has failed once is asked last, since a host that is down takes minutes to say so."""
    urls, faults = [url for url in (source.url, source.mirror) if url], []
    for url in sorted(urls, key=lambda url: dirname(url) in failed_places):
        try:
            download(url, path, sha256=source.sha256, check=_check_structure)
        except InputError as error:
            if path.exists():
                raise
            failed_places.add(dirname(url))
            faults.append(str(error))
        else:
            return
    if not path.exists():
        raise InputError("\n".join(faults) or f"{path} has to be placed by hand. {source.how}")


def _check_structure(path: Path) -> None:
    """Tells the file from an error page or a part of it. Its content is checked when it is prepared."""
    if path.suffix in (".h5ad", ".hdf5", ".h5"):
        import h5py

        h5py.File(path).close()
    elif path.suffix in (".zip", ".npz"):
        zipfile.ZipFile(path).close()
