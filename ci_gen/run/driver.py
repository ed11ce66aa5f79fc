"""Hand jobs to a back end as their prerequisites pass, and see that each ends with a record."""

import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ci_gen.run.backend import Backend, Status
from ci_gen.run.progress import Progress
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.core import record as records
from ci_gen.runtime.core.console import some
from ci_gen.runtime.core.record import JobState, Record
from ci_gen.runtime.job.definition import Job
from ci_gen.runtime.job.record import new_record


@dataclass(frozen=True)
class Work:
    """The jobs of a run, and what is known of them by their ids."""

    jobs: Sequence[Job]
    waits: Mapping[str, Sequence[str]] = field(default_factory=dict)
    covers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the suites that it stands in for
    refused: Mapping[str, str] = field(default_factory=dict)  # why it cannot run here


class Driver:
    def __init__(
        self, work: Work, backend: Backend, space: Workspace, progress: Progress, command: Sequence[str] = ()
    ) -> None:
        """`command`, with a job's id, runs it again; a workflow has none."""
        self.work, self.backend, self.space, self.progress, self.command = work, backend, space, progress, command
        self.waiting = {job.id: job for job in work.jobs}
        self.advisory = {job.id for job in work.jobs if job.definition.advisory}
        self.submitted: dict[str, Job] = {}
        self.queued: dict[str, float] = {}
        self.states: dict[str, JobState] = {}
        self.cancelled = False

    def run(self, interrupted: Callable[[], bool]) -> None:
        for name, job in list(self.waiting.items()):
            if name in self.work.refused:
                self._end(job, Status("ended", state="no-host", cause="host", reason=self.work.refused[name]))
        news = True
        while self.waiting or self.submitted:
            while news and not interrupted():
                news = self._release()
            statuses = self.backend.poll() if self.submitted else {}
            if interrupted() and not self.cancelled:
                self._cancel()
                statuses = {**statuses, **self.backend.poll()}
            self.progress.update(statuses)
            for name, status in statuses.items():
                if status.phase == "ended" and name in self.submitted:
                    self._end(self.submitted[name], status)
                    news = True
            if self.cancelled:  # what the back end no longer knows never started
                for job in [job for name, job in self.submitted.items() if name not in statuses]:
                    self._end(job, Status("ended"))

    def _cancel(self) -> None:
        self.cancelled = True
        self.backend.cancel()
        for job in list(self.waiting.values()):
            self._end(job, Status("ended"))

    def _release(self) -> bool:
        """Submit the jobs that are ready, and end those that never will be. Returns whether any ended."""
        ready, ended = {}, len(self.states)
        for name, job in list(self.waiting.items()):
            others = self.work.waits.get(name, ())
            if bar := next((other for other in others if self._bars(other, job)), None):
                state: JobState = "no-host" if self.states[bar] == "no-host" else "not-run"
                reason = f"it waits for {bar} ({self.states[bar]})"
                self._end(job, Status("ended", state=state, cause="prerequisite", reason=reason))
            elif all(other in self.states for other in others):
                ready[name] = self.waiting.pop(name)
        if ready:
            self.submitted |= ready
            self.queued |= dict.fromkeys(ready, time.time())
            self.backend.submit(list(ready.values()))
        return len(self.states) > ended

    def _bars(self, other: str, job: Job) -> bool:
        """Waiting only saves time, so it is no bar that an advisory suite failed or that one cannot run here."""
        state = self.states.get(other, "passed")
        is_excused = not job.definition.receives and (other in self.advisory or state == "no-host")
        return state != "passed" and not is_excused

    def _end(self, job: Job, status: Status) -> None:
        folder = str(self.space.folder(job))
        record = self._judged(records.load(folder) or new_record(job), status)
        started, ended = status.held or (record.started, record.ended or (record.started and time.time()))
        record = record._replace(
            machine=record.machine._replace(runner=status.runner or record.machine.runner),
            needs=tuple(self.work.waits.get(job.id, ())),
            queued=status.queued or self.queued.get(job.id),
            started=started,
            ended=ended,
            reproduce=shlex.join([*self.command, job.id]) if self.command else record.reproduce,
        )
        records.save(folder, record)
        self.waiting.pop(job.id, None)
        self.submitted.pop(job.id, None)
        self.states[job.id] = record.state
        self.progress.ended(record)

    def _judged(self, record: Record, status: Status) -> Record:
        if status.state:
            record = record.ending(status.state, status.cause, status.reason)
        elif record.cause == "running" and self.cancelled:
            record = record.ending("cancelled", "stopped", "the run was cancelled")
        elif record.cause == "running":
            record = record.ending("failed", "error", f"it left no verdict: {status.reason}")
        covers = self.work.covers.get(record.id)
        if record.state == "no-host" and covers and record.id not in self.work.refused:
            # The plan left out what it covers, so --skip-no-host must not excuse it.
            record = record.ending("failed", "host", f"{record.reason}; it stands in for {some(list(covers))}")
        return record
