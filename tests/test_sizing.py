import json
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from types import SimpleNamespace

import pytest
import torch
from running import frozen, make, one_row, study_of
from stand_in_gpu import stand_in_gpu
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from flowsteer import load_network, training
from flowsteer.domains.base import Work
from flowsteer.errors import InputError
from flowsteer.settings import Optimiser
from flowsteer.sizing.counting import count, forward_of, network_for
from flowsteer.sizing.loads import Count, Counted, Load, Pass, largest_piece
from flowsteer.sizing.paces import Paces, Rates, assumed_paces, save_paces
from flowsteer.sizing.sizer import Sizer
from flowsteer.study.plan.demands import how_to_run
from flowsteer.study.plan.plan import Plan
from flowsteer.study.plan.preview import gpu_hours, preview
from flowsteer.study.plan.schedule import wall_seconds

SIT = {"kind": "flowsteer.networks.sit:SiT", "shape": (4, 16, 16), "depth": 2, "classes": 10}
UNET = {"kind": "flowsteer.networks.unet:UNet", "shape": (3, 16, 16), "width": 16, "multipliers": [1, 2], "blocks": 1}
# A student whose weights outweigh a few samples, so that its peak moves as the batch grows.
WIDE = SIT | {"width": 256, "depth": 1, "shape": (4, 8, 8)}
DAY = 86_400


def planned(names=None, **config):
    plan = Plan(study_of({"tier": "paper", "results_dir": "no/such/folder", **config}))
    jobs = plan.store.unfinished(plan.targets(names or plan.study.selected()))
    return [job for job in jobs if how_to_run(plan.config, job)["gpus"]]


@pytest.fixture(scope="module")
def paper():
    """The GPU jobs of the paper tier, and the passes that they were sized by."""
    plan, passes = Plan(study_of({"tier": "paper", "results_dir": "no/such/folder"})), {}
    sizer, shipped = plan.store.sizer, plan.store.sizer.known

    def noting(wanted):
        passes[wanted.key] = wanted
        assert wanted.key in shipped, "Run scripts/count_passes.py."
        return shipped[wanted.key]

    sizer.known, sizer.count = {}, noting
    jobs = plan.store.unfinished(plan.targets(plan.study.selected()))
    on_gpus = [job for job in jobs if how_to_run(plan.config, job)["gpus"]]
    return SimpleNamespace(plan=plan, jobs=on_gpus, passes=passes, shipped=shipped)


def test_every_job_of_the_paper_tier_fits_40_gb(paper):
    assert {job.ref.folder: job.work.gpu_gb for job in paper.jobs if job.work.gpu_gb > 40} == {}
    guessed = [job for job in paper.jobs if not job.work.gpu_gb]
    assert gpu_hours(paper.plan.config, guessed) < 0.03 * gpu_hours(paper.plan.config, paper.jobs)
    assert max(job.work.seconds for job in guessed) < DAY / 2
    assert {job.work.gpus for job in paper.jobs if "student" in job.ref.folder} == {4}


def test_a_job_that_does_not_fit_is_named(tmp_path):
    narrow = {"seeds": [0], "couplings": ["independent"], "guidance": ["cov_g"], "projections": ["none"]}
    inverse = narrow | {"sample": {"batch": 32}, "train": {"micro_batch": 32}}
    config = {"tier": "paper", "results_dir": str(tmp_path), "experiments": {"inverse": inverse}}
    too_large = preview(study_of(config), ["inverse"]).partition("These do not fit 40 GB")[2]
    assert "train celeba_hq-flow-independent-seed0: 63 GB" in too_large
    assert "sample celeba_hq-independent-cov_g-seed0: 62 GB" in too_large
    assert "celeba_hq-independent-none" not in too_large
    assert "Every counted job fits a card of 80 GB" in preview(study_of(config | {"gpu_memory_gb": 80}), ["inverse"])


@pytest.mark.parametrize(
    ("like", "network"),
    [
        ("class_images", {"kind": "residual_mlp", "width": 16, "depth": 1}),
        ("class_images", {"kind": "mlp", "width": 16, "depth": 1}),
        ("locomotion", {}),
        ("flow_maps", {}),
    ],
)
def test_the_plan_counts_a_network_that_no_preset_has(tmp_path, like, network):
    mine = {"like": like, "network": network, "compute": {"gpus": 1}}
    text = preview(study_of({"tier": "smoke", "results_dir": str(tmp_path), "experiments": {"mine": mine}}), ["mine"])
    assert "Every counted job fits" in text


