"""What earlier runs tell this one's jobs: which tests failed, and how long each test takes."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ci_gen.run.workspace import Workspace, write_json
from ci_gen.runtime.core.record import SECONDS_NAME, Record, StepRecord
from ci_gen.runtime.core.saved_plan import step_key
from ci_gen.runtime.job.cache import project_folder
from ci_gen.runtime.job.definition import Job

Seconds = dict[str, dict[str, float]]  # by `step_key` and test
Only = dict[str, tuple[str, ...]]  # by `step_key`


def failed_tests(job: Job, record: Record | None) -> Only:
    """For each step whose failure is nothing but named tests, their names."""
    steps = job.definition.steps
    if not record or [step.name for step in steps] != [step.name for step in record.steps]:
        return {}
    return {
        step_key(job.id, step.number): ran.tests.failed_names
        for step, ran in zip(steps, record.steps, strict=True)
        if step.tests and ran.tests and _only_tests_failed(ran)
    }


def _only_tests_failed(step: StepRecord) -> bool:
    """Any other fault, such as a test with no verdict or too many skips, adds to the reason."""
    from ci_gen.runtime.job.verdicts.tally import failure_reason

    tests = step.tests
    if step.state != "failed" or not tests or not tests.failed_names or len(tests.failed_names) != tests.failed:
        return False
    return step.reason == failure_reason(tests.failed, tests.failures)


def tests_to_repeat(jobs: Sequence[Job], last: Workspace) -> Only:
    """Where a cell's shards all run again, they divide all of its tests anew."""
    anew = {job.cell_id for job in jobs if job.shard and not may_repeat_alone(job, last)}
    only: Only = {}
    for job in jobs:
        if job.cell_id not in anew:
            only |= failed_tests(job, last.record(job.id))
    return only


def may_repeat_alone(job: Job, last: Workspace) -> bool:
    """Can this shard run again without the others? Only with named tests: an edit may move any test to another."""
    record = last.record(job.id)
    named = failed_tests(job, record)
    if not record or not named:
        return False
    steps = zip(job.definition.steps, record.steps, strict=True)
    return all(
        step_key(job.id, step.number) in named or ran.state in ("passed", "skipped")
        for step, ran in steps
        if step.tests
    )


def shard_seconds(jobs: Sequence[Job], root: Path, space: Workspace) -> Seconds:
    """The times by which shards divide their tests. One that runs without the others keeps its last share."""
    sharded = [job for job in jobs if job.shard]
    if not sharded:
        return {}
    latest, in_use = _read(_latest_path(root)), _read(space.seconds)
    present = Counter(job.cell_id for job in sharded)
    seconds: Seconds = {}
    for job in sharded:
        source = latest if present[job.cell_id] == job.definition.shards else in_use
        seconds |= {key: source.get(key, {}) for key in _test_steps(job)}
    write_json(space.seconds, in_use | seconds)
    return seconds


def learn_seconds(jobs: Sequence[Job], root: Path, space: Workspace) -> None:
    measured = [_read(space.folder(job) / SECONDS_NAME) for job in jobs if job.shard]
    if not any(measured):
        return
    path = _latest_path(root)
    latest = _read(path)
    for steps in measured:
        for key, times in steps.items():
            latest[key] = latest.get(key, {}) | times
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, latest)


def _test_steps(job: Job) -> list[str]:
    return [step_key(job.cell_id, step.number) for step in job.definition.steps if step.tests]


def _latest_path(root: Path) -> Path:
    return Path(project_folder(str(root)), SECONDS_NAME)


def _read(path: Path) -> Seconds:
    """Without times, shards only balance less well."""
    try:
        found = json.loads(path.read_bytes())
        return {key: {test: float(time) for test, time in times.items()} for key, times in found.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
