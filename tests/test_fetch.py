import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import h5py
import pytest
import torch
from running import study_of

from flowsteer.domains.imaging.judges import USUAL_WEIGHTS
from flowsteer.errors import InputError
from flowsteer.metrics.pixels import VGG
from flowsteer.storage import download
from flowsteer.study.config.presets import declared, presets
from flowsteer.study.plan.fetch import fetch
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.preview import preview

COMMIT = "1" * 40


class Handler(BaseHTTPRequestHandler):
    """Serves `files`. `faults` lists, by path, what the next requests meet: a status, "cut", or other bytes."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append((path, self.headers.get("Range")))
        fault = (self.server.faults.get(path) or [None]).pop(0)
        if isinstance(fault, int) or path not in self.server.files:
            self.send_error(fault or 404)
            return
        body = fault if isinstance(fault, bytes) else self.server.files[path]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", len(body) - start)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[start : start + 1000 if fault == "cut" else None])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def hdf5(value):
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file["X"] = [value] * 1000
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Stands in for the host of PBMC3K, which `config` alone selects."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(download, "CHUNK_BYTES", 100)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests = {"/train": hdf5(1), "/test": hdf5(2)}, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.sources = {
            key: {"name": f"cfgen/{split}.h5ad", "url": f"{server.url}/{split}"}
            for key, split in (("path", "train"), ("test_path", "test"))
        }
        monkeypatch.setitem(declared("public"), "pbmc3k", {"files": server.sources})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def config(tmp_path):
    folders = {"data_dir": str(tmp_path / "my data"), "results_dir": str(tmp_path / "results")}
    return study_of({"tier": "smoke", **folders, "experiments": {"mine": {"like": "cells", "dataset": "pbmc3k"}}})


@pytest.fixture
def stored(tmp_path):
    return lambda: {f"/{file.stem}": file.read_bytes() for file in tmp_path.glob("my data/cfgen/[!.]*.h5ad")}


def test_a_cut_transfer_resumes_and_nothing_is_fetched_twice(server, config, stored):
    assert "train.h5ad: Run `flowsteer fetch`" in preview(config, ["mine"])
    server.faults["/train"] = ["cut", 503]
    fetch(config, ["mine"])
    assert stored() == server.files
    assert [asked for path, asked in server.requests if path == "/train"] == [None, "bytes=1000-", "bytes=1000-"]
    assert "Missing" not in preview(config, ["mine"])
    server.requests.clear()
    fetch(config, ["mine"])
    assert not server.requests


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(403, "refused"), (b"<html>Sign in</html>", "not the expected"), (hdf5(1)[:-9], "truncated")],
    ids=["403", "page", "part"],
)
def test_a_bad_answer_is_named_and_stops_no_other_file(server, config, stored, fault, cause):
    server.faults["/train"] = [fault]
    with pytest.raises(InputError, match=rf"still missing:\n.*{cause}.*save it as .*my data/cfgen/train\.h5ad"):
        fetch(config, ["mine"])
    assert list(stored()) == ["/test"]
    fetch(config, ["mine"])
    assert stored() == server.files


def test_a_declared_checksum_holds(server, config, stored):
    server.sources["path"]["sha256"] = hashlib.sha256(hdf5(3)).hexdigest()
    with pytest.raises(InputError, match="SHA-256"):
        fetch(config, ["mine"])
    assert list(stored()) == ["/test"]


def test_it_says_what_to_place_by_hand(server, config, tmp_path):
    server.sources["path"] = {"name": "by_hand.h5ad", "how": "Accept its terms first."}
    with pytest.raises(InputError, match=r"by_hand\.h5ad has to be placed by hand\. Accept its terms first\."):
        fetch(config, ["mine"])
    (tmp_path / "my data" / "by_hand.h5ad").write_bytes(hdf5(1))
    fetch(config, ["mine"])


def test_only_what_the_experiments_need_is_fetched(server, config, capsys):
    fetch(config, ["cells", "gmm40"])
    assert "need no download at the smoke tier" in capsys.readouterr().out
    assert not server.requests


def models_of(tier, **experiment):
    plan = Plan(study_of({"tier": tier, "experiments": {"mine": experiment}}))
    plan.experiment("mine")
    return plan.store.models


def test_the_models_to_fetch_are_those_that_the_jobs_load(tmp_path):
    inception, dinov2, vgg = (USUAL_WEIGHTS[name] for name in ("inception", "dinov2", "lpips"))
    on_imagenet = {inception, dinov2, "stabilityai/sd-vae-ft-ema", "microsoft/resnet-50"}
    assert models_of("paper", like="text_images") == {*on_imagenet, "apple/DFN5B-CLIP-ViT-H-14"}
    assert models_of("smoke", like="class_images") == set()
    assert models_of("smoke", like="inverse", metrics=["psnr", "lpips", "fid"]) == {inception, vgg}
    own = {"codec": {"vae": "lab/vae", "decoder": "lab/decoder"}, "dinov2": {"weights": str(tmp_path)}}
    helpers = {role: {"settings": settings} for role, settings in (own | {"text": {"encoder": "lab/text"}}).items()}
    found = models_of("smoke", like="text_images", helpers=helpers, metrics=["fd_classifier", "fd_dinov2"])
    assert found == {"lab/vae", "lab/decoder", "lab/text"}


def test_the_usual_weights_are_those_that_the_libraries_mean():
    library = pytest.importorskip("torch_fidelity.feature_extractor_inceptionv3")
    assert (USUAL_WEIGHTS["inception"], USUAL_WEIGHTS["lpips"]) == (library.URL_INCEPTION_V3, VGG)


def test_weights_by_address_land_where_torch_looks(server, tmp_path, monkeypatch):
    address = f"{server.url}/weights.pth"
    torch.save({"w": torch.ones(2)}, buffer := io.BytesIO())
    server.files["/weights.pth"], server.faults["/weights.pth"] = buffer.getvalue(), [b"<html></html>"]
    monkeypatch.setitem(USUAL_WEIGHTS, "inception", address)
    experiments = {"inverse": {"metrics": ["psnr", "fid"]}}
    config = study_of({"tier": "smoke", "results_dir": str(tmp_path), "experiments": experiments})
    with pytest.raises(InputError, match=r"weights\.pth .* is not the expected file"):
        fetch(config, ["inverse"])
    assert address in preview(config, ["inverse"])
    fetch(config, ["inverse"])
    assert address not in preview(config, ["inverse"])
    server.requests.clear()
    assert torch.hub.load_state_dict_from_url(address, weights_only=True)["w"].tolist() == [1, 1]
    assert not server.requests


def on_the_hub(model, files):
    """The paths under which Hugging Face serves a model with these files."""
    tree = [{"type": "file", "path": name, "size": len(body), "oid": "0" * 40} for name, body in files.items()]
    return {f"/{model}/resolve/{COMMIT}/{name}": body for name, body in files.items()} | {
        f"/api/models/{model}/revision/main": json.dumps({"id": model, "sha": COMMIT}).encode(),
        f"/api/models/{model}/tree/{COMMIT}": json.dumps(tree).encode(),
    }


def apart(server, folder, program, **settings):
    """In a process of its own, since the hub's client reads its settings on import. It can reach only the server."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(folder / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    environment |= dict.fromkeys(["http_proxy", "https_proxy"], server.url) | settings
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_a_hub_model_then_loads_offline(server, tmp_path, weights):
    pytest.importorskip("huggingface_hub")
    files = {"config.json": b"{}", "pytorch_model.bin": b"again", weights: b"weights", "onnx/config.json": b"[]"}
    server.files = on_the_hub("lab/net", files)
    run = partial(apart, server, tmp_path)
    fetched = run(
        "from flowsteer.study.plan.pretrained import *\n"
        "print(has_model('lab/net'), fetch_model('lab/net'), has_model('lab/net'))\n"
        "fetch_model('lab/absent')"
    )
    assert fetched.stdout == "False None True\n", fetched.stderr
    assert "InputError: Could not get the model lab/absent" in fetched.stderr
    assert {path.rpartition(COMMIT)[2] for path, _ in server.requests if "/resolve/" in path} == {
        "/config.json",
        f"/{weights}",
    }
    program = f"import huggingface_hub as hub; print(open(hub.hf_hub_download('lab/net', {weights!r})).read())"
    assert run(program, HF_HUB_OFFLINE="1").stdout == "weights\n"


