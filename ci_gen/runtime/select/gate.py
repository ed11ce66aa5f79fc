"""The one required check: green only if selection succeeded and every planned job passed.

Each `CI_GATE_*` variable reads `JOB RESULT INNER...`: a job of the entry workflow, its result, and for a called
workflow, those of its own jobs that ran. GitHub calls a workflow a success even if some of its jobs were skipped.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable

from ..core import actions
from ..core.console import FAILED, OK, count, markdown
from ..core.manifest import Data


def faults(expected: Data | None, lines: Iterable[str]) -> list[str]:
    """Why the gate is red; nothing if it is green."""
    results = {words[0]: words[1:] for words in map(str.split, lines) if words}
    (selection, *_) = results.pop("select", None) or ["missing"]
    if selection != "success":
        return [f"select: {selection}, so it is not known what had to run"]
    if expected is None:
        return ["select: its output is missing or damaged (GitHub drops an output that holds a secret's text)"]
    found = []
    for job in {**expected["jobs"], **results}:
        (result, *ran), inner = results.get(job) or ["missing"], expected["jobs"].get(job)
        if result not in ("success", "skipped") or (inner is not None and result == "skipped"):
            found.append(f"{job}: {'planned, but skipped' if result == 'skipped' else result}")
        else:
            found += [f"{job}: {name} was planned, but did not run" for name in inner or () if name not in ran]
    return found


def _parse(text: str) -> Data | None:
    try:
        expected = json.loads(text)
    except ValueError:
        return None
    shape = {"jobs": dict, "count": int, "left_out": list, "left_out_count": int}
    whole = isinstance(expected, dict) and all(isinstance(expected.get(key), kind) for key, kind in shape.items())
    return expected if whole else None


def main(root: str) -> int:
    expected = _parse(os.environ.get("CI_EXPECTED", ""))
    found = faults(expected, (value for name, value in os.environ.items() if name.startswith("CI_GATE_")))
    if found or expected is None:
        verdict = "Failed"
    else:
        verdict = (
            f"Passed: {count(expected['count'], 'planned job')}" if expected["count"] else "Passed: no job had to run"
        )
    print(verdict, *(actions.command("error", fault) for fault in found), sep="\n")
    summary = [f"### {verdict}", "", *(f"- {markdown(fault)}" for fault in found)]
    if expected and expected["left_out_count"]:
        more = expected["left_out_count"] - len(expected["left_out"])
        summary += ["", f"{count(expected['left_out_count'], 'cell')} of the selected suites did not run:", ""]
        summary += [f"- {markdown(job)}: {markdown(why)}" for job, why in expected["left_out"]]
        summary += [f"- and {more} more, listed in the select job's plan"] * (more > 0)
    actions.append("GITHUB_STEP_SUMMARY", "\n".join(summary))
    return FAILED if found else OK
