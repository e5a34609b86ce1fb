"""Every domain's jobs run on the stand-in GPU, with the networks of the paper tier, at a tiny size."""

import csv
import json
import tempfile

import diffusers
import pytest
import torch
import transformers
from conftest import ROOT
from running import planned, run_here, write
from safetensors.torch import save_file
from stand_in_gpu import CUDA, NAME, PACKAGE, stand_in_gpu, steps_that_may_not_wait
from test_text_images import RandomVectors
from tiny_diffusers import autoencoder, saved, unet
from tokenizers import Tokenizer, models
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torchvision.models import vgg

from flowsteer.domains.imaging.features import extract_features, load_extractor
from flowsteer.domains.imaging.labeller import Labeller
from flowsteer.domains.text_images import embed_captions
from flowsteer.domains.text_images.text_encoder import TextEncoder
from flowsteer.metrics.feature_sets import compare
from flowsteer.metrics.pixels import Lpips
from flowsteer.pieces.catalogue import built_in
from flowsteer.precision import tf32

BRIEF = {"train": {"steps": 2, "batch": 8, "warmup": 0}}
SIT = {"kind": "sit", "size": "tiny", "width": 16, "depth": 2, "patch": 2}
TRANSFORMER = {"width": 8, "depth": 1, "heads": 2}
DIGITS = {"builtin": "digits", "size": 8, "channels": 1, "validation": 16, "test": 16}
BF16 = {"train": {"precision": "bf16", "ema": 0.9, "micro_batch": 4}, "sample": {"precision": "bf16"}}
FEW = {"mc": {"points": 8}, "contrastive": {"points": 8}, "sim_mc": {"draws": 4}, "resample": {"candidates": 2}}
FEW |= {"smc": {"particles": 2}, "apg": {"momentum": -0.5}}
# Where TF32 is meant to run: in networks, and in the files that call them or start their backward pass.
NETWORKS = ("networks/", "objectives/", "training.py", "guidance/pullback.py", "energy.py", "models/diffusers_model.py")
NETWORKS += (
    "sizing/memory.py",
    "domains/imaging/codec.py",
    "domains/shared/own_energy.py",
    "domains/shared/jobs/classifier.py",
)


def experiment(like, guidance, brief_helpers=(), **more):
    given = {
        "like": like,
        "guidance": guidance,
        "couplings": ["independent"],
        "projections": ["none"],
        "seeds": [0],
        "methods": {name: FEW[name] for name in guidance if name in FEW},
        "helpers": dict.fromkeys(brief_helpers, BRIEF),
        "train": BRIEF["train"] | {"pairs": 16},
        "sample": {"count": 16, "steps": 3},
        "tuning": {"count": 8, "trials": 0},
        "compute": {"gpus": 1},
        **dict.fromkeys(["grids", "tables", "figures", "claims"]),
    }
    for name, value in more.items():
        given[name] = given[name] | value if isinstance(given.get(name), dict) else value
    return given


