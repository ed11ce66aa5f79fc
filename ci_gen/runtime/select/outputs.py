"""The select job's two outputs. They hold only names from the specs, so their size does not follow the diff."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable

from ..core.cells import Cell, with_shard
from ..core.codec import encode
from ..core.console import some
from .expected import Expected, Note, Wanted
from .manifest import Manifest
from .plan import Job, Omitted, Plan

MAX_NOTES = 20_000  # characters in each of three lists; the gate gets them in one environment variable
MAX_FAILED = 10


def outputs(manifest: Manifest, plan: Plan) -> dict[str, str]:
    """`plan` starts the GitHub jobs and fills their matrices; `expected` tells the gate what must have passed."""
    by_github_job: dict[str, list[Job]] = {}
    for job in plan.jobs:
        by_github_job.setdefault(job.stage.job, []).append(job)
    start: dict[str, object] = {}
    called: dict[str, dict[str, object]] = {}
    wanted = []
    for name, jobs in by_github_job.items():
        stage, caller = jobs[0].stage, manifest.components[jobs[0].suite.component].caller
        entries = [matrix_entry(job) for job in jobs]
        (called.setdefault(caller, {}) if caller else start)[name] = {"include": entries} if entries[0] else True
        skippable = some(list(dict.fromkeys(job.suite.id for job in jobs))) if stage.conditional else ""
        shards = dict(Counter(job.suite.id for job in jobs if job.shard and job.suite.blocks))
        wanted.append(Wanted(caller or name, name if stage.reports else "", len(jobs), skippable, shards))
    blocking = [omitted for omitted in plan.held if omitted.job.suite.blocks]
    expected = Expected(
        jobs=tuple(wanted),
        held=_by_reason(blocking),
        offline=_by_reason(omitted for omitted in plan.left_out if omitted.cause == "offline"),
        left_out=_notes(plan.left_out),
        left_out_count=len(plan.left_out),
        reused=_notes(plan.reused),
        reused_count=len(plan.reused),
        failed=_notes(plan.failed[:MAX_FAILED]),
    )
    values = {"plan": {**start, **called}, "expected": encode(expected, defaults=False)}
    return {name: json.dumps(value, separators=(",", ":")) for name, value in values.items()}


def matrix_entry(job: Job) -> Cell:
    if job.stage.shared:
        return {"job": job.id}
    return with_shard((job.suite.typed_cells or job.suite.cells)[job.number], job.shard)


def _by_reason(omitted: Iterable[Omitted]) -> dict[str, int]:
    return dict(Counter(entry.reason for entry in omitted))


def _notes(omitted: Iterable[Omitted]) -> tuple[Note, ...]:
    notes, size = [], 0
    for entry in sorted(omitted, key=lambda entry: entry.cause != "offline"):
        note = Note(entry.job.id, entry.reason, entry.url)
        size += len(json.dumps(note._asdict()))
        if size > MAX_NOTES:
            break
        notes.append(note)
    return tuple(notes)
