"""Expands a grid into rows, and refuses impossible ones by name."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any

from flowsteer.domains.base import Choice, Domain, Provider
from flowsteer.domains.registry import domain_named
from flowsteer.domains.setup import Sampling
from flowsteer.domains.shared.trained import uses_ot_batch
from flowsteer.errors import InputError
from flowsteer.pieces.catalogue import Piece, built_in, control, declaration_of, find
from flowsteer.pieces.code import Code, deferred_imports
from flowsteer.pieces.values import Settings, Strict, validate
from flowsteer.settings import Solving, Training
from flowsteer.sizing.loads import Effort
from flowsteer.study.config.experiments import Part, Resolved
from flowsteer.study.plan.methods import KINDS, SOLVER_SETTINGS, Method, Methods
from flowsteer.study.plan.own_model import Lacking, check_energy_is_used, coupling_of, remarks_on
from flowsteer.study.plan.own_pieces import files_among
from flowsteer.study.plan.sampler_rows import crossed, lacked
from flowsteer.study.plan.searches import axes_of, searches_for
from flowsteer.study.plan.store import Store
from flowsteer.study.rows import NAMES, Draw, Search, Steered

with deferred_imports():
    from flowsteer.study.run.samples import Samples

MOST_ROWS = 200_000
PAIRING_OFFERS = {"noise", "data", "generator"}
PAIRING_NEEDS = {"condition": "labels or conditions", "potential": "a Gaussian source"}
AnyDomain = Domain[Any]


@dataclass(frozen=True, eq=False)
class Row:
    """`searches` settle its tuned settings, on the seed of `tuner`."""

    part: Part
    keys: dict[str, Any]
    context: list[str]
    domain: AnyDomain
    draw: Draw
    searches: list[Search]
    tuner: AnyDomain
    effort: Effort
    yardstick: bool


class GridRows:
    """`left_out` are the preset's methods that cannot run with what the user brought, each with what it lacks."""

    def __init__(self, store: Store, resolved: Resolved, part: Part) -> None:
        self.store, self.part, self.grid, self.kind = store, part, part.grid, domain_named(part.grid.domain)
        self.methods = Methods(resolved, self.grid, self.kind)
        self.resolved, self.left_out = resolved, dict[str, str]()
        check_energy_is_used(resolved)
        self.defaults = dict(self.kind.options_schema())
        fewest, most = self.kind.counts
        for name, count in (("sample", self.grid.sample.count), ("tuning", self.grid.tuning.count)):
            if not fewest <= count <= most:
                fault = f"{name}.count has to be at least {fewest} and at most {most:,} in this domain, not {count:,}."
                raise InputError(fault, about=[name, "count"])
        self._options: dict[str, Strict] = {}
        self._solvings: dict[str, Solving] = {}
        self._domains: dict[object, AnyDomain] = {}
        self._steered: dict[object, tuple[str, Steered]] = {}

    def __iter__(self) -> Iterator[Row]:
        grid, methods = self.grid, self.methods.by_kind
        # Every table starts from the unguided row.
        pairs = dict.fromkeys([(control("guidance").name, control("projection").name)])
        for name in grid.guidance:
            projections = crossed(methods["guidance"][name].piece, "projection", grid.projections)
            pairs |= dict.fromkeys(product([name], projections))
        size = len(pairs) * len(grid.couplings) * len(grid.seeds) * prod(map(len, grid.sweep.values()))
        if size > MOST_ROWS:
            raise InputError(f"A grid of up to {size:,} rows is past the limit of {MOST_ROWS:,}. Split or thin it.")
        for coupling, (guidance, projection) in product(self._couplings(), pairs):
            trio = coupling, methods["guidance"][guidance], methods["projection"][projection]
            swept = {name: values for name, values in grid.sweep.items() if self._applies(name, *trio)}
            swept |= {"solver": crossed(trio[1].piece, "solver", swept["solver"])} if "solver" in swept else {}
            for values in product(*swept.values()):
                try:
                    yield from self._rows(*trio, dict(zip(swept, values, strict=True)))
                except Lacking as lacking:
                    if not lacking.is_presets:
                        raise
                    self.left_out[lacking.label] = lacking.what

    def remarks(self) -> list[str]:
        """For below the experiment's tables, once the rows have been made."""
        return remarks_on(self.grid, self.left_out)

    def _couplings(self) -> list[Method]:
        """A user's model has one, whatever the preset compares."""
        methods = self.methods.by_kind["coupling"]
        if self.grid.model is None:
            return [methods[name] for name in self.grid.couplings]
        plain = self._domain(self._options_at({}, []), methods[control("coupling").name], {}, None, 0)
        piece = coupling_of(self.resolved, plain.stated_coupling())
        names = {name: name for name in piece.declared.settings}
        return [methods.get(piece.name) or Method(piece, piece.label, {}, {}, {}, names)]

    def _applies(self, name: str, coupling: Method, guidance: Method, projection: Method) -> bool:
        if any(name in each.swept.values() for each in (coupling, guidance, projection)):
            return True
        if name in self.kind.for_paired:
            return not coupling.piece.facts.control
        if name in self.defaults:
            replaced = self.kind.replaced_by.get(name) in self.part.dataset.settings
            return not replaced and self.kind.only_for.get(name) in (*guidance.piece.declared.needs, None)
        return uses_ot_batch(coupling.piece) and not self.grid.model if name == "ot_batch" else name in SOLVER_SETTINGS

    def _rows(self, coupling: Method, guidance: Method, projection: Method, swept: Settings) -> Iterator[Row]:
        """One for each seed."""
        options = self._options_at(
            swept, [name for name in self.defaults if self._applies(name, coupling, guidance, projection)]
        )
        solving = self._solving_at(swept)
        paired, guiding, projecting = (each.settings(swept) for each in (coupling, guidance, projection))
        solver = self._solver(solving, guidance, guiding)
        domains = [self._domain(options, coupling, paired, swept.get("ot_batch"), seed) for seed in self.grid.seeds]
        self._check_sound(domains[0], solving, guidance, guiding, projection)

        context = {name: value for name, value in options if name in swept or value != self.defaults[name]}
        shown = coupling.shown(paired) | guidance.shown(guiding) | projection.shown(projecting)
        shown |= {name: context.pop(name) for name in (*self.kind.only_for, *self.kind.for_paired) if name in context}
        shown |= {"ot_batch": domains[0].setup.train.ot_batch} if "ot_batch" in swept else {}
        context |= {"solver": solver.label} if solver.facts.adaptive else {"steps": solving.steps}
        stated = [name for name in SOLVER_SETTINGS if name in swept or (name == "solver" and not solver.facts.control)]
        context |= {name: solver.label if name == "solver" else getattr(solving, name) for name in stated}
        axes = axes_of("guiding", guidance), axes_of("projecting", projection)
        tuned = {"tuned": "+".join(axis.name for axis in axes[0] + axes[1])} if any(axes) else {}
        names = dict(
            zip(NAMES, (self.part.dataset.name, coupling.label, guidance.label, projection.label), strict=True)
        )
        keys, effort = names | context | shown | tuned, _effort(solving, solver, guidance.piece, guiding)

        searches: list[Search] = []
        for domain in domains:
            draw = self._draw(domain, solving, guidance, guiding, projection, projecting)
            if domain is domains[0] or self.grid.tuning.seeds == "each":
                plain = self.methods.by_kind["projection"][control("projection").name]
                unprojected = partial(self._draw, domain, solving, guidance, guiding, plain, {})
                searches = searches_for(draw, unprojected, guidance, projection, joint=self.grid.tuning.joint)
                tuner = domain
            yield Row(
                self.part, keys, list(context), domain, draw, searches, tuner, effort, guidance.piece.facts.yardstick
            )

    def _check_sound(
        self, domain: AnyDomain, solving: Solving, guidance: Method, guiding: Settings, projection: Method
    ) -> None:
        piece, name = guidance.piece, self.part.dataset.name
        if what := lacked(domain, solving, guidance, guiding, projection.piece):
            fault = f"The guidance {piece.name} cannot run on {name}: it needs {what}."
            raise Lacking(fault, piece.name, piece.label, what, "guidance" not in self.resolved.listed)
        for option in (each for each in self.kind.for_paired if getattr(domain.options, each) != self.defaults[each]):
            value = getattr(domain.options, option)
            if what := domain.withheld(value):
                label = f"{option} = {value}"
                raise Lacking(f"{label} needs {what}.", option, label, what, option not in self.resolved.typed)

    def _options_at(self, swept: Settings, applying: list[str]) -> Strict:
        given = self.grid.options | {name: swept[name] for name in applying if name in swept}
        if (key := repr((given, applying))) not in self._options:
            unused = {name: value for name, value in self.defaults.items() if name not in applying}
            self._options[key] = validate(self.kind.options_schema, given, "options").model_copy(update=unused)
        return self._options[key]

    def _solving_at(self, swept: Settings) -> Solving:
        given = {name: swept[name] for name in SOLVER_SETTINGS if name in swept}
        if (key := repr(given)) not in self._solvings:
            sampling = validate(Sampling, dict(self.grid.sample) | given, "sweep")
            self._solvings[key] = Solving(**{name: getattr(sampling, name) for name in Solving.model_fields})
        return self._solvings[key]

    def _solver(self, solving: Solving, guidance: Method, guiding: Settings) -> Piece:
        solver, piece = find("solver", solving.solver), guidance.piece
        if self.kind.solvers and solver.name not in self.kind.solvers:
            raise InputError(f"This domain samples with {' or '.join(self.kind.solvers)} only.", about=[solver.name])
        values = {name: [value] for name, value in guiding.items()} | guidance.tuned
        stateful = any(piece.declared.settings[name].facts.stateful and any(each) for name, each in values.items())
        if (stateful and solver.facts.calls > 1) or (solver.facts.adaptive and (stateful or not piece.facts.smooth)):
            fault = f"{piece.name} with these settings changes from call to call, so it cannot use {solver.name}."
            raise InputError(fault, about=[solver.name])
        return solver

    def _domain(self, options: Strict, coupling: Method, paired: Settings, ot_batch: object, seed: int) -> AnyDomain:
        if (key := (options, coupling, repr(paired), ot_batch, seed)) not in self._domains:
            setup = self.grid
            if ot_batch is not None:
                train = validate(Training, dict(setup.train) | {"ot_batch": ot_batch}, "sweep")
                setup = setup.model_copy(update={"train": train})
            domain = self.kind(Choice(self.store, setup, self.part.dataset, coupling.piece, paired, seed), options)
            on_offer = PAIRING_OFFERS | domain.pairing_offers()
            for need in (need for need in coupling.piece.declared.needs if need not in on_offer):
                raise self._lacking(coupling.piece, PAIRING_NEEDS.get(need, repr(need)), on_offer)
            self._domains[key] = domain
        return self._domains[key]

    def _draw(
        self,
        domain: AnyDomain,
        solving: Solving,
        guidance: Method,
        guiding: Settings,
        projection: Method,
        projecting: Settings,
    ) -> Draw:
        key, steered = self._steer(domain, solving, guidance, projection)
        neutral = guidance.piece.neutral
        if (
            not guidance.piece.own
            and not guidance.tuned
            and any(guiding.get(name) == neutral[name] for name in neutral)
        ):
            # At its neutral value it is plain sampling, and shares those samples.
            plain = self.methods.by_kind["guidance"][control("guidance").name]
            return Draw(*self._steer(domain, solving, plain, projection), {}, projecting)
        return Draw(key, steered, guiding, projecting)

    def _steer(self, domain: AnyDomain, solving: Solving, guidance: Method, projection: Method) -> tuple[str, Steered]:
        if (key := (id(domain), id(solving), guidance, projection)) not in self._steered:
            offers: dict[str, Provider] = {}
            for need in (*domain.always, "own_energy"):
                _provide(domain, need, offers)
            for piece in (guidance.piece, projection.piece):
                for need in piece.declared.needs:
                    if (what := domain.withheld(need)) or not _provide(domain, need, offers):
                        what = what or (find("need", need).facts.title if need in built_in("need") else repr(need))
                        is_presets = domain.is_changed() and KINDS[piece.kind] not in self.resolved.listed
                        raise self._lacking(piece, what, _on_offer(domain), is_presets)
            methods = self._code(domain, guidance), self._code(domain, projection)
            solver = domain.checked(find("solver", solving.solver))
            steered = Steered(_planned(domain, "sampler"), offers, *methods, solver, solving, domain.choice.seed)
            self._steered[key] = self.store.identity([steered, Samples])[0], steered
        return self._steered[key]

    def _code(self, domain: AnyDomain, method: Method) -> Code:
        """A user's piece is tried with its fixed settings, and with a first value of any that has no default."""
        if not (piece := method.piece).own:
            return piece.code
        varied = {setting: self.grid.sweep[name] for setting, name in method.swept.items()} | method.tuned
        varied |= {name: [each.value_at(0.5)] for name, each in method.ranged.items()}
        firsts = {name: values[0] for name, values in varied.items() if name not in piece.declared.defaults}
        given = {**piece.declared.check(firsts, piece.name), **method.fixed}
        given = {name: value for name, value in given.items() if name not in piece.ours}
        return self.store.checked(piece, domain.fit(), given, [*self.grid.files, *files_among([varied])])

    def _lacking(self, piece: Piece, what: str, on_offer: set[str], is_presets: bool = False) -> Lacking:
        advice = " A method's settings go after a * in its signature." if piece.own else ""
        return Lacking(
            f"The {piece.kind} {piece.name} cannot run on {self.part.dataset.name}: it needs {what}. "
            f"On offer there: {', '.join(sorted(on_offer))}.{advice}",
            piece.name,
            piece.label,
            what,
            is_presets,
        )