GUIDED = ["none", "gradient", "cov_a", "cov_g", "mc", "sim_mc", "resample"]
CONDITIONAL = ["none", "cfg", "cfg_interval", "cfg_zero_star", "apg", "autoguidance", "gradient"]
EXPERIMENTS = {
    "toy": experiment("toy", [*GUIDED, "learned", "ceg", "contrastive"], ["correction", "log_partition"]),
    "toy with a closed form": experiment(
        "toy", ["exact", "smc"], datasets=["exact_2d"], options={"base": "exact"}, sweep={"population": [1, 4]}
    ),
    "projections and solvers": experiment(
        "toy",
        ["mc"],
        couplings=["global_ot"],
        projections=list(built_in("projection")),
        sweep={"solver": list(built_in("solver")), "delta": ["prescribed"]},
        sample={"tolerance": 0.1},
    ),
    "other sources": experiment("toy", ["mc"], datasets=["s_curve", "moons"], options={"initial": "both"}),
    "few scored points": experiment("toy_fewshot", ["learned"], ["potential", "correction"]),
    "joint learning": experiment(
        "toy_fewshot",
        ["learned"],
        ["joint"],
        projections=["es"],
        options={"learning": "joint", "floor": "local", "pairs": 32},
    ),
    "energy_matching": experiment(
        "energy_matching", ["none"], ["contrast"], projections=["none", "es"], sweep={"floor": ["global", "local"]}
    ),
    "gmm40": experiment("gmm40", CONDITIONAL, ["weak", "classifier"], sweep={"w": [2]}),
    "couplings": experiment(
        "gmm40",
        ["cfg"],
        dataset={"name": "small", "size": 256},
        couplings=list(built_in("coupling")),
        tune={"w": [1, 2]},
    ),
    "matched source": experiment(
        "gmm40",
        ["none"],
        couplings=["global_ot"],
        options={"source": "matched"},
        helpers={"matched": {"settings": {"pairs": 64}}},
    ),
    "cells": experiment(
        "cells",
        ["cfg", "gradient"],
        ["autoencoder", "classifier"],
        sweep={"w": [2]},
        sample={"count": 64},
        tuning={"count": 64},
    ),
    "table": experiment("table", ["cfg", "gradient"], ["classifier"], sweep={"w": [2]}),
    "inverse": experiment(
        "inverse",
        ["cov_g", "sim_a", "pigdm", "mc", "pnp_flow", "flower"],
        ["judge"],
        dataset=DIGITS,
        network={"width": 8, "lean": False},
        methods={name: {"scale": 0.1} for name in ("cov_g", "sim_a", "pigdm")},
        sweep={"task": ["inpainting", "deblurring", "super_resolution"]},
        tune=None,
        **BF16,
    ),
    "a diffusers model": experiment(
        "inverse",
        ["cov_g"],
        ["judge"],
        dataset=DIGITS | {"channels": 3},
        model="ddpm",
        methods={"cov_g": {"scale": 0.1}},
        metrics=["psnr"],
        tune=None,
    ),
    "class_images": experiment(
        "class_images",
        ["cfg"],
        ["judge"],
        dataset=DIGITS | {"channels": 3},
        network=SIT,
        helpers={
            "codec": {"settings": {"vae": "ddpm/vae"}},
            "semidiscrete": {"settings": {"components": 2, "tolerance": 0.5}},
        },
        couplings=["semidiscrete_ot"],
        sweep={"w": [2]},
    ),
    "flow maps": experiment(
        "class_images", ["none"], ["judge", "student"], dataset=DIGITS, network=SIT, options={"teacher": "same"}, **BF16
    ),
    "text_images": experiment("text_images", ["cfg"], ["judge"], network=SIT, couplings=["class_ot"], sweep={"w": [2]}),
    "locomotion": experiment(
        "locomotion",
        ["cov_a", "cov_g", "sim_mc", "mc", "learned", "resample"],
        ["floor", "correction"],
        network={"kind": "trajectory_transformer", **TRANSFORMER},
        options={"episode_steps": 2},
        sample={"count": 2},
        tuning={"count": 2},
        helpers={
            "value": BRIEF | {"network": {"kind": "value_transformer", "feedforward": 8, "dropout": 0.1, **TRANSFORMER}}
        },
    ),
}


@pytest.fixture
def gpu(study, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(study.folder))
    monkeypatch.setattr(embed_captions, "TextEncoder", RandomVectors)
    saved(study.folder / "ddpm", unet(), diffusers.DDPMScheduler(prediction_type="v_prediction"))
    autoencoder().save_pretrained(study.folder / "ddpm" / "vae")
    with stand_in_gpu() as gpu, steps_that_may_not_wait():
        yield gpu


def rehearse(study, given, status=0):
    return run_here(study, {"device": "cuda", "experiments": {"mine": given}}, status)


def test_every_domain_and_guidance_is_rehearsed():
    assert {file.parent.name for file in PACKAGE.glob("domains/*/preset.yaml")} <= set(EXPERIMENTS)
    assert {name for each in EXPERIMENTS.values() for name in each["guidance"]} == set(built_in("guidance"))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_its_jobs_keep_to_the_device_and_no_sampling_step_waits(study, gpu, name):
    rehearse(study, EXPERIMENTS[name])
    assert {row["guidance"] for row in study.rows(status="ok")} >= set(EXPERIMENTS[name]["guidance"])
    assert gpu.operations > 100
    assert [file for file in gpu.tf32 if not file.startswith(NETWORKS)] == []


