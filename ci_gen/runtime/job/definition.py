"""What a suite's jobs do on one host, besides the commands in its script. Each is a line of the manifest."""

from typing import Literal, NamedTuple, Optional


class Results(NamedTuple):
    """Where a step's verdicts come from. The first four are regular expressions."""

    passed: str = ""
    failed: str = ""
    skipped: str = ""
    name: str = ""
    junit: tuple[str, ...] = ()
    tap: bool = False
    failure_status: Optional[int] = None
    max_skipped: str = ""  # a number, or a share such as 20%


class Probe(NamedTuple):
    names: tuple[str, ...]
    pattern: str
    after: str = ""


class TestSource(NamedTuple):
    """A step's `tests`."""

    kind: Literal["pytest", "ctest", "list"]
    arguments: str = ""  # shell words for the framework; for `list`, the commands that print the tests
    parallel: Optional[int] = None
    alone: tuple[str, ...] = ()
    timeout_minutes: Optional[float] = None
    retries: int = 0
    affected: bool = False
