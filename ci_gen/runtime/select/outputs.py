"""The select job's two outputs. They hold only names from the specs, so their size does not follow the diff."""

from __future__ import annotations

import json

from ..core.manifest import Data
from .plan import Plan

MAX_LEFT_OUT = 20_000  # characters; the gate gets them in one environment variable


def outputs(plan: Plan) -> dict[str, str]:
    """`plan` starts the GitHub jobs and fills their matrices; `expected` tells the gate what must have passed."""
    start: Data = {}
    expected: dict[str, list[str] | None] = {}
    for job in plan.jobs:
        unit = next(unit for unit in job.suite["units"] if job.number < unit["end"])
        entries = start.setdefault(unit["caller"], {}) if unit["caller"] else start
        if unit["legs"] == "fixed":
            entries[unit["name"]] = True
        else:
            entries.setdefault(unit["name"], []).append({"job": job.id} if unit["legs"] == "ids" else job.cell)
        # By job of the entry workflow: the inner jobs that must have run, or None if it may be skipped.
        outer = unit["caller"] or unit["name"]
        inner = expected.setdefault(outer, None) or []
        if not unit["conditional"]:
            expected[outer] = inner + [unit["name"]] * (unit["reports"] and unit["name"] not in inner)
    left_out, size = [], 0
    for job, why in plan.left_out:
        size += len(json.dumps([job.id, why]))
        if size <= MAX_LEFT_OUT:
            left_out.append([job.id, why])
    gate = {"jobs": expected, "count": len(plan.jobs), "left_out": left_out, "left_out_count": len(plan.left_out)}
    return {name: json.dumps(value, separators=(",", ":")) for name, value in (("plan", start), ("expected", gate))}
