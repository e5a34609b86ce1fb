"""The table of verdicts."""

from collections.abc import Sequence

from flowsteer.study.report.claims import Judged, adjusted_level
from flowsteer.study.report.render import Cell, Table
from flowsteer.study.report.table_cells import rounded

CLAIM_COLUMNS = ("claim", "paper", "experiment", "effect", "low", "high", "verdict", "remark")


def claims_table(judged: Sequence[Judged], tier: str) -> Table:
    ran = [each for each in judged if each.effect]
    level = adjusted_level(ran)
    header = ["claim", "experiment", "verdict", "metric", "claimed", "effect", "interval", "remark"]
    table = Table(f"Verdicts on the claims. Tier: {tier}.", [header], 5)
    table.notes = [
        "An effect is the mean of the paired differences within each seed.",
        f"These are {level:.2%} intervals over seeds and test points, widened for the {len(ran)} claims that ran.",
        "A claim is inconclusive if one of its runs diverged, failed, is missing or gave no finite value.",
        "A verdict holds for this tier's data and model sizes, not beyond.",
    ]
    # The user's own claims come first, and then each paper's.
    blocks: dict[str, list[list[Cell]]] = {"": []}
    for each in judged:
        claim, found, remark, numbers = each.claim, each.verdict(level), each.remark(level), {}
        if each.effect:
            low, high = each.effect.estimate.interval(level)
            numbers = rounded({"effect": each.effect.estimate.mean, "low": low, "high": high})
        table.data.append(
            {
                "claim": claim.claim,
                "paper": claim.paper,
                "experiment": each.experiment,
                **numbers,
                "verdict": found,
                "remark": remark,
            }
        )
        form = "{:+.1%}" if claim.relative else "{:+.3g}"
        edges = {"above": claim.above, "below": claim.below}
        bounds = [f"{word} {form.format(edge) if edge else 0}" for word, edge in edges.items() if edge is not None]
        shown = [form.format(value) for value in numbers.values()]
        texts = [each.metric_title, ", ".join(bounds), "".join(shown[:1]), " to ".join(shown[1:]), remark]
        named = [Cell(claim.claim), Cell(each.experiment), Cell(found, found in ("supported", "contradicted"))]
        blocks.setdefault(claim.paper, []).append([*named, *map(Cell, texts)])
    table.blocks = [block for block in blocks.values() if block]
    return table
