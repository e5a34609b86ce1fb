"""Couplings, guidance and projections for conditional flows. Names load on first use, so this imports no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowsteer.energy import Energy
    from flowsteer.errors import InputError
    from flowsteer.matched import match_source
    from flowsteer.metrics.wasserstein import wasserstein2
    from flowsteer.minima import with_local_floor
    from flowsteer.models.model import Model
    from flowsteer.models.opening import open_model
    from flowsteer.pieces.facts import Setting, piece
    from flowsteer.projection import project, projected
    from flowsteer.samplers.loop import Loop
    from flowsteer.sampling import sample
    from flowsteer.storage.weights import load_network
    from flowsteer.study.launching import run
    from flowsteer.study.results import Results, open_results
    from flowsteer.transport.assignment import assign

# Once glibc has freed one block of this size, it keeps freed memory instead of returning it. Otherwise every sampling
# step has its arrays paged in afresh, which can take longer than the arithmetic. The block itself is never touched.
bytes(31 << 20)

__all__ = [
    "Energy",
    "InputError",
    "Loop",
    "Model",
    "Results",
    "Setting",
    "assign",
    "load_network",
    "match_source",
    "open_model",
    "open_results",
    "piece",
    "project",
    "projected",
    "run",
    "sample",
    "wasserstein2",
    "with_local_floor",
]

_HOMES = {
    "Energy": "energy",
    "InputError": "errors",
    "Loop": "samplers.loop",
    "Model": "models.model",
    "Results": "study.results",
    "Setting": "pieces.facts",
    "piece": "pieces.facts",
    "assign": "transport.assignment",
    "load_network": "storage.weights",
    "match_source": "matched",
    "open_model": "models.opening",
    "open_results": "study.results",
    "project": "projection",
    "projected": "projection",
    "run": "study.launching",
    "sample": "sampling",
    "wasserstein2": "metrics.wasserstein",
    "with_local_floor": "minima",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowsteer' has no attribute {name!r}")
    return getattr(import_module(f"flowsteer.{_HOMES[name]}"), name)