def test_the_plan_refuses_a_network_that_cannot_be_built(tmp_path):
    changed = {"inverse": {"network": {"attention": [33]}}}
    with pytest.raises(InputError, match=r"No level has the height \[33\]"):
        preview(study_of({"tier": "paper", "results_dir": str(tmp_path), "experiments": changed}), ["inverse"])


def test_all_but_training_costs_under_half_of_what_it_did(paper):
    """docs/cluster.md says how the first release's hours were counted."""
    assert gpu_hours(paper.plan.config, [job for job in paper.jobs if job.stage != "train"]) < 4170 / 2


def test_only_training_which_has_checkpoints_takes_over_a_day(paper):
    assert {job.rule for job in paper.jobs if job.work.seconds > DAY} == {"train"}


def test_the_card_changes_the_pieces_and_the_hours_but_no_artifact(tmp_path):
    faster = {name: 2 * rate for name, rate in assumed_paces().matmul}
    save_paces(tmp_path, assumed_paces().model_copy(update={"memory_gb": 80, "matmul": Rates(**faster)}))
    usual, larger = planned(["flow_maps"]), planned(["flow_maps"], results_dir=str(tmp_path))
    assert [job.ref.folder for job in usual] == [job.ref.folder for job in larger]
    assert {job.work.micro_batch for job in usual} == {0, 32, 64}
    assert {job.work.micro_batch for job in larger} == {0, 64}
    assert all(b.work.seconds < a.work.seconds for a, b in zip(usual, larger, strict=True) if a.work.micro_batch)


def test_the_shipped_counts_are_todays(paper):
    """Of networks that differ only in size, the smallest is counted again."""
    assert paper.passes.keys() == paper.shipped.keys(), "Run scripts/count_passes.py."
    largest_first = sorted(paper.passes.values(), key=lambda each: -paper.shipped[each.key].weights)
    for wanted in {(each.kind, each.network.get("kind")): each for each in largest_first}.values():
        now, shipped = count(wanted), paper.shipped[wanted.key]
        assert now.weights == shipped.weights
        assert [*now.at(32)] == pytest.approx([*shipped.at(32)], rel=0.05), f"Run scripts/count_passes.py: {wanted.key}"


def test_sit_has_the_operations_that_were_published_for_dit(paper):
    calls = [each for each in paper.passes.values() if each.kind == "call" and "classes" in each.network]
    found = {each.network["size"]: paper.shipped[each.key].each.matmul / 2e9 for each in calls}
    assert found == pytest.approx({"B": 23.01, "L": 80.71, "XL": 118.64}, rel=1e-3)


def allocator_peak(work, folder):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        work()
    profile.export_chrome_trace(str(folder / "trace.json"))
    events = [
        each for each in json.loads((folder / "trace.json").read_text())["traceEvents"] if each["name"] == "[memory]"
    ]
    return max(accumulate(each["args"]["Bytes"] for each in sorted(events, key=lambda each: each["ts"])))


@pytest.mark.parametrize(
    "wanted",
    [Pass("flow_step", SIT), Pass("student_step", WIDE), Pass("call", SIT), Pass("pullback", UNET)],
    ids=lambda each: each.kind,
)
def test_counts_foretell_a_real_pass_on_a_larger_batch(wanted, tmp_path):
    expected, forward = count(wanted).at(48), forward_of(wanted, network_for(wanted), 48)

    def work():
        if (result := forward()).requires_grad:
            result.sum().backward()

    assert 0.9 < expected.peak / allocator_peak(work, tmp_path) < 1.25
    # Torch's own counter fails on the student's loss, and does not know the CPU's fused attention.
    if wanted.kind != "student_step":
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            work()
        assert expected.matmul + expected.convolution == pytest.approx(counter.get_total_flops(), rel=0.03)


