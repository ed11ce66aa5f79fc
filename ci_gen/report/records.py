"""Read a results directory: the records in it, and the planned jobs that left none."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from ci_gen.report.reading import parse, read_json
from ci_gen.runtime.core.cells import flatten
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.record import NAME, VERSION, WORK, Record, StepRecord, shard_faults
from ci_gen.runtime.core.saved_plan import PLAN_NAME, Planned, SavedPlan

# Worst first. No job writes `unreadable`, `missing`, `held` or `reused`; they are given here.
State = Literal[
    "unreadable", "failed", "timed-out", "missing", "cancelled", "not-run", "held", "no-host", "reused", "passed"
]
STATES: tuple[State, ...] = get_args(State)
GREEN = ("reused", "passed")
_FINGERPRINTS = re.compile("[0-9a-f]*")


@dataclass(frozen=True)
class Job:
    """A job's latest record, where it lies, and the attempts before it."""

    record: Record  # for a job without a readable one, what is known of it
    state: State
    folder: Path | None = None
    earlier: tuple["Job", ...] = ()
    url: str = ""  # if it is reused, the run in which it passed

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def cell(self) -> dict[str, str]:
        return flatten(dict(self.record.matrix))

    @property
    def green(self) -> bool:
        return self.state in GREEN

    @property
    def partial(self) -> bool:
        """Whether only a part of its tests ran."""
        return any(step.tests.part for step in self.record.steps if step.tests)

    @property
    def flaky(self) -> list[str]:
        return [name for step in self.record.steps if step.tests for name in step.tests.flaky]

    @property
    def broke(self) -> bool:
        """Whether it ran and went wrong, so that there are details to show."""
        return self.state in ("failed", "timed-out") or any(step.broke for step in self.record.steps)

    @property
    def seconds(self) -> float | None:
        started, ended = self.record.started, self.record.ended
        if started is None or ended is None:
            return None
        return max(0, ended - started)

    def blocks(self, skip_no_host: bool = False) -> bool:
        """Whether this job fails the run."""
        if self.state == "no-host" and skip_no_host:
            return False
        return not self.green and not self.record.advisory


@dataclass(frozen=True)
class Results:
    jobs: tuple[Job, ...]
    has_plan: bool = True

    @cached_property
    def shard_faults(self) -> list[str]:
        records = [job.record for job in self.jobs]
        faults = shard_faults(records)
        return faults if self.has_plan else [*faults, *_absent_shards(records)]

    def passed(self, skip_no_host: bool = False) -> bool:
        return not self.shard_faults and not any(job.blocks(skip_no_host) for job in self.jobs)


def load(directory: Path) -> Results:
    """Every job under `directory`, in the plan's order and then by id."""
    if directory.is_file():
        raise UserError(f"{directory} is a file; name the folder that holds the records (unpack an archive first)")
    paths = list(_find(directory))
    if not paths:
        raise UserError(
            f"{directory} holds no {NAME} and no {PLAN_NAME}; "
            "name the results folder of ci-run, or a folder of downloaded and unpacked artifacts"
        )
    jobs: dict[str, Job] = {}
    attempts: dict[str, list[Job]] = defaultdict(list)
    computed: set[str] = set()  # planned jobs that stand for the cells of a matrix that GitHub works out
    damaged = []
    for path in paths:
        data = None
        try:
            data = read_json(path)
            if path.name == PLAN_NAME:
                plan = parse(SavedPlan, data, path)
                computed.update(job.id for job in plan.jobs if job.records == "cells")
                for job in _planned(plan):
                    jobs[job.id] = min(jobs.get(job.id, job), job, key=_rank)  # of several plans, the worst counts
            else:
                record = _record(data, path)
                attempts[record.id].append(Job(record, record.state, path.parent))
        except (UserError, OSError) as error:
            name = _stated_id(data) or path.relative_to(directory).as_posix()
            damaged.append((name, str(error), path.parent))
    for name in computed.intersection(name.partition(":")[0] for name in attempts if ":" in name):
        del jobs[name]
    jobs |= {name: _latest(attempts[name]) for name in sorted(attempts)}
    for name, reason, folder in damaged:
        jobs[name] = _unreadable(name, reason, folder, jobs.get(name))
    return Results(tuple(jobs.values()), has_plan=any(path.name == PLAN_NAME for path in paths))


