"""Read a results directory: the records in it, and the planned jobs that left none."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from ci_gen.runtime.core.console import UserError, printable
from ci_gen.runtime.job.record import VERSION, WORK

T = TypeVar("T")

MAX_MIB = 256
MAX_NUMBER = 1e15

# Worst first. `missing` and `unreadable` are given here; no job writes them.
State = Literal["unreadable", "failed", "timed-out", "missing", "cancelled", "not-run", "no-host", "passed"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class Failure:
    name: str
    detail: str = ""


@dataclass(frozen=True)
class Tests:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    known: int = 0
    failures: tuple[Failure, ...] = ()
    known_failures: tuple[str, ...] = ()
    now_passing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sanitizer:
    tool: str
    state: str
    errors: int | None = None
    log: str = ""


@dataclass(frozen=True)
class Step:
    name: str
    state: Literal["passed", "failed", "timed-out", "cancelled", "not-run", "skipped"]
    reason: str = ""
    exit: int | None = None
    seconds: float | None = None
    log: str = ""
    tail: str = ""
    tests: Tests | None = None
    sanitizers: tuple[Sanitizer, ...] = ()

    @property
    def broke(self) -> bool:
        return self.state in ("failed", "timed-out", "cancelled")


@dataclass(frozen=True)
class Machine:
    name: str = ""
    runner: str = ""
    gpus: tuple[str | int, ...] = ()


@dataclass(frozen=True)
class Cache:
    hits: int = 0
    misses: int = 0


@dataclass(frozen=True)
class Planned:
    id: str
    component: str = ""
    suite: str = ""
    host: str = ""
    labels: tuple[str, ...] = ()
    matrix: dict[str, object] = field(default_factory=dict)  # text, or for object values, more keys
    advisory: bool = False


@dataclass(frozen=True)
class Plan:
    jobs: tuple[Planned, ...]


@dataclass(frozen=True, kw_only=True)
class Record(Planned):
    state: State
    reason: str = ""
    needs: tuple[str, ...] = ()
    queued: float | None = None
    started: float | None = None
    ended: float | None = None
    machine: Machine = Machine()
    reproduce: str = ""
    steps: tuple[Step, ...] = ()
    artifacts: tuple[str, ...] = ()
    cache: Cache | None = None


@dataclass(frozen=True, kw_only=True)
class Job(Record):
    """A job's latest record, where it lies, and the attempts before it."""

    folder: Path | None = None
    earlier: tuple["Job", ...] = ()

    @property
    def broke(self) -> bool:
        """Whether it ran and went wrong, so that there are details to show."""
        return self.state in ("failed", "timed-out") or any(step.broke for step in self.steps)

    @property
    def seconds(self) -> float | None:
        return None if self.started is None or self.ended is None else max(0, self.ended - self.started)

    def blocks(self, skip_no_host: bool = False) -> bool:
        """Whether this job fails the run."""
        return not (self.state == "passed" or self.advisory or (skip_no_host and self.state == "no-host"))


@dataclass(frozen=True)
class Results:
    jobs: tuple[Job, ...]
    has_plan: bool = True

    def passed(self, skip_no_host: bool = False) -> bool:
        return not any(job.blocks(skip_no_host) for job in self.jobs)


def load(directory: Path) -> Results:
    """Every job under `directory`, in the plan's order and then by id."""
    if directory.is_file():
        raise UserError(f"{directory} is a file; name the folder that holds the records (unpack an archive first)")
    paths = list(_find(directory))
    if not paths:
        raise UserError(
            f"{directory} holds no record.json and no plan.json; "
            "name the results folder of ci-run, or a folder of downloaded and unpacked artifacts"
        )
    planned: dict[str, Planned] = {}
    attempts: dict[str, list[Job]] = defaultdict(list)
    unreadable = []
    for path in paths:
        data = None
        try:
            data = read_json(path)
            if path.name == "plan.json":
                planned |= {job.id: job for job in parse(Plan, data, path).jobs}
            else:
                job = _job(data, path)
                attempts[job.id].append(job)
        except (UserError, OSError) as error:
            named = data.get("id") if isinstance(data, dict) else None
            name = named if isinstance(named, str) else path.relative_to(directory).as_posix()
            unreadable.append(Job(id=name, state="unreadable", reason=str(error), folder=path.parent))
    jobs = {name: Job(**vars(job), state="missing", reason="it left no record") for name, job in planned.items()}
    jobs |= {name: _latest(attempts[name]) for name in sorted(attempts)}
    for job in unreadable:
        known = jobs.get(job.id, job)
        jobs[job.id] = replace(job, component=known.component, suite=known.suite, matrix=known.matrix)
    return Results(tuple(jobs.values()), has_plan=any(path.name == "plan.json" for path in paths))