def _planned(domain: AnyDomain, method: str, *arguments: str) -> Any:
    """Many rows share one domain, and what it returns is then hashed once."""
    if (key := f"{method}{arguments}") not in vars(domain):
        vars(domain)[key] = getattr(domain, method)(*arguments)
    return vars(domain)[key]


def _provide(domain: AnyDomain, need: str, offers: dict[str, Provider]) -> bool:
    """Adds the provider of a need, and of the other offers that it needs. False if the need cannot be met."""
    if need == "loop":
        return domain.takes_samplers()
    if need in offers:
        return True
    if need in domain.offer_names():
        if (provider := _planned(domain, "provider", need)) is None:
            return False
        # What it needs besides, the sampler gives.
        for each in declaration_of(provider).needs:
            if each in domain.offer_names():
                _provide(domain, each, offers)
    elif need in built_in("need"):
        provider = built_in("need")[need]
        if not all(each == "key" or _provide(domain, each, offers) for each in declaration_of(provider).needs):
            return False
    else:
        return False
    offers[need] = provider
    return True


def _on_offer(domain: AnyDomain) -> set[str]:
    offers: dict[str, Provider] = {}
    for need in built_in("need"):
        with suppress(InputError):
            _provide(domain, need, offers)
    return {need for need in offers.keys() & built_in("need").keys() if not domain.withheld(need)}


def _effort(solving: Solving, solver: Piece, guidance: Piece, settings: Settings) -> Effort:
    repeats = prod(value for name, value in settings.items() if guidance.declared.settings[name].facts.multiplies_cost)
    calls, backward = (
        solving.steps * solver.facts.calls * each for each in (guidance.facts.calls, guidance.facts.backward)
    )
    return Effort(solving, repeats, calls, backward, guidance.declared.needs, settings)
