"""Read a results directory: the records in it, and the planned jobs that left none."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from ci_gen.report.reading import parse, read_json
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import find_root
from ci_gen.runtime.core.record import NAME, PLAN_NAME, VERSION, Planned, Record, SavedPlan, StepRecord
from ci_gen.runtime.job.cache import project_folder

WORK = ".ci-run"  # scratch space in a results folder

# Worst first. `missing` and `unreadable` are given here; no job writes them.
State = Literal["unreadable", "failed", "timed-out", "missing", "cancelled", "not-run", "no-host", "passed"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class Job:
    """A job's latest record, where it lies, and the attempts before it."""

    record: Record  # for a job that is missing or unreadable, what is known of it
    state: State
    folder: Path | None = None
    earlier: tuple["Job", ...] = ()

    @property
    def id(self) -> str:
        return self.record.id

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
        return self.state != "passed" and not self.record.advisory


@dataclass(frozen=True)
class Results:
    jobs: tuple[Job, ...]
    has_plan: bool = True

    def passed(self, skip_no_host: bool = False) -> bool:
        return not any(job.blocks(skip_no_host) for job in self.jobs)


def results_folder() -> str:
    """Where `ci-run` leaves this project's records by default."""
    return os.path.join(project_folder(find_root()), "results")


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
    damaged = []
    for path in paths:
        data = None
        try:
            data = read_json(path)
            if path.name == PLAN_NAME:
                jobs |= {planned.id: _missing(planned) for planned in parse(SavedPlan, data, path).jobs}
            else:
                record = _record(data, path)
                attempts[record.id].append(Job(record, record.state, path.parent))
        except (UserError, OSError) as error:
            name = _stated_id(data) or path.relative_to(directory).as_posix()
            damaged.append((name, str(error), path.parent))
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
    for step in record.steps:
        if record.state == "passed" and not _is_clean(step):
            raise UserError(f"{path}: the job reads as passed but its step {step.name!r} does not; run the job again")
    return record


def _is_clean(step: StepRecord) -> bool:
    if step.tests and (step.tests.failed or step.tests.failures):
        return False
    return step.state in ("passed", "skipped") and all(tool.state == "passed" for tool in step.sanitizers)


def _stated_id(data: object) -> str | None:
    name = data.get("id") if isinstance(data, dict) else None
    return name if isinstance(name, str) else None


def _missing(planned: Planned) -> Job:
    known = {name: value for name, value in planned._asdict().items() if name in Record._fields}
    record = Record(version=VERSION, state="not-run", **known)
    return Job(record._replace(reason="it left no record"), "missing")


def _unreadable(name: str, reason: str, folder: Path, known: Job | None) -> Job:
    """It keeps its place in the grid, and counts even if it is advisory."""
    record = Record(version=VERSION, id=name, state="not-run", reason=reason)
    if known:
        record = record._replace(component=known.record.component, suite=known.record.suite, matrix=known.record.matrix)
    return Job(record, "unreadable", folder)


def _latest(attempts: list[Job]) -> Job:
    """The attempt that counts: the last to start or, where the times cannot tell, the worst."""
    if len(attempts) == 1:
        return attempts[0]
    timed = all(job.record.started is not None for job in attempts)

    def order(job: Job) -> tuple[float | None, int]:
        return job.record.started if timed else 0, -STATES.index(job.state)

    distinct = {(job.record.started, job.state): job for job in attempts}
    ordered = sorted(distinct.values(), key=order)
    counted = ordered[-1]
    # An attempt that found no host tested nothing, so it cannot clear a failure.
    with_host = [job for job in ordered if job.state != "no-host"]
    if with_host and with_host[-1].state != "passed":
        counted = with_host[-1]
    return replace(counted, earlier=tuple(job for job in ordered if job is not counted))