@pytest.mark.parametrize(
    ("setting", "used"), [({}, "tf32"), ({"precision": "strict"}, "float32"), ({"precision": "bf16"}, "bf16")]
)
def test_provenance_says_what_the_networks_multiplied_in(study, gpu, setting, used):
    rehearse(study, experiment("toy", ["cov_g"], train=setting, sample=setting))
    (trained,) = (json.loads(file.read_text()) for file in study.results.glob("artifacts/train/*/provenance.json"))
    with (study.results / "provenance.csv").open(encoding="utf-8") as file:
        sampled = next(row for row in csv.DictReader(file) if row["guidance"] == "cov_g")
    assert {(each["device"], each["precision"]) for each in (trained, sampled)} == {(NAME, used)}
    assert {"training.py", "guidance/pullback.py"} <= set(gpu.tf32) if used == "tf32" else not gpu.tf32


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("x + torch.ones(2)", "on the same device"),
        ("torch.randn(2, device=x.device, generator=torch.Generator())", "device type for generator"),
        ("x * x.numpy().mean()", "to numpy"),
        ("x * float(t)", "synchronizing"),
        ("x + torch.ones(2).to(x)", "synchronizing"),
    ],
)
def test_a_planted_fault_that_a_cpu_forgives_fails_the_rehearsal(study, fault, message, request):
    write(study, {"my.py": f"import torch\ndef planted(field):\n    return lambda x, t: field(x, t) + 0 * ({fault})"})
    # Own code is tried on the CPU as it is planned.
    planned(study, {"experiments": {"mine": (given := experiment("toy", ["my.py:planted"]))}})
    request.getfixturevalue("gpu")
    assert message in rehearse(study, given, status=1)


def test_the_paper_tiers_judges_and_text_encoder_keep_to_the_device(tmp_path, monkeypatch):
    """With random weights, and at a tiny size where that can be chosen."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes, patch_size=56)).save_pretrained(tmp_path / "dinov2")
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], num_labels=2)
    words = Tokenizer(models.WordLevel({"cat": 0, "?": 1}, "?"))
    for folder, part in (
        ("resnet", transformers.ResNetForImageClassification(resnet)),
        ("resnet", transformers.ViTImageProcessor()),
        ("clip", transformers.CLIPTextModelWithProjection(transformers.CLIPTextConfig(**sizes))),
        ("clip", transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")),
    ):
        part.save_pretrained(tmp_path / folder)
    layers = torch.nn.ModuleDict({"features": vgg.make_layers(vgg.cfgs["D"])})
    save_file(layers.state_dict(), tmp_path / "vgg.safetensors")
    monkeypatch.setattr("torchvision.models.vgg16", lambda pretrained: layers)
    torch.save({}, tmp_path / "inception")
    monkeypatch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda self, weights: None)

    pixels = torch.rand(8, 3, 8, 8)
    with stand_in_gpu() as gpu, tf32(CUDA, enabled=False):
        assert load_extractor("inception", tmp_path / "inception", CUDA)(pixels[:1]).is_cuda
        features = extract_features(load_extractor("dinov2", tmp_path / "dinov2", CUDA), [pixels])
        assert compare(features, features, "dinov2")["recall_dinov2"] == 1
        assert Labeller(tmp_path / "resnet", ["a", "b"], CUDA)(pixels).is_cpu
        assert Lpips(str(tmp_path / "vgg.safetensors"), CUDA)(pixels[:1].to(CUDA), pixels[:1].to(CUDA)) == 0
        assert TextEncoder(str(tmp_path / "clip"), CUDA)(["cat"]).is_cpu
    assert not gpu.tf32


def test_the_gpu_benchmark_keeps_to_the_device(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import gpu as benchmark

    monkeypatch.setattr(benchmark, "DEVICE", CUDA)
    monkeypatch.setattr(benchmark, "SIZE", benchmark.Size("tiny", (4, 4, 4), 4, 1, 2, 1))
    monkeypatch.setattr(benchmark, "SOURCE", benchmark.Gaussian((4, 4, 4)))
    with stand_in_gpu():
        assert ["tf32" in row.work for row in benchmark.rows()] == [False, False, True, False, True]
