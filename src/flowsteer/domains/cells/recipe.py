"""Single-cell counts: one autoencoder for a data set, and flows in its latents."""

from collections.abc import Callable
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flowsteer.domains.base import Fit
from flowsteer.domains.cells.listing import members
from flowsteer.domains.shared.conditional_recipe import ACCURACY, HELPERS, PATH_METRICS, Conditional, ConditionalOptions
from flowsteer.domains.shared.trained import OpenSet
from flowsteer.errors import InputError
from flowsteer.pieces.catalogue import declaration_of, find
from flowsteer.pieces.code import deferred_imports
from flowsteer.pieces.facts import Metric
from flowsteer.settings import Training

with deferred_imports():
    from flowsteer.domains.cells.autoencoding import fit as fit_autoencoder
    from flowsteer.domains.cells.decoder import expression_of
    from flowsteer.domains.cells.export import CellWriter
    from flowsteer.domains.cells.latents import training_set
    from flowsteer.domains.cells.prepare import prepare
    from flowsteer.domains.cells.sampler import CellSampler
    from flowsteer.domains.cells.scorer import CellScorer
    from flowsteer.domains.cells.scvi_baseline import fit as fit_scvi

if TYPE_CHECKING:
    from flowsteer.domains.shared.case import Case
    from flowsteer.domains.shared.own_energy import Decoder

# By default, scvi-tools trains until it has seen at most 8 million cells, 128 a step.
SCVI_STEPS = 62_500
CHECKS = (
    Metric("forest_auc", "forest AUC", "lower"),
    Metric("dispersion", "dispersion"),
    Metric("detected", "genes detected"),
    Metric("correlations", "correlations", "higher"),
    Metric("marker_contrast", "marker contrast"),
)


class CellOptions(ConditionalOptions):
    """Counts are drawn with each gene's dispersion as refitted by `moments`, or as `learned`, which is CFGen's."""

    dispersion_fit: Literal["moments", "learned"] = "moments"


class Cells(Conditional[CellOptions]):
    options_schema = CellOptions
    metrics = (
        *(find("metric", name).metric for name in ("w2", "mmd", "cfgen_mmd", "spread")),
        ACCURACY,
        Metric("memorised", "memorised"),
        Metric("nearest_ratio", "nearest-cell ratio"),
        *CHECKS,
        *PATH_METRICS,
    )
    helpers = (*HELPERS, "autoencoder", "scvi")
    baselines = ("reference", "gaussian", "shuffled", "poisson", "scvi")
    replaced_by = {"dispersion_fit": "embedding"}
    exports = True

    @cached_property
    def data(self) -> Path:
        return self.prepared(prepare, dict.fromkeys(("path", "test_path", "labels"), members))

    @cached_property
    def autoencoder(self) -> Path | None:
        """A user's `embedding` takes the place of its latents."""
        if "embedding" in self.dataset.settings:
            return None
        return self.train_helper("autoencoder", fit_autoencoder, seed=0, data=self.data)

    @property
    def checks(self) -> list[str]:
        return [] if "embedding" in self.dataset.settings else [each.name for each in CHECKS]

    def scvi(self) -> Path | None:
        if "scvi" not in self.setup.helpers:
            return None
        if "embedding" in self.dataset.settings:
            raise InputError("scVI models counts, so it cannot be a baseline for an `embedding`.", about=["scvi"])
        helper = self.helper("scvi")
        if helper.network or helper.train != Training():
            raise InputError(
                "scVI keeps the defaults of scvi-tools. Only `settings: {epochs: N}` applies.", about=["scvi"]
            )
        if find_spec("scvi") is None:
            raise InputError("`helpers.scvi` needs scvi-tools. Run: pip install scvi-tools", about=["scvi"])
        settings = declaration_of(fit_scvi).check(helper.settings, "helpers.scvi")
        work = self.work(SCVI_STEPS * self.setup.compute.step_seconds)
        return self.planner.add("train", f"{self.dataset.name}-scvi", work, fit_scvi, data=self.data, **settings)

    def fit(self) -> Fit:
        if "embedding" in self.dataset.settings:
            return Fit(conditional=True)
        network = self.helper("autoencoder").network
        latent = self.network(network, "helpers.autoencoder").get("latent")
        return Fit((latent,) if latent else None, conditional=True)

    def training_set(self) -> OpenSet:
        plain = partial(training_set, data=self.data)
        return partial(plain, autoencoder=self.autoencoder) if self.autoencoder else plain

    def decoding(self) -> Callable[[], "Decoder"]:
        return partial(expression_of, data=self.data, autoencoder=self.autoencoder)

    def sampler(self) -> Callable[["Case"], "CellSampler"]:
        return partial(CellSampler, model=self.model, data=self.data)

    def judge(self) -> Callable[["Case"], "CellScorer"]:
        """It makes every check, so that all grids share their baselines."""
        return partial(CellScorer, data=self.data, checks=self.checks, scvi=self.scvi())

    def scorer(self) -> Callable[["Case"], "CellScorer"]:
        return partial(
            CellScorer,
            data=self.data,
            model=self.model,
            autoencoder=self.autoencoder,
            paths=self.paths(),
            tuned_by_w2=self.setup.metrics[0] == "w2",
            learned=self.options.dispersion_fit == "learned",
            checks=[name for name in self.checks if name in self.setup.metrics],
        )

    def writer(self) -> Callable[..., "CellWriter"]:
        learned = self.options.dispersion_fit == "learned"
        return partial(CellWriter, data=self.data, model=self.model, autoencoder=self.autoencoder, learned=learned)
