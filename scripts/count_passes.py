"""Counts every pass of the `paper` presets, and writes the counts that ship with flowsteer."""

import json
import tempfile

from flowsteer.sizing.counting import count
from flowsteer.sizing.sizer import COUNTS
from flowsteer.study.config.experiments import Study
from flowsteer.study.config.reading import Typed
from flowsteer.study.plan.plan import Plan

with tempfile.TemporaryDirectory() as folder:
    plan = Plan(Study(Typed({"tier": "paper", "results_dir": folder})))
    sizer = plan.store.sizer
    sizer.known, sizer.count = {}, count
    plan.targets(plan.study.selected())
lines = [f" {json.dumps(key)}:\n  {json.dumps(counted)}" for key, counted in sorted(sizer.known.items())]
COUNTS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
