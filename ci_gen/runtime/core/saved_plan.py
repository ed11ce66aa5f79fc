"""The plan as it is kept beside the records, and what it tells its jobs (docs/records.md)."""

from collections.abc import Mapping
from typing import NamedTuple, Optional

PLAN_NAME = "plan.json"
BRIEF_NAME = "brief.json"


class Shard(NamedTuple):
    number: int  # from 1
    total: int


class Planned(NamedTuple):
    id: str
    component: str = ""
    suite: str = ""
    host: str = ""
    labels: tuple[str, ...] = ()
    matrix: Mapping[str, object] = {}  # text, or for GitHub's object values, more keys
    advisory: bool = False
    shard: Optional[Shard] = None
    reason: str = ""  # why it does not run, if so
    url: str = ""  # if it is reused, the run in which it passed
    cause: str = ""  # the code for `reason`: tier, unchanged, covered, offline, draft or label
    records: str = ""  # unless it leaves one under its id: `none`, or `cells` for one in each that GitHub works out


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
    reused: tuple[Planned, ...] = ()
    held: tuple[Planned, ...] = ()
    skipped: tuple[str, ...] = ()
    files: Files = Files()
    notes: tuple[str, ...] = ()
    head: Optional[str] = None  # for ci-run: the commit that was tested, if not the work tree
    owed: tuple[str, ...] = ()  # for ci-run: earlier failures that have not run since


class Brief(NamedTuple):
    """What a plan tells its jobs."""

    base: str = ""  # the commit that the change starts from
    changed: Optional[tuple[str, ...]] = None  # None when everything runs
    ignored: tuple[str, ...] = ()  # those of the changed files that select nothing
    narrowed: tuple[str, ...] = ()  # suites that may run only their affected tests
    inputs: Mapping[str, str] = {}  # by job, the digest for its record
    seconds: Mapping[str, Mapping[str, float]] = {}  # by `step_key` and test; all shards must get the same
    only: Mapping[str, tuple[str, ...]] = {}  # by `step_key` of the job's own id, the tests to run again


def step_key(cell_id: str, step: int) -> str:
    """Names one step of a cell, for all its shards."""
    return f"{cell_id} {step}"