# Turns every address that flowsteer knows into a path on the local server, and runs the command.
REDIRECTED = """
import json, os, re, sys
from flowsteer.cli import main
from flowsteer.domains.imaging.judges import USUAL_WEIGHTS
from flowsteer.study.config.presets import declared
for known in (declared("public"), USUAL_WEIGHTS):
    text = re.sub('"https?:/', '"' + os.environ["HF_ENDPOINT"], json.dumps(known))
    known.update(json.loads(re.sub(r'(?<="md5": ")\\w+', os.environ["MD5"], text)))
main(["fetch", "--config", "tier=paper"])
"""
RAIL, MIRROR = "/rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2", "/huggingface.co/datasets/imone/D4RL"
ZENODO = "/zenodo.org/records/15031364/files/datasets.zip"


def test_all_that_the_paper_tier_can_fetch_arrives_from_hosts_with_the_real_layouts(server, tmp_path):
    pytest.importorskip("huggingface_hub")
    expected, server.files = {}, {}
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        for atlas, split in product(("pbmc3k", "dentategyrus", "hlca_core", "tabula_muris"), ("train", "test")):
            name, body = f"{atlas}_{split}.h5ad", hdf5(len(zipped.filelist))
            zipped.writestr(f"datasets/{atlas.removesuffix('_core')}/{name}", body)
            zipped.writestr(f"__MACOSX/datasets/{atlas}/._{name}", b"attributes")
            expected |= {} if atlas == "tabula_muris" else {f"cfgen/{name}": body}
    server.files[ZENODO], server.faults[ZENODO] = archive.getvalue(), ["cut"]
    for robot, level in product(("halfcheetah", "hopper", "walker2d"), ("medium", "medium_expert", "medium_replay")):
        name = f"{robot}_{level}-v2.hdf5"
        server.files[f"{MIRROR}/resolve/main/{name}"] = expected[f"d4rl/{name}"] = hdf5(100 + len(expected))
        server.faults[f"{RAIL}/{name}"] = [403]
    torch.save({}, inception := io.BytesIO())
    server.files[USUAL_WEIGHTS["inception"].removeprefix("https:/")] = inception.getvalue()
    models = {
        "stabilityai/sd-vae-ft-ema": "diffusion_pytorch_model.safetensors",
        "apple/DFN5B-CLIP-ViT-H-14": "pytorch_model.bin",
        **dict.fromkeys(["facebook/dinov2-large", "microsoft/resnet-50", "timm/vgg16.tv_in1k"], "model.safetensors"),
    }
    for name, weights in models.items():
        server.files |= on_the_hub(name, {"config.json": b"{}", weights: name.encode()})
    own = {
        "config.json": b'{"_class_name": "UNet2DModel", "sample_size": 256, "in_channels": 3}',
        "scheduler_config.json": b'{"_class_name": "DDPMScheduler"}',
        "diffusion_pytorch_model.safetensors": b"lab/own",
    }
    server.files |= on_the_hub("lab/own", own)
    mine = {name: {"like": "inverse", "model": f"lab/{name}"} for name in ("absent", "own")}
    config = {"run": [*mine, *presets()], "experiments": mine}
    (tmp_path / "config.yaml").write_text(json.dumps(config))

    done = apart(server, tmp_path, REDIRECTED, MD5=hashlib.md5(archive.getvalue()).hexdigest())

    assert done.returncode == 2, done.stderr
    absent, *by_hand = done.stderr.partition("still missing:\n")[2].splitlines()
    assert "lab/absent" in absent
    assert sorted(line.partition(" has to be placed by hand")[0].rpartition("/")[2] for line in by_hand) == [
        "celeba_hq_256",
        "imagenet",
        "imagenet_captions.csv",
    ]
    data = tmp_path / "data"
    assert {
        str(file.relative_to(data)): file.read_bytes() for file in data.glob("*/[!.]*.h*5*") if file.suffix != ".sha256"
    } == expected
    assert [path for path, _ in server.requests].count(ZENODO) == 2
    assert sum(path.startswith(RAIL) for path, _ in server.requests) == 1
    cached = {file.read_bytes() for file in tmp_path.glob("hub/hub/models--*/snapshots/*/*")}
    assert {name.encode() for name in [*models, "lab/own"]} <= cached
    assert [file.read_bytes() for file in tmp_path.glob("torch/hub/checkpoints/*.pth")] == [inception.getvalue()]