def _find(directory: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    seen = set()
    for folder, subfolders, files in os.walk(directory, onerror=fail, followlinks=True):
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in seen:
            subfolders.clear()
            continue
        seen.add((status.st_dev, status.st_ino))
        ignored = {WORK, "artifacts"} if NAME in files else {WORK}
        subfolders[:] = sorted(set(subfolders) - ignored)
        yield from (Path(folder, name) for name in (PLAN_NAME, NAME) if name in files)


def _record(data: object, path: Path) -> Record:
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise UserError(f"{path}: record version {version} is newer than this ci-gen reads ({VERSION}); upgrade ci-gen")
    if version != VERSION:
        raise UserError(f"{path}: not a job record, as it lacks '\"version\": {VERSION}'; run the job again")
    record = parse(Record, data, path)
    if record.cause in ("running", "paused") and record.state in ("passed", "no-host"):
        return record._replace(state="cancelled", reason="it was stopped before it could finish")
    if record.cause and record.state == "passed":
        raise UserError(f"{path}: the job reads as passed but has the cause {record.cause!r}; run the job again")
    for number, step in enumerate(record.steps):
        if step.tests and not _FINGERPRINTS.fullmatch(step.tests.listing + step.tests.share):
            raise UserError(f"{path}: steps.{number}.tests has a damaged `listing` or `share`; get the file again")
        if record.state == "passed" and not (step.excused or _is_clean(step)):
            raise UserError(f"{path}: the job reads as passed but its step {step.name!r} does not; run the job again")
    return record


def _is_clean(step: StepRecord) -> bool:
    if step.tests and (step.tests.failed or step.tests.failures or step.tests.failed_names):
        return False
    return step.state in ("passed", "skipped") and all(tool.state == "passed" for tool in step.sanitizers)


def _absent_shards(records: list[Record]) -> Iterator[str]:
    """Even without a plan, a shard's record says how many there should be."""
    cells = Counter(
        (record.id.rpartition("shard=")[0][:-1], record.shard.total)
        for record in records
        if record.shard and not record.advisory
    )
    for (cell, total), found in cells.items():
        if found < total:
            yield f"{cell}: only {found} of its {total} shards left a record"


def _stated_id(data: object) -> str | None:
    name = data.get("id") if isinstance(data, dict) else None
    return name if isinstance(name, str) else None


def _planned(plan: SavedPlan) -> Iterator[Job]:
    """What each job of the plan amounts to if no record of it turns up."""
    for job in plan.jobs:
        if job.records == "none":  # as under ci-run
            yield _without_record(job, "no-host", "it has no script, so only GitHub knows how it ended")
        else:
            yield _without_record(job, "missing", "it left no record")
    for job in plan.held:
        yield _without_record(job, "held", job.reason or "its host is on hold")
    for job in plan.reused:
        yield _without_record(job, "reused", job.reason or "it has passed on the same inputs")


def _without_record(planned: Planned, state: State, reason: str) -> Job:
    known = {name: value for name, value in planned._asdict().items() if name in Record._fields}
    record = Record(version=VERSION, state="not-run", **known)
    return Job(record._replace(reason=reason), state, url=planned.url)


def _rank(job: Job) -> int:
    return STATES.index(job.state)


def _unreadable(name: str, reason: str, folder: Path, known: Job | None) -> Job:
    """It keeps its place in the grid, and counts even if it is advisory."""
    record = Record(version=VERSION, id=name, state="not-run", reason=reason)
    if known:
        place = known.record
        record = record._replace(component=place.component, suite=place.suite, matrix=place.matrix, shard=place.shard)
    return Job(record, "unreadable", folder)


def _latest(attempts: list[Job]) -> Job:
    """The attempt that counts: the last to start or, where the times cannot tell, the worst."""
    if len(attempts) == 1:
        return attempts[0]
    timed = all(job.record.started is not None for job in attempts)

    def order(job: Job) -> tuple[float | None, int]:
        return job.record.started if timed else 0, -_rank(job)

    distinct = {(job.record.started, job.state): job for job in attempts}
    ordered = sorted(distinct.values(), key=order)
    counted = ordered[-1]
    # An attempt that found no host tested nothing, so it cannot clear a failure.
    with_host = [job for job in ordered if job.state != "no-host"]
    if with_host and with_host[-1].state != "passed":
        counted = with_host[-1]
    return replace(counted, earlier=tuple(job for job in ordered if job is not counted))
