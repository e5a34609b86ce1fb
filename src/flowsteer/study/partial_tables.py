"""Tabulates whatever has been scored so far. It takes no lock, so it can look in on a running study."""

from flowsteer.loading import load
from flowsteer.study.plan import Plan
from flowsteer.study.schema import Config
from flowsteer.study.specs import SCORES, resolve


def tabulate(config: Config, experiments: list[str]) -> None:
    """Writes the tables, with their gaps marked, and prints how far each experiment has got."""
    plan, written = Plan(config), False
    store = plan.store
    for name in experiments:
        job = next(store.artifacts[each] for each in plan.targets(name) if "grids" in store.artifacts[each].arguments)
        rows = [entry["scores"]["$artifact"] for entry in job.arguments["entries"] if entry["index"] is not None]
        scored = {folder for folder in set(rows) if (store.root / folder / SCORES).exists()}
        if scored and not store.finished(job.folder):
            # Under the job's own name, the ledger would pass these tables off as the final ones.
            load(job.function["$code"])(store.root / job.stage / "partial", **resolve(job.arguments, store.root))
        written |= bool(scored)
        print(f"{name}: {sum(folder in scored for folder in rows):,} of {len(rows):,} rows scored", flush=True)
    if written:
        print(f"Tables: {plan.results / 'tables'}\nReport: {plan.results / 'report.html'}")
    else:
        print(f"Nothing has been scored in {plan.results} under this config, so no table was written.")
