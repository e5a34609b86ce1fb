"""Scored rows with chosen numbers, for the tests of tables and figures."""

from flowsteer.pieces.catalogue import all_of
from flowsteer.pieces.facts import Metric
from flowsteer.study.report.ledger import About
from flowsteer.study.report.names import titles_of
from flowsteer.study.report.statistics import Run
from flowsteer.study.rows import NAMES, ScoredRow

ABOUT = About(
    name="mine",
    stem="mine",
    title="",
    family="toy",
    tier="smoke",
    datasets={name: name for name in "def"},
    fingerprints={},
    metrics={"w2": Metric("w2", "W2", "lower"), "network_calls": Metric("network_calls", "calls")},
    notes={},
    own=[],
    titles=titles_of(piece for kind in NAMES[1:] for piece in all_of(kind)),
)


def runs(values):
    return dict(enumerate(map(Run, values)))


def scored(keys, values, more=None, **fields):
    return [
        ScoredRow(
            keys=keys,
            context=[],
            seed=seed,
            grids=["main"],
            status="ok",
            metrics={"w2": value} | (more or {}),
            **fields,
        )
        for seed, value in enumerate(values)
    ]


def row(values, calls=(), baseline=False, files=None, **keys):
    """`calls` are the forward and the backward ones."""
    plain = {"dataset": "d", "coupling": "independent", "guidance": "mc", "projection": "none"}
    costs = dict(zip(("network_calls", "backward_calls"), calls, strict=False))
    return scored(plain | keys, values, costs, baseline=baseline, files=files or {})
