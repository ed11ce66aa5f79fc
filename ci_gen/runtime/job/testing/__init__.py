"""Run a step's `tests`: as many at once as the machine allows, and each to one verdict (docs/tests.md).

from_pytest, from_ctest, from_list   list the tests, and run them through a worker
choose                               which of them this job runs
backlog, watch, history, limits      what runs next, and what there is room for
engine                               hands tests to workers
ledger                               turns attempts into verdicts
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    import subprocess

    from ...core.record import Tests
    from ...core.saved_plan import Shard
    from ..definition import Results, TestSource
    from ..gpus import Device

Stop = Literal["", "time", "silence", "cancelled"]


class Place(Protocol):
    """The step's shell, on the host or in the job's container. The paths are the same in both."""

    @property
    def root(self) -> str: ...

    @property
    def cwd(self) -> str: ...

    @property
    def scratch(self) -> str:
        """An empty folder outside the work tree. pytest's `tmp_path` is beneath it."""

    @property
    def env(self) -> Mapping[str, str]:
        """As the step's shell has it, after modules and set-up."""

    def start(
        self, argv: Sequence[str], env: Mapping[str, str | None], output: int, cwd: str = ""
    ) -> subprocess.Popen[bytes]:
        """In a session of its own, writing to `output`. `env` is added, and None unsets. The caller reaps it."""

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        """With all its children, even if it has itself ended."""

    def script(self, commands: str) -> list[str]:
        """The command line that runs these commands in bash, with the set-up's functions and variables."""

    def gpu_env(self, devices: Sequence[Device]) -> Mapping[str, str | None]:
        """The variables that show only these of the leased GPUs, in this order."""


class Request(NamedTuple):
    source: TestSource
    write: Callable[[bytes], None]  # to the step's log
    hide: Callable[[str], str]  # masks secrets
    cancelled: Callable[[], bool]
    history: str  # the file of what earlier runs of this step on this host measured
    results: Results | None = None
    each: Sequence[str] = ()  # for `list`: runs $CI_TEST; its $1 is an empty folder, for `ci_watch`
    known_failures: Collection[str] = ()
    devices: Sequence[Device] = ()
    vendor: str | None = None
    shard: Shard | None = None
    shared_seconds: Mapping[str, float] = {}  # the same in every shard of the cell
    only: Collection[str] | None = None  # the tests that failed in this job before
    keep: Callable[[list[str]], list[str]] | None = None  # narrows the listing to the affected tests
    deadline: float = math.inf  # on the monotonic clock
    silence_s: float | None = None


class Outcome(NamedTuple):
    tests: Tests
    reasons: list[str]  # why the step fails, besides `stopped`
    stopped: Stop
    seconds: Mapping[str, float]  # by test, for a later run's `shared_seconds`


def run(place: Place, request: Request) -> Outcome:
    from .stages import run_stages

    return run_stages(place, request)
