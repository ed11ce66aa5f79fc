"""Earlier passes from a results folder, for `ci-select --passed`. The folder is the user's own, so it is trusted."""

from __future__ import annotations

import os
import time

from ..core import record as records
from ..core.console import UserError
from ..core.record import Record
from .inputs import with_digests
from .manifest import Manifest
from .plan import Plan, Request
from .reuse import Result, apply, by_cell, rests_on_inputs


def reuse_from_folder(
    manifest: Manifest, request: Request, plan: Plan, root: str, head: str | None, folder: str
) -> Plan:
    if not os.path.isdir(folder):
        raise UserError(f"--passed {folder}: no such folder; name one that holds the results of earlier jobs")
    if not request.may_reuse:
        return plan
    # A full pass also serves a job that would run only a part.
    digests = with_digests(manifest, plan._replace(narrowed=set()), root, head).inputs
    if plan.jobs and not digests:
        return plan._replace(notes=[*plan.notes, "no pass is reused, as the jobs' inputs cannot be told"])
    newest = _newest(folder, time.time() - manifest.project.reuse_days * 86400)
    results = {}
    for key, jobs in by_cell(plan.jobs).items():
        suite = jobs[0].suite
        wanted = [(job.id, digests[job.id]) for job in jobs]
        found = [newest[name] for name in wanted if name in newest]
        is_whole = len(found) == len(jobs) and all(map(_is_full_pass, found)) and not records.shard_faults(found)
        if is_whole and suite.id not in plan.asked and rests_on_inputs(manifest, suite):
            results[key] = Result(True, folder)
    return apply(manifest, plan, results)


def _newest(folder: str, since: float) -> dict[tuple[str, str], Record]:
    """By job and inputs, the last record that came to a verdict."""
    loaded = (records.load(place) for place, _, names in os.walk(folder) if records.NAME in names)
    judged = [
        record
        for record in loaded
        if record
        and record.state in ("passed", "failed", "timed-out")
        and isinstance(record.ended, (int, float))
        and record.ended >= since
        and record.inputs
    ]
    return {(str(record.id), str(record.inputs)): record for record in sorted(judged, key=lambda it: it.ended or 0)}


def _is_full_pass(record: Record) -> bool:
    """Outside Actions a `uses` step is skipped, and then says why."""
    in_part = any((step.tests and step.tests.part) or (step.action and step.reason) for step in record.steps)
    return record.state == "passed" and not in_part
