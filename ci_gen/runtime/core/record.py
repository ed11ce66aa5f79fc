"""A job's record (docs/records.md)."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Optional

from .codec import decode, encode
from .saved_plan import Shard

VERSION = 1
NAME = "record.json"
SECONDS_NAME = "seconds.json"  # beside a shard's record: its part of `Brief.seconds`
WORK = ".ci-run"  # scratch space in a results folder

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


class Timed(NamedTuple):
    name: str
    seconds: float


class Tests(NamedTuple):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    known: int = 0  # listed failures, which are not in `failed`
    failures: tuple[Failure, ...] = ()
    known_failures: tuple[str, ...] = ()
    now_passing: tuple[str, ...] = ()
    # The rest is for a step with `tests`.
    failed_names: tuple[str, ...] = ()  # all of them, and uncut
    not_started: tuple[str, ...] = ()  # those of them that no known failure can excuse
    flaky: tuple[str, ...] = ()  # they passed on a retry, and are in `passed`
    slowest: tuple[Timed, ...] = ()
    part: Literal["", "affected", "failed"] = ""  # why only a part of the tests ran
    left_out: int = 0  # how many did not, for that reason
    listed: int = 0  # how many were due, in all shards together
    listing: str = ""  # their fingerprint
    share: str = ""  # the fingerprint of those that got a verdict in this job
    max_skipped: Optional[int] = None  # in all shards together; a percentage that holds for each needs no such check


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
    action: str = ""  # what it `uses`; outside Actions such a step is skipped
    excused: bool = False  # it did not pass, and has `continue-on-error`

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


class GpuUse(NamedTuple):
    seconds: float  # that the GPUs were held
    busy_percent: float  # the mean over that time and over the GPUs
    peak_memory_mb: int  # on the fullest GPU
    memory_mb: int  # that one GPU has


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
    shard: Optional[Shard] = None
    attempt: int = 1  # of the workflow's run
    inputs: str = ""  # the digest of all that decides its result
    gpu_use: Optional[GpuUse] = None
    override: str = ""  # the file that made it differ from its spec, on this machine only

    def ending(self, state: JobState, cause: Cause, reason: str) -> "Record":
        return self._replace(state=state, cause=cause, reason=reason)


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


def fingerprint(names: Iterable[str]) -> str:
    """Of a set of tests. The fingerprints of the parts of a set add up to that of the whole."""
    from hashlib import sha256

    return _add(sha256(name.encode(errors="backslashreplace")).hexdigest()[:32] for name in names)


def _add(fingerprints: Iterable[str]) -> str:
    return f"{sum(int(part or '0', 16) for part in fingerprints) % (1 << 128):032x}"


def shard_faults(records: Iterable[Record]) -> list[str]:
    """The cells whose shards all passed, yet did not run each test exactly once between them, or skipped too many."""
    cells: dict[str, list[Record]] = {}
    for record in records:
        if record.shard and not record.advisory:
            cells.setdefault(record.id.rpartition("shard=")[0][:-1], []).append(record)
    faults = []
    for cell, shards in cells.items():
        if any(record.state != "passed" or (record.shard and record.shard.total != len(shards)) for record in shards):
            continue  # whoever judges the jobs reports these
        for steps in zip(*(record.steps for record in shards)):
            tests = [step.tests for step in steps if step.tests and step.tests.listing]
            if any(part.part == "failed" for part in tests):
                continue
            if len({part.listing for part in tests}) > 1:
                remedy = "give tests with random parameters fixed ids, and the shards like hosts"
                faults.append(f"{cell}: its shards listed different tests in '{steps[0].name}'; {remedy}")
            elif tests and _add(part.share for part in tests) != tests[0].listing:
                faults.append(f"{cell}: its shards did not run each test of '{steps[0].name}' exactly once")
            skipped, limit = sum(part.skipped for part in tests), tests[0].max_skipped if tests else None
            if limit is not None and skipped > limit:
                faults.append(f"{cell}: {skipped} tests of '{steps[0].name}' skipped, and `max-skipped` allows {limit}")
    return faults
