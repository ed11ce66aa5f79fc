"""What a suite's jobs do on one host, besides the commands in its script. Each is a line of the manifest."""

from typing import NamedTuple, Optional


class Results(NamedTuple):
    """Where a step's verdicts come from. The first four are regular expressions."""

    passed: str = ""
    failed: str = ""
    skipped: str = ""
    name: str = ""
    junit: tuple[str, ...] = ()
    tap: bool = False
    failure_status: Optional[int] = None


class Probe(NamedTuple):
    names: tuple[str, ...]
    pattern: str
    after: str = ""