def test_time_and_memory_follow_from_counts_and_paces():
    rates = Rates(float32=1, tf32=2, bf16=4)
    paces = Paces(card="toy", memory_gb=1, matmul=rates, convolution=rates, bytes_a_second=1e8, launch_seconds=1)
    counted = Counted(10**8, Count(launches=30, peak=10**8), Count(matmul=6, convolution=2, moved=10**8, peak=10**7))
    sizer = Sizer(paces, 1, count=lambda _: counted)
    assert sizer.of_loads([Load(Pass("call", {}), 100, 10)]) == pytest.approx((10 * 50, 0.3 / 0.8, 0))
    assert sizer.of_loads([Load(Pass("call", {}, "strict"), 100, 10)]).seconds == 10 * 90
    assert sizer.of_loads([Load(Pass("call", {}), 100, 2)]).seconds == 50 * 30
    # Of 0.8 GB, five copies of the weights and the fixed part leave room for 20 of a device's 48 samples.
    size = sizer.of_training(Pass("flow_step", {}, "bf16"), Optimiser(steps=7, batch=96), devices=2)
    assert size == pytest.approx((7 * (3 * 48 + 13), 0.76 / 0.8, 16))
    assert largest_piece(64, fixed=2e9, each=1e6, card_gb=1) == 1


def test_training_takes_pieces_that_fit_and_learns_the_same(monkeypatch, capsys):
    inputs, seen = torch.randn(60, 8, generator=torch.Generator().manual_seed(0)), []

    def loss(network, batch):
        seen.append(len(batch["x"]))
        return (network(batch["x"]) - batch["x"].sin()).square().mean()

    def trained(card_gb, *middle):
        monkeypatch.setattr(training, "card_gb", lambda _: card_gb)
        torch.manual_seed(0)
        layers = torch.nn.Linear(8, 1000), torch.nn.Tanh(), *middle, torch.nn.Linear(1000, 8)
        training.train(network := torch.nn.Sequential(*layers), loss, lambda _: {"x": inputs}, Optimiser(steps=5))
        return network.state_dict() | {"next": torch.rand(1)}

    whole = trained(None)
    torch.testing.assert_close(trained(0.0008), whole)
    assert 1 < seen[-1] < 60 and f"taking {seen[-1]} of 60 samples" in capsys.readouterr().err
    # Where all fits, the trial passes leave no trace, not even in running statistics.
    roomy, plain = (trained(card_gb, torch.nn.BatchNorm1d(1000), torch.nn.Dropout()) for card_gb in (40, None))
    torch.testing.assert_close(roomy, plain, rtol=0, atol=0)


def test_a_job_on_a_gpu_takes_the_pieces_that_the_config_s_card_allows(tmp_path, capsys):
    def trained(folder, **card):
        jobs = frozen(one_row(train={"steps": 3, "batch": 256}) | {"device": "cuda", **card}, folder)
        flow = next(job for job in jobs if job.parent.name == "train")
        with stand_in_gpu():
            make(*[job for job in jobs if job.parent.name == "data"], flow)
        return flow.name, load_network(flow).state_dict(), "samples at a time" in capsys.readouterr().err

    whole, pieces = trained(tmp_path / "whole"), trained(tmp_path / "pieces", gpu_memory_gb=0.0002)
    assert whole[0] == pieces[0] and (whole[2], pieces[2]) == (False, True)
    torch.testing.assert_close(pieces[1], whole[1])


@dataclass(eq=False)
class Job:
    order: int
    work: Work
    parents: tuple = ()


def test_wall_time_respects_parents_and_the_number_of_gpus():
    data = Job(0, Work(5))
    flows = [Job(1 + at, Work(100), (data,)) for at in range(3)]
    samples = [Job(4 + at, Work(10), (flows[2],)) for at in range(9)]
    gpus = {data: 0} | dict.fromkeys(flows, 4) | dict.fromkeys(samples, 1)
    assert [wall_seconds(gpus, each) for each in (4, 8, 9, 12)] == [335, 225, 215, 115]


def test_class_and_text_share_one_imagenet(paper):
    jobs = [job for job in paper.plan.store.artifacts.values() if "imagenet" in job.ref.folder]
    made = Counter(job.function.name for job in jobs if job.rule in ("data", "features"))
    assert made == {"run": 1, "encode": 32, "reference_features": 4, "embed_captions": 1}
    assert [job.function.name for job in jobs if "imagenet_captions.csv" in str(job.files)] == ["embed_captions"]
