"""A job's dealings with the workflow that runs it: its names, its actions' outcomes, and its record for the gate."""

from __future__ import annotations

import os
import shutil
import sys

from ..core import actions
from ..core.cells import flatten, job_folder, variable
from ..core.manifest import HOME
from ..core.record import NAME, SECONDS_NAME, Record, StepState
from .definition import Job
from .record import JOB_STATES, with_step

# Folders under $RUNNER_TEMP.
RESULTS, BUILDS, PLAN, FOR_GATE = "ci-jobs", "ci-builds", "ci-plan", "ci-gate"
_STATES: dict[str, StepState] = {"success": "passed", "failure": "failed", "cancelled": "cancelled"}


def announce(job: Job) -> None:
    """Tell the `start` and `finish` actions what to fetch and keep, and later steps which Python we run on."""
    names = {"CI_GEN_JOB": job_folder(job.id), "CI_PYTHON": sys.executable}
    if job.definition.receives:
        names["CI_GEN_RECEIVE"] = _build_name(job)
    actions.assign("GITHUB_ENV", names)


def announce_end(job: Job, record: Record, folder: str) -> None:
    """Tell the `finish` action what else to upload."""
    if job.definition.builds and record.state == "passed":
        actions.assign("GITHUB_ENV", {"CI_GEN_SEND": _build_name(job)})
    _send_to_gate(record, folder)


def _build_name(job: Job) -> str:
    return f"build-{job_folder(job.builder_id)}"


def without_workflow(job: Job) -> Job:
    """With no workflow to judge an `if`, the step is skipped as an action is."""
    steps = (s._replace(action="run") if s.conditional and not s.always else s for s in job.definition.steps)
    return job._replace(definition=job.definition._replace(steps=tuple(steps)))


def missed(job: Job) -> str:
    """What the job needs from a workflow, and nobody has given it; empty if it can do without one."""
    definition = job.definition
    steps = [step for step in definition.steps if step.runs_in(job.cell)]
    axes = set(definition.computed_axes or ()).difference(map(variable, flatten(job.cell)))
    if axes:
        values = " ".join(f"{axis.removeprefix('MATRIX_').lower()}=VALUE" for axis in sorted(axes))
        return f"only a workflow can work out its matrix; run {HOME}/{definition.scripts[-1]} {values}"
    required = dict.fromkeys([*definition.required, *(name for step in steps for name in step.required)])
    unset = [name for name in required if name not in os.environ]
    if unset:
        return f"only a workflow can work out {', '.join(unset)}; give each a value in the environment"
    if any(step.conditional and step.action for step in definition.steps) and all(step.always for step in steps):
        return "each of its steps has an `if` that only a workflow can judge"
    if not steps and not definition.builds:
        return "in this cell it has only actions, which only a workflow runs"
    return ""


def expect_actions(record: Record) -> Record:
    """Here they do run, so the job has not passed before they have."""
    for position, step in enumerate(record.steps, 1):
        if step.action:
            record = with_step(record, position, step._replace(state="not-run", reason=""))
    return record


def note_actions(record: Record) -> Record:
    """Take in how the workflow's steps ended: `CI_OUTCOMES` holds words such as `2=success`."""
    for word in os.environ.get("CI_OUTCOMES", "").split():
        number, _, outcome = word.partition("=")
        step, state = record.steps[int(number) - 1], _STATES.get(outcome, "skipped")
        if step.state == "not-run" and outcome and (state != "skipped" or _is_unbroken(record)):
            record = with_step(record, int(number), step._replace(state=state))
            if state in JOB_STATES and _is_unbroken(record):
                record = record.ending(JOB_STATES[state], "action", f"{step.name}: {state}")
    status = os.environ.get("CI_JOB_STATUS", "success")
    if status == "cancelled" and _is_unbroken(record):
        return record.ending("cancelled", "action", "the workflow was cancelled")
    if status != "success" and _is_unbroken(record):
        return record.ending("failed", "action", "a step of the workflow did not pass")
    return record


def _is_unbroken(record: Record) -> bool:
    return record.state == "passed" or record.cause == "paused"


def _send_to_gate(record: Record, folder: str) -> None:
    """Only if it has something to tell, or must replace an earlier attempt's: an upload takes the host's time."""
    temporary = os.environ.get("RUNNER_TEMP")
    remarkable = any(step.tests and (step.tests.flaky or step.tests.left_out) for step in record.steps)
    if temporary and (record.state != "passed" or record.shard or record.attempt > 1 or remarkable):
        os.makedirs(os.path.join(temporary, FOR_GATE), exist_ok=True)
        stem = os.path.join(temporary, FOR_GATE, job_folder(record.id))
        shutil.copyfile(os.path.join(folder, NAME), f"{stem}.json")
        if os.path.exists(os.path.join(folder, SECONDS_NAME)):
            shutil.copyfile(os.path.join(folder, SECONDS_NAME), f"{stem}.seconds")
        actions.assign("GITHUB_ENV", {"CI_GEN_FOR_GATE": "true"})
