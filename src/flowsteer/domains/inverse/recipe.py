"""Inverse problems on images: one unconditional flow serves every task."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from flowsteer.domains.base import Fit, Provider, Work, offer
from flowsteer.domains.imaging.recipe import FEATURE_METRICS, JUDGE_HELPERS, OnImages
from flowsteer.domains.shared.trained import OpenSet
from flowsteer.domains.toy.recipe import MEAN_V
from flowsteer.errors import InputError, unknown
from flowsteer.pieces.catalogue import Piece, find
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.pieces.own import is_own
from flowsteer.pieces.values import Count, Real, Settings, Strict, Whole

with deferred_imports():
    from flowsteer.domains.inverse.export import RestorationWriter
    from flowsteer.domains.inverse.problem import pose
    from flowsteer.domains.inverse.sampler import Restorer, images_support, measured, misfit
    from flowsteer.domains.inverse.scorer import RestorationScorer
    from flowsteer.domains.shared.providers import gaussian_source, network_field, paired_support

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case

# The option that sizes each task, and the one that names a user's file in its place.
SETTINGS = {"inpainting": ("box", "mask"), "deblurring": ("std", "kernel"), "super_resolution": ("factor", None)}


def _known(task: str) -> str:
    if task not in SETTINGS and not is_own(task):
        raise InputError(f"{unknown('task', task, SETTINGS)} An operator of your own is named as file.py:name.")
    return task


class InverseOptions(Strict):
    # Without a default task, every row's label names its own.
    task: Annotated[str, AfterValidator(_known)] | None = None
    noise: Real = Field(0.05, ge=0, le=1)
    box: Count | None = None
    mask: str | None = None
    std: Real | None = Field(None, gt=0)
    kernel: str | None = None
    factor: Whole | None = Field(None, ge=2)


class Inverse(OnImages[InverseOptions]):
    options_schema = InverseOptions
    metrics = (
        Metric("psnr", "PSNR", "higher"),
        Metric("ssim", "SSIM", "higher"),
        Metric("lpips", "LPIPS", "lower"),
        MEAN_V,
        *FEATURE_METRICS,
    )
    helpers = (*JUDGE_HELPERS, "lpips", "semidiscrete")
    baselines = ("reference", "degraded")
    always = ("field", "energy", "source")
    problem_options = tuple(InverseOptions.model_fields)

    @cached_property
    def problem(self) -> Path:
        options = self.options.model_dump()
        if (task := self.options.task) is None:
            raise InputError(f"Name a task under `options`, or several under `sweep`: {', '.join(SETTINGS)}.")
        if self.operator:
            return self._own_problem(self.operator)
        size, file = SETTINGS[task]
        files = {file: self.planner.file(options[file])} if file and options[file] is not None else {}
        if files and options[size] is not None:
            raise InputError(f"Give either `{size}` or `{file}`, not both.")
        name, noise, sizes = f"{self.dataset.name}-{task}", self.options.noise, {size: options[size]}
        return self.planner.add(
            "data", name, Work(), pose, data=self.images, task=task, noise=noise, sizes=sizes, files=files
        )

    @cached_property
    def operator(self) -> Piece | None:
        """A user's own."""
        return find("operator", task) if (task := self.options.task) and is_own(task) else None

    def _own_problem(self, operator: Piece) -> Path:
        operator.declared.require([], f"The operator {operator.name}")
        code, name = self.checked(operator), f"{self.dataset.name}-{operator.label}"
        # With its hash among the arguments, `on_code_change: keep` cannot hold on to an older operator's samples.
        sizes = {"content": getattr(code, "fingerprint", "")}
        return self.planner.add(
            "data", name, Work(), pose, data=self.images, task=code, noise=self.options.noise, sizes=sizes, files={}
        )

    def is_changed(self) -> bool:
        return super().is_changed() or self.operator is not None

    def withheld(self, need: str) -> str:
        if need == "measurement" and self.operator:
            self.checked(self.operator)
            if not self.planner.learned(self.operator).get("linear", True):
                return f"a linear operator, and {self.operator.label} is not linear"
        if need == "measurement" and self.added_energy:
            return "the measurement to be all that steers, and would leave out your `energy`"
        return super().withheld(need)

    def fit(self) -> Fit:
        return Fit(self.pixel_shape)

    def data_facts(self) -> Settings | None:
        return {"shape": self.pixel_shape} if self.pixel_shape else None

    def pairing_offers(self) -> set[str]:
        return {"potential"}

    def training_set(self) -> OpenSet:
        return self.pixel_set(labelled=False)

    def sampler(self) -> Callable[["Case"], "Restorer"]:
        return partial(Restorer, data=self.images, flow=self.flow)

    def writer(self) -> Callable[..., "RestorationWriter"]:
        return partial(RestorationWriter, problem=self.problem, data=self.images)

    def judge(self) -> Callable[["Case"], "RestorationScorer"]:
        """Restored images are compared with their own originals."""
        perceptual = "lpips" in self.setup.metrics
        return partial(
            RestorationScorer,
            problem=self.problem,
            data=self.images,
            judges=self.judges(["test", "validation"], limit=self.setup.sample.count),
            perceptual=perceptual,
            lpips_weights=self.weights_of("lpips") if perceptual else None,
        )

    @offer
    def field(self) -> Provider:
        return partial(network_field, network=self.flow)

    @offer
    def measurement(self) -> Provider:
        return partial(measured, problem=self.problem, data=self.images)

    @offer
    def energy(self) -> Provider:
        return misfit

    @offer
    def source(self) -> Provider:
        return partial(gaussian_source, flow=self.flow)

    @offer
    def support(self) -> Provider:
        if self.pairing.paired:
            return partial(paired_support, flow=self.flow)
        return partial(images_support, data=self.images)
