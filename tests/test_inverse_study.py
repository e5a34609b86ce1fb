"""The inverse experiment's plan, and one run of it."""

import csv

import numpy as np
import pytest
from conftest import ROOT

from flowsteer.errors import InputError
from flowsteer.study.config import read_config
from flowsteer.study.plan import Plan


def plan_of(folder, tier="smoke", **experiment):
    config = {"tier": tier, "results_dir": str(folder), "data_dir": str(folder), "experiments": {"inverse": experiment}}
    plan = Plan(read_config(config))
    plan.targets("inverse")
    return plan.store.artifacts


def made(artifacts, stage):
    return {folder for folder, each in artifacts.items() if each.stage == stage}


def cells(artifacts):
    return {cell["key"] for folder in made(artifacts, "sample") for cell in artifacts[folder].arguments["cells"]}


def test_a_new_metric_adds_its_judge_and_samples_nothing(tmp_path):
    plain, judged = (plan_of(tmp_path, metrics=["psnr", *more]) for more in ([], ["fid", "fd_dinov2", "lpips"]))
    assert cells(plain) == cells(judged)
    assert made(plain, "train") == made(judged, "train")
    assert {each.arguments.get("extractor") for each in judged.values()} == {None, "inception", "dinov2"}


def test_an_edited_kernel_samples_again_with_the_same_flow(tmp_path):
    plans = []
    for kernel in ([[1, 1]], [[1, 1]], [[1, 2]]):
        np.save(tmp_path / "kernel.npy", kernel)
        plans.append(plan_of(tmp_path, options={"task": "deblurring", "kernel": str(tmp_path / "kernel.npy")}))
    assert cells(plans[0]) == cells(plans[1])
    assert not cells(plans[0]) & cells(plans[2])
    assert made(plans[0], "train") == made(plans[2], "train")


def test_unlabelled_images_train_no_classifier(tmp_path):
    (tmp_path / "faces").mkdir()
    artifacts = plan_of(tmp_path, dataset={"path": str(tmp_path / "faces"), "size": 8, "channels": 1})
    assert [folder.split("-")[1] for folder in made(artifacts, "train")] == ["flow"]


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({"options": {"task": "denoising"}}, "super_resolution"),
        ({"options": {"mask": "no such mask.png"}}, "no such mask.png"),
        ({"options": {"mask": __file__, "box": 2}}, "either `box` or `mask`"),
        ({"guidance": ["cfg"]}, "needs a conditional model"),
    ],
)
def test_bad_settings_are_refused_before_any_job(tmp_path, experiment, message):
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path, **experiment)


def test_the_paper_plan_needs_no_data_and_has_every_published_row(tmp_path):
    artifacts = plan_of(tmp_path, "paper")
    assert len(artifacts) < 700
    (tables,) = (each for folder, each in artifacts.items() if "inverse-tables" in folder)
    names = ("dataset", "task", "coupling", "guidance", "projection")
    labels = [entry["label"] | entry["label"]["context"] for entry in tables.arguments["entries"]]
    planned = {tuple(label.get(name) for name in names) for label in labels}
    for number in (2, 4, 5):
        with (ROOT / "results" / "published" / f"lyapunov_table_{number}.csv").open(encoding="utf-8") as file:
            published = {tuple(row[name] for name in names) for row in csv.DictReader(file)}
        assert len(published) == 24
        assert published <= planned


def test_guidance_restores_what_an_unguided_flow_cannot(study):
    study.run({}, "inverse")
    unguided = study.mean("psnr", guidance="none", projection="none")
    assert study.mean("psnr", guidance="degraded") == pytest.approx(14.1, abs=0.1)
    for guidance in ("cov_a", "pigdm"):
        assert study.mean("psnr", guidance=guidance, projection="none") > unguided + 4
    assert study.mean("psnr", guidance="none", projection="cs", delta="prescribed") > unguided + 2
    assert study.mean("mean_v", guidance="mc", projection="none") < study.mean(
        "mean_v", guidance="none", projection="none"
    )
    assert len(study.rows(metric="fd_classifier", guidance="reference")) == 20
    assert "PSNR" in (study.results / "tables" / "inverse_table_2.md").read_text(encoding="utf-8")
    assert (study.results / "figures" / "inverse_figure_12.png").exists()
