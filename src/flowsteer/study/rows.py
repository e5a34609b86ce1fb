"""Expands a grid into rows, refusing impossible ones by name. A row's `cell` is all that sampling it takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from itertools import product
from math import prod
from typing import Any

from flowsteer.errors import InputError, unknown
from flowsteer.study import catalogue
from flowsteer.study.catalogue import Method
from flowsteer.study.declarations import REQUIRED
from flowsteer.study.fingerprints import digest
from flowsteer.study.recipes.base import Choice, Recipe, uses_ot_batch
from flowsteer.study.schema import Grid, Sampling, Training, validate
from flowsteer.study.setting_checks import SOLVER_SETTINGS, check_grid, check_values
from flowsteer.study.specs import identity
from flowsteer.study.store import Shared, Store, code

DOMAINS = ("toy", "energy_matching", "gmm40", "cells", "inverse", "class_images", "text_images", "locomotion")
ALWAYS_SHOWN = ("scale", "w", "delta")
PAIRING_OFFERS = {"noise", "data", "generator"}
MOST_ROWS = 200_000
NEEDS = {
    "energy": "an energy",
    "measurement": "a linear measurement",
    "unconditional": "a conditional model",
    "weak": "a conditional model",
    "condition": "labels or conditions",
    "exact_field": "a closed-form field",
    "decoy": "a built-in task's decoy energy",
    "support": "unconditional data to average over",
    "potential": "a Gaussian source",
    "correction": "an energy that all samples share",
    "log_partition": "an energy that all samples share",
}
Values = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """`label` names it in tables. `tuning` is the search that settles its remaining settings, if there is one."""

    label: Values
    cell: Values
    judges: Shared
    tuning: Shared | None
    choice: Choice
    passes: float


@cache
def recipe_of(domain: str) -> Recipe:
    if domain not in DOMAINS:
        raise unknown("domain", domain, DOMAINS)
    return import_module(f"flowsteer.study.recipes.{domain}").RECIPE


class GridRows:
    def __init__(self, store: Store, grid: Grid, datasets: Mapping[str, Values]) -> None:
        self.store, self.grid, self.datasets, self.recipe = store, grid, datasets, recipe_of(grid.domain)
        check_grid(grid, self.recipe)
        self.defaults = self.recipe.options().model_dump()
        self.machinery = {"stage": code("flowsteer.study.stages.sampling:run"), "sampler": code(self.recipe.sampler)}
        self._machinery_hash = digest(identity(self.machinery))
        self._artifacts: dict[str, tuple[Shared, Shared, str]] = {}

    def __iter__(self) -> Iterator[Row]:
        grid = self.grid
        # Every table starts from the unguided row.
        methods = dict.fromkeys([("none", "none"), *product(grid.guidance, grid.projections)])
        crossed: list[list[Any]] = [grid.datasets, grid.couplings, grid.seeds, *grid.sweep.values()]
        size = len(methods) * prod(map(len, crossed))
        if size > MOST_ROWS:
            raise InputError(f"A grid of up to {size:,} rows is past the limit of {MOST_ROWS:,}. Split or thin it.")
        for dataset, coupling, (guidance, projection) in product(grid.datasets, grid.couplings, methods):
            trio = catalogue.coupling(coupling), catalogue.guidance(guidance), catalogue.projection(projection)
            swept = {name: values for name, values in grid.sweep.items() if self._applies(name, dataset, *trio)}
            for values in product(*swept.values()):
                yield from self._rows(dataset, *trio, dict(zip(swept, values, strict=True)))

    def _applies(self, name: str, dataset: str, coupling: Method, guidance: Method, projection: Method) -> bool:
        if self.recipe.replaced_by.get(name) in self.datasets[dataset]:
            return False
        if name in self.defaults:
            return self.recipe.only_for.get(name, "field") in (*guidance.declared.needs, "field")
        if name == "ot_batch":
            return uses_ot_batch(coupling)
        owners = [method for method in (coupling, guidance, projection) if name in method.declared.types]
        return name in SOLVER_SETTINGS or any(name not in self.grid.methods.get(each.name, {}) for each in owners)

    def _settle(self, method: Method, swept: Values, *, tunable: bool = True) -> tuple[Values, dict[str, list]]:
        """A method's fixed settings, and the values to try for those that are tuned."""
        declared, own = method.declared, self.grid.methods.get(method.name, {})
        given = {name: value for name, value in swept.items() if name in declared.types} | own
        tried = {
            name: values
            for name, values in self.grid.tune.items()
            if tunable and name in declared.types and name not in given
        }
        tried |= {name: values for name, values in own.items() if isinstance(values, list)}
        fixed = declared.check({name: value for name, value in given.items() if name not in tried}, method.name)
        declared.require([*fixed, *tried], method.name)
        tried = {
            name: [declared.check({name: each}, method.name)[name] for each in values] for name, values in tried.items()
        }
        for name, value in [*fixed.items(), *((name, each) for name, values in tried.items() for each in values)]:
            check_values(method, name, value)
        defaults = {
            name: value for name, value in declared.defaults.items() if name not in tried and value is not REQUIRED
        }
        return defaults | fixed, tried

    def _rows(self, dataset: str, coupling: Method, guidance: Method, projection: Method, swept: Values) -> list[Row]:
        """One for each seed."""

        def among(names: Any) -> Values:
            return {name: value for name, value in swept.items() if name in names}

        options = validate(self.recipe.options, self.grid.options | among(self.defaults), "options").model_dump()
        options |= {
            name: self.defaults[name]
            for name in options
            if not self._applies(name, dataset, coupling, guidance, projection)
        }
        sampling, train = self.grid.sample, self.grid.train
        if of_solver := among(SOLVER_SETTINGS):
            sampling = validate(Sampling, sampling.model_dump() | of_solver, "sweep")
        if "ot_batch" in swept:
            train = validate(Training, train.model_dump() | among(["ot_batch"]), "sweep")
        paired = self._settle(coupling, swept, tunable=False)[0]
        (guiding, first), (projecting, then) = self._settle(guidance, swept), self._settle(projection, swept)
        definition = {key: value for key, value in self.datasets[dataset].items() if key != "title"}
        needs = frozenset(guidance.declared.needs + projection.declared.needs)
        choice = Choice(self.store, self.grid, dataset, definition, options, coupling, paired, train, 0, needs)
        if sampling.solver != "euler" and (
            guiding.get("momentum") or (guidance.name, sampling.solver) == ("sim_mc", "dopri5")
        ):
            raise InputError(
                f"{guidance.name} with these settings changes from call to call, so it cannot use {sampling.solver}."
            )
        solver = {name: getattr(sampling, name) for name in SOLVER_SETTINGS}
        context = {name: value for name, value in options.items() if name in swept or value != self.defaults[name]}
        context |= {"solver": "dopri5"} if sampling.solver == "dopri5" else {"steps": sampling.steps}
        context |= {
            name: value
            for name, value in solver.items()
            if name in swept or (name, value) in (("solver", "midpoint"), ("solver", "heun"))
        }
        shown = {
            name: value
            for name, value in (paired | guiding | projecting).items()
            if name in swept or name in ALWAYS_SHOWN
        }
        shown |= {name: context.pop(name) for name in self.recipe.only_for if name in context}
        shown |= {"ot_batch": train.ot_batch} if "ot_batch" in swept else {}
        names = {
            "dataset": dataset,
            "coupling": coupling.label,
            "guidance": guidance.label,
            "projection": projection.label,
        }
        label = names | {"context": context, "settings": shown, "tuned": [*first, *then]}
        passes = guiding.get("candidates", 1) * (
            3 if guidance.name in ("cov_g", "pigdm") else 1 + ("w" in guidance.declared.types)
        )
        rows: list[Row] = []
        solving = Shared(sampling.model_dump(exclude={"count", "block", "shards"}))
        tuning = None
        for seed in self.grid.seeds:
            choice = replace(choice, seed=seed)
            cell, judges = self._cell(choice, solving, guidance, guiding, projection, projecting)
            if (first or then) and (not rows or self.grid.tuning.seeds == "each"):
                searches = [{"cell": cell, "guiding": first, "projecting": then}]
                if first and projection.name != "none" and not self.grid.tuning.joint:
                    plain = self._cell(choice, solving, guidance, guiding, catalogue.projection("none"), {})[0]
                    searches = [{"cell": plain, "guiding": first, "projecting": {}}, searches[0] | {"guiding": {}}]
                tuning = Shared(searches=searches, count=self.grid.tuning.count)
            own = label | {"context": dict(context), "seed": seed}
            rows.append(Row(own, cell, judges, tuning, choice, passes * sampling.steps))
        return rows

    def _cell(
        self,
        choice: Choice,
        solving: Shared,
        guidance: Method,
        guiding: Values,
        projection: Method,
        projecting: Values,
    ) -> tuple[Values, Shared]:
        parts, judges, parts_hash = self._artifacts_for(choice, guidance, projection)
        if guiding.get("w") == 1 and not guidance.own:
            # At w = 1 it is plain conditional sampling, and shares those samples.
            guidance, guiding = catalogue.guidance("none"), {}
            parts, judges, parts_hash = self._artifacts_for(choice, guidance, projection)
        fixed: Values = {
            "options": dict(choice.options),
            "seed": choice.seed,
            "guidance": code(guidance.declared.entry),
            "projection": code(projection.declared.entry) if projection.own else projection.name,
            "sampling": solving,
            **self.machinery,
        }
        methods = fixed["guidance"]["hash"], identity(fixed["projection"])
        key = digest([parts_hash, choice.options, choice.seed, methods, solving.examined[0], self._machinery_hash])
        return fixed | {"key": key, "parts": parts, "guiding": guiding, "projecting": projecting}, judges

    def _artifacts_for(self, choice: Choice, guidance: Method, projection: Method) -> tuple[Shared, Shared, str]:
        needs = frozenset(guidance.declared.needs + projection.declared.needs)
        varied = (choice.options, choice.coupling.name, choice.coupling_settings, choice.train.ot_batch, choice.seed)
        key = repr((choice.dataset_name, *varied, sorted(needs)))
        if key not in self._artifacts:
            choice = replace(choice, needs=needs)
            offers = self.recipe.offers(choice)
            for kind, method in (("coupling", choice.coupling), ("guidance", guidance), ("projection", projection)):
                for need in method.declared.needs:
                    if need not in offers | (PAIRING_OFFERS if kind == "coupling" else set()):
                        raise InputError(
                            f"The {kind} {method.name} cannot run on {choice.dataset_name}: it needs "
                            f"{NEEDS.get(need, repr(need))}. On offer there: {', '.join(sorted(offers))}. "
                            "A method's settings go after a * in its signature."
                        )
            parts = self.recipe.parts(choice)
            self._artifacts[key] = Shared(parts), Shared(self.recipe.judges(choice)), digest(identity(parts))
        return self._artifacts[key]