def _find(directory: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    seen = set()
    for folder, folders, files in os.walk(directory, onerror=fail, followlinks=True):
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in seen:
            folders.clear()
            continue
        seen.add((status.st_dev, status.st_ino))
        folders[:] = sorted(set(folders) - {WORK, "artifacts" if "record.json" in files else ""})
        yield from (Path(folder, name) for name in ("plan.json", "record.json") if name in files)


def _job(data: Any, path: Path) -> Job:
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise UserError(f"{path}: record version {version} is newer than this ci-gen reads ({VERSION}); upgrade ci-gen")
    if version != VERSION:
        raise UserError(f"{path}: not a job record, as it lacks '\"version\": {VERSION}'; run the job again")
    record = parse(Record, data, path)
    for step in record.steps if record.state == "passed" else ():
        clean = not (step.tests and step.tests.failed) and all(tool.state == "passed" for tool in step.sanitizers)
        if step.state not in ("passed", "skipped") or not clean:
            raise UserError(f"{path}: the job reads as passed but its step {step.name!r} does not; run the job again")
    return Job(**vars(record), folder=path.parent)


def _latest(attempts: list[Job]) -> Job:
    """The attempt that counts: the last to start or, where the times cannot tell, the worst."""
    if len(attempts) == 1:
        return attempts[0]
    timed = all(job.started is not None for job in attempts)
    distinct = {(job.started, job.state): job for job in attempts}.values()
    *earlier, last = sorted(distinct, key=lambda job: (job.started if timed else 0, -STATES.index(job.state)))
    return replace(last, earlier=tuple(earlier))


def read_json(path: Path, loads: Callable[[bytes], Any] = json.loads) -> Any:
    with path.open("rb") as file:
        # A regular file is refused unread; a pipe has no size until it has been read.
        size, limit = os.fstat(file.fileno()).st_size, MAX_MIB << 20
        if size > limit or len(data := file.read(size or limit + 1)) > limit:
            raise UserError(f"{path} is larger than the limit of {MAX_MIB} MiB")
    try:
        return loads(data)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: damaged or not JSON ({error.msg}); get the file again") from None
    except ValueError as error:
        raise UserError(f"{path}: not JSON in UTF-8 ({error}); get the file again") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply; the limit is about 900 levels") from None


class _Mismatch(Exception):
    """The problem, then the keys that lead to it, innermost first."""


def parse(kind: type[T], data: Any, path: Path) -> T:
    """Check JSON against a dataclass's annotations and build it. Other keys are ignored; null means the default."""
    try:
        built: T = _builder(kind)(data)  # type: ignore[arg-type]
    except _Mismatch as error:
        problem, *keys = error.args
        where = printable(".".join(map(str, reversed(keys)))) or "the top level"
        raise UserError(f"{path}: {where} {problem}; get the file again") from None
    return built


@cache
def _builder(kind: Any) -> Callable[[Any], Any]:
    origin, args = get_origin(kind), get_args(kind)
    if is_dataclass(kind) and isinstance(kind, type):
        parts = [(f.name, f.type, f.default is MISSING and f.default_factory is MISSING) for f in fields(kind)]
        return _checked(
            lambda v: isinstance(v, dict),
            "an object",
            lambda v: kind(**{k: _part(t, v.get(k), k) for k, t, needed in parts if needed or v.get(k) is not None}),
        )
    if origin is tuple:
        return _checked(
            lambda v: isinstance(v, list), "a list", lambda v: tuple(_part(args[0], x, i) for i, x in enumerate(v))
        )
    if origin is dict:
        return _checked(
            lambda v: isinstance(v, dict), "an object", lambda v: {k: _part(args[1], x, k) for k, x in v.items()}
        )
    if origin is Literal:
        return _checked(lambda v: v in args, "one of " + ", ".join(args))
    if origin is UnionType:
        return _builder(args[0]) if type(None) in args else _checked(lambda v: type(v) in args, "text or a number")
    if kind in (int, float):
        wanted = "a whole number" if kind is int else "a number"
        return _checked(lambda v: type(v) in (int, float) and abs(v) < MAX_NUMBER and kind(v) == v, wanted, kind)
    return _checked(lambda v: isinstance(v, kind), "text" if kind is str else "true or false")


def _checked(
    fits: Callable[[Any], bool], wanted: str, build: Callable[[Any], Any] | None = None
) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not fits(value):
            found = "a list" if type(value) is list else "an object" if type(value) is dict else json.dumps(value)[:40]
            raise _Mismatch("is missing" if value is None else f"should be {wanted}, not {found}")
        return build(value) if build else value

    return check


def _part(kind: Any, value: Any, key: str | int) -> Any:
    try:
        return _builder(kind)(value)
    except _Mismatch as error:
        raise _Mismatch(*error.args, key) from None
