"""The inverse problems' measurements, sampler and scorer, on an untrained network."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from flowsteer.domains.imaging.dataset import Images, to_levels
from flowsteer.domains.imaging.features import reference_features
from flowsteer.domains.imaging.judges import Extractor, Judges
from flowsteer.domains.imaging.judging import judge
from flowsteer.domains.imaging.prepare import prepare
from flowsteer.domains.inverse.operators import TASKS
from flowsteer.domains.inverse.problem import pose, problem_in
from flowsteer.domains.inverse.sampler import Restorer, images_support, measured, misfit
from flowsteer.domains.inverse.scorer import RestorationScorer
from flowsteer.domains.shared.case import Case, network_in
from flowsteer.domains.shared.providers import gaussian_source, network_field
from flowsteer.errors import InputError
from flowsteer.metrics.resampling import errors_of
from flowsteer.pieces.catalogue import find_ours
from flowsteer.pieces.code import Offers
from flowsteer.projection import Constraint
from flowsteer.settings import Solving
from flowsteer.steering import Steering, costs
from flowsteer.storage.weights import build_network, load_network, save_network

ROWS = torch.arange(100)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("inverse")
    prepare(root / "data", builtin="digits", size=8, channels=1, validation=100, test=200)
    for task in TASKS:
        pose(root / task, root / "data", task, 0.05, {}, {})
    networks = {
        "flow": {"kind": "flowsteer.networks.unet:UNet", "width": 4, "multipliers": [1], "blocks": 1},
        "judge": {"kind": "flowsteer.networks.convnet:ConvClassifier", "width": 4, "classes": 10},
    }
    for role, given in networks.items():
        architecture = given | {"shape": [1, 8, 8]}
        save_network(root / role, build_network(architecture), architecture, {"paired": False, "typical_speed": 10.0})
    reference_features(root / "real", root / "data", extractor="classifier", weights=root / "judge", split="test")
    return root


def steering_of(guidance, steps, **constraint):
    return Steering(find_ours("guidance", guidance), Constraint(**constraint), Solving(steps=steps))


def restore(root, task, steering, rows):
    case, data, flow = Case(0, "test", 200), root / "data", root / "flow"
    providers = {
        "field": partial(network_field, network=flow),
        "measurement": partial(measured, problem=root / task, data=data),
        "energy": misfit,
        "source": partial(gaussian_source, flow=flow),
        "support": partial(images_support, data=data),
    }
    return Restorer(case, data, flow).generate(
        steering, Offers(providers, steering=steering, case=case, rows=rows), rows
    )


def scorer_of(root, task, count=200):
    return RestorationScorer(Case(0, "test", count), root / task, root / "data", Judges({}))


@pytest.mark.parametrize("task", TASKS)
def test_the_noise_is_a_twentieth_of_the_range_and_sets_the_floor(root, task):
    problem = problem_in(root / task, root / "data")
    measurement, originals = problem.measure("test", ROWS), problem.images.pixels("test", ROWS)
    assert (measurement.observed - problem.operator.forward(originals)).std() == pytest.approx(0.1, rel=0.05)
    assert measurement.energy()(originals).mean() == pytest.approx(measurement.energy().floor, rel=0.1)
    assert torch.allclose(problem.measure("test", ROWS[[70, 3]]).observed, measurement.observed[[70, 3]], atol=1e-6)


@pytest.mark.parametrize(("guidance", "backward"), [("cov_g", 5), ("pigdm", 5), ("cov_a", 0), ("sim_a", 0), ("mc", 0)])
def test_a_step_takes_one_forward_pass_and_at_most_one_backward(root, guidance, backward):
    passes = []
    hook = network_in(root / "flow").register_forward_hook(
        lambda _, inputs, output: passes.append(output.requires_grad)
    )
    steering = steering_of(guidance, steps=5, variant="es")
    restore(root, "deblurring", steering, ROWS[:4])
    hook.remove()
    reported = costs(steering.accounts())
    assert (len(passes), sum(passes)) == (reported["network_calls"], reported["backward_calls"]) == (5, backward)


def test_the_prescribed_rate_alone_brings_the_visible_pixels_to_the_measurement(root):
    free = restore(root, "inpainting", steering_of("none", steps=32), ROWS)
    held = restore(root, "inpainting", steering_of("none", steps=32, variant="cs_strict", delta="prescribed"), ROWS)
    assert held["v"].max() < 0.01 * free["v"].min()
    problem = problem_in(root / "inpainting", root / "data")
    visible = problem.operator.forward(held["levels"] / 127.5 - 1)
    assert (visible - problem.measure("test", ROWS).observed).square().mean().sqrt() < 0.11


def test_scores_pair_each_image_with_its_own_original(root):
    scorer = scorer_of(root, "inpainting")
    levels = to_levels(Images(root / "data").pixels("test"))
    # An error of k levels in every pixel is 20 log10(255 / k) decibels.
    error = torch.tensor([5, 51], dtype=torch.uint8).repeat_interleave(100).view(-1, 1, 1, 1)
    outputs = {"levels": torch.where(levels < 128, levels + error, levels - error), "v": torch.zeros(200)}
    expected = np.mean(20 * np.log10([51, 5]))
    assert scorer.score(outputs).metrics["psnr"] == pytest.approx(expected, abs=1e-3)
    assert scorer.criterion(outputs) == pytest.approx(20 * np.log10(2) - expected, abs=1e-3)
    assert scorer.score(outputs | {"levels": levels}).metrics["psnr"] == 100


def test_a_users_mask_is_kept_and_makes_the_degraded_input(root, tmp_path):
    mask = np.zeros((8, 8), np.uint8)
    mask[:, :3] = 255
    Image.fromarray(mask).save(tmp_path / "Left.PNG")
    (tmp_path / "posed").mkdir()
    pose(tmp_path / "posed", root / "data", "inpainting", 0, {}, {"mask": tmp_path / "Left.PNG"})
    (tmp_path / "Left.PNG").unlink()
    found = dict(scorer_of(root, tmp_path / "posed", count=10**6).baselines())
    originals, degraded = (found[name].arrays["shown"] for name in ("reference", "degraded"))
    assert torch.equal(degraded[..., :3], originals[..., :3])
    assert (degraded[..., 3:] == 128).all()


def test_a_task_that_does_not_fit_the_images_is_refused(root, tmp_path):
    with pytest.raises(InputError, match="from 1 to 7"):
        pose(tmp_path, root / "data", "inpainting", 0.05, {"box": 80}, {})


def test_judging_depends_on_the_images_and_not_on_their_batches(root):
    judges = Judges({"classifier": Extractor({"test": root / "real"}, root / "judge")}, classifier=root / "judge")
    real = Images(root / "data").pixels("test")
    same = judge(judges, real.split(64), "test")
    assert same.scores.metrics["fd_classifier"] == pytest.approx(0, abs=1e-3)
    assert same.scores.metrics["precision_classifier"] == same.scores.metrics["recall_classifier"] == 1
    assert torch.equal(same.predictions, load_network(root / "judge")(real).argmax(1))
    whole, pieces = (
        judge(replace(judges, kinds=["fd"]), (-real).split(size), "test").scores.metrics for size in (200, 7)
    )
    assert list(whole) == ["fd_classifier"]
    assert whole["fd_classifier"] > 0.1
    assert pieces == pytest.approx(whole, rel=1e-4)


def test_the_errors_of_a_frechet_distance_are_those_of_judging_again_without_each_part(root):
    judges = Judges({"classifier": Extractor({"test": root / "real"}, root / "judge")}, ["fd"])
    images = -Images(root / "data").pixels("test")
    ours = judge(judges, images.split(10), "test", torch.arange(len(images))).scores.all_errors()
    again = errors_of(lambda rows: judge(judges, [images[rows]], "test").scores.metrics, len(images))
    assert ours["fd_classifier"] == pytest.approx(again["fd_classifier"], abs=1e-4) and any(ours["fd_classifier"])
