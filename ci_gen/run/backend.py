"""What `ci-run` needs of a place that runs jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ci_gen.runtime.plan import Job


@dataclass(frozen=True)
class Status:
    phase: Literal["queued", "running", "ended"]
    runner: str = ""  # the slot or node
    state: str = ""  # set if the back end knows better than the job's record, or there is none
    reason: str = ""


class Backend(Protocol):
    def refusals(self, jobs: Sequence[Job]) -> Mapping[str, str]:
        """By job id, why it can never run here. It is asked about one job of each suite."""

    def submit(self, jobs: Sequence[Job]) -> None: ...

    def poll(self) -> Mapping[str, Status]:
        """Wait a moment, then report on the submitted jobs by id. Once a job has ended, its record is in place."""

    def cancel(self) -> None:
        """Stop all submitted jobs. `poll` goes on until they have ended."""
