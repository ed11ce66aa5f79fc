"""What the select job tells the gate."""

from collections.abc import Mapping
from typing import NamedTuple

# Steps that run only if what they say is so. A later run asks GitHub whether they did.
SHARDS_STEP = "The shards that passed ran each test once"
WHOLE_STEP = "No job runs only its affected tests"
TRY_AGAIN = "re-run this run's failed jobs to try again"


class Wanted(NamedTuple):
    """A GitHub job that the plan starts."""

    outer: str  # its id in the entry workflow, or its caller's
    inner: str = ""  # the name by which it reports that it ran, if it does
    jobs: int = 1
    skippable: str = ""  # its suites, if an `if` may skip it
    shards: Mapping[str, int] = {}  # by suite, how many of its jobs are shards whose records the gate must check


class Note(NamedTuple):
    job: str
    reason: str
    url: str = ""  # of the run in which it passed or failed


class Expected(NamedTuple):
    jobs: tuple[Wanted, ...]
    held: Mapping[str, int] = {}  # how many jobs, by what releases them
    offline: Mapping[str, int] = {}  # how many jobs, by host and reason
    left_out: tuple[Note, ...] = ()  # the first few
    left_out_count: int = 0
    reused: tuple[Note, ...] = ()  # the first few
    reused_count: int = 0
    failed: tuple[Note, ...] = ()  # in an earlier run, which this event gives no cause to repeat
