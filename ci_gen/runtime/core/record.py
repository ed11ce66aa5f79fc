"""A job's record, and the plan that is kept beside the records (docs/records.md)."""

import json
import os
from collections.abc import Mapping
from typing import Literal, NamedTuple, Optional

from .codec import decode, encode

VERSION = 1
NAME = "record.json"
PLAN_NAME = "plan.json"

JobState = Literal["passed", "failed", "timed-out", "cancelled", "no-host", "not-run"]
StepState = Literal["passed", "failed", "timed-out", "cancelled", "not-run", "skipped"]
Cause = Literal[
    "",  # it passed, or the record does not say
    "running",  # the record was written while it ran; if it stays, the job was killed
    "paused",  # a workflow is running one of its actions
    "step",  # a step did not pass
    "action",  # a step of the workflow did not pass
    "host",  # the machine lacks something
    "prerequisite",  # a job that it waits for did not pass
    "stopped",  # by a signal or a time limit, outside its steps
    "scheduler",
    "error",  # in the work around its steps
]


class Failure(NamedTuple):
    name: str
    detail: str = ""


class Tests(NamedTuple):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    known: int = 0  # listed failures, which are not in `failed`
    failures: tuple[Failure, ...] = ()
    known_failures: tuple[str, ...] = ()
    now_passing: tuple[str, ...] = ()


class Sanitizer(NamedTuple):
    tool: str
    state: str  # passed, failed or missing
    errors: Optional[int] = None
    log: Optional[str] = None


class StepRecord(NamedTuple):
    name: str
    state: StepState
    reason: str = ""
    exit: Optional[int] = None
    seconds: Optional[float] = None
    log: Optional[str] = None
    tail: str = ""
    tests: Optional[Tests] = None
    sanitizers: tuple[Sanitizer, ...] = ()

    @property
    def broke(self) -> bool:
        return self.state in ("failed", "timed-out", "cancelled")


class Machine(NamedTuple):
    name: Optional[str] = None
    runner: Optional[str] = None
    gpus: tuple[str, ...] = ()


class Cache(NamedTuple):
    hits: int = 0
    misses: int = 0


class Planned(NamedTuple):
    id: str
    component: str = ""
    suite: str = ""
    host: str = ""
    labels: tuple[str, ...] = ()
    matrix: Mapping[str, object] = {}  # text, or for GitHub's object values, more keys
    advisory: bool = False
    reason: str = ""  # why it does not run, if so


class Record(NamedTuple):
    version: int
    id: str
    state: JobState
    cause: Cause = ""
    reason: str = ""
    component: str = ""
    suite: str = ""
    host: str = ""
    labels: tuple[str, ...] = ()
    matrix: Mapping[str, object] = {}
    advisory: bool = False
    needs: tuple[str, ...] = ()
    queued: Optional[float] = None
    started: Optional[float] = None
    ended: Optional[float] = None
    machine: Machine = Machine()
    reproduce: str = ""
    steps: tuple[StepRecord, ...] = ()
    artifacts: tuple[str, ...] = ()
    cache: Optional[Cache] = None


class Selected(NamedTuple):
    name: str
    reasons: tuple[str, ...] = ()


class Files(NamedTuple):
    changed: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    unclaimed: tuple[str, ...] = ()


class SavedPlan(NamedTuple):
    """As `ci-select --format json` prints it."""

    jobs: tuple[Planned, ...]
    everything: Optional[str] = None
    components: tuple[Selected, ...] = ()
    left_out: tuple[Planned, ...] = ()
    skipped: tuple[str, ...] = ()
    files: Files = Files()
    notes: tuple[str, ...] = ()
    head: Optional[str] = None  # for ci-run: the commit that was tested, if not the work tree
    owed: tuple[str, ...] = ()  # for ci-run: earlier failures that have not run since


def save(folder: str, record: Record) -> None:
    path = os.path.join(folder, NAME)
    with open(path + ".part", "w", encoding="utf-8") as file:
        file.write(json.dumps(encode(record), indent=1))
    os.replace(path + ".part", path)


def load(folder: str) -> Optional[Record]:
    """For a record that this run wrote. `ci-report` validates those that come from elsewhere."""
    try:
        with open(os.path.join(folder, NAME), "rb") as file:
            return decode(Record, json.load(file))
    except (OSError, ValueError, TypeError, AttributeError):
        return None
