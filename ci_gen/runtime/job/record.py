"""A job's first record, and the folder that holds it."""

from __future__ import annotations

import os
import shlex

from ..core.cells import arguments, job_folder, with_shard
from ..core.console import UserError
from ..core.manifest import HOME
from ..core.record import NAME, VERSION, JobState, Record, StepRecord, StepState
from ..core.saved_plan import Shard
from .definition import Job, Step

ONLY_IN_ACTIONS = "only a workflow runs it"
UNJUDGED = "only a workflow can judge its `if`"
KILLED = "it was stopped before it could finish"
# What becomes of a job whose step ends so.
JOB_STATES: dict[StepState, JobState] = {"failed": "failed", "timed-out": "timed-out", "cancelled": "cancelled"}


def new_record(job: Job) -> Record:
    """Until it is replaced, it reads as that of a job that was killed."""
    definition = job.definition
    script = [f"{HOME}/{definition.scripts[-1]}"] if definition.scripts else []
    return Record(
        version=VERSION,
        id=job.id,
        state="cancelled",
        cause="running",
        reason=KILLED,
        component=definition.suite.partition("/")[0],
        suite=definition.id.rpartition("/")[2],
        host=definition.host.name,
        labels=definition.host.labels,
        matrix=job.cell,
        advisory=definition.advisory,
        reproduce=shlex.join([*script, *arguments(with_shard(job.cell, job.shard))]) if script else "",
        steps=tuple(_pending(job, step) for step in definition.steps),
        shard=Shard(job.shard, definition.shards) if job.shard else None,
        override=definition.override,
    )


def _pending(job: Job, step: Step) -> StepRecord:
    if not step._replace(action="").runs_in(job.cell):
        return StepRecord(step.name, "skipped")
    if step.action:
        return StepRecord(step.name, "skipped", UNJUDGED if step.conditional else ONLY_IN_ACTIONS, action=step.action)
    return StepRecord(step.name, "not-run")


def with_step(record: Record, position: int, step: StepRecord) -> Record:
    """Positions count from 1."""
    return record._replace(steps=(*record.steps[: position - 1], step, *record.steps[position:]))


def fresh_folder(results: str, job_id: str) -> str:
    """The job's folder, emptied of its last run."""
    folder = os.path.join(results, job_folder(job_id))
    if os.path.isfile(os.path.join(folder, NAME)):
        import shutil

        shutil.rmtree(folder)
    os.makedirs(folder, exist_ok=True)
    if os.listdir(folder):
        raise UserError(f"{folder} holds files that no job wrote; choose another folder with --results")
    return folder
