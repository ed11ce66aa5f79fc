"""What `ci-run` needs of a place that runs jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ci_gen.runtime.core.record import Cause, JobState
from ci_gen.runtime.job.definition import Job

Phase = Literal["queued", "running", "ended"]


@dataclass(frozen=True)
class Status:
    phase: Phase
    runner: str = ""  # the slot or node
    state: JobState | None = None  # set if the back end knows better than the job's record, or there is none
    reason: str = ""
    cause: Cause = "scheduler"  # for that state
    step: str = ""  # the one under way, if the record is not in place yet
    queued: float | None = None  # when it was submitted, if that may have been by an earlier ci-run
    held: tuple[float, float] | None = None  # from when to when it had the slot, copying included


class Backend(Protocol):
    def refusals(self, jobs: Sequence[Job]) -> Mapping[str, str]:
        """By job id, why it can never run here. It is asked about one of the jobs that need the same."""

    def submit(self, jobs: Sequence[Job]) -> None: ...

    def poll(self) -> Mapping[str, Status]:
        """Wait a moment, then report on the submitted jobs by id. Once a job has ended, its record is in place."""

    def cancel(self) -> None:
        """Stop all submitted jobs. `poll` goes on until they have ended."""
