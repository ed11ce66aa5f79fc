"""Hand jobs to a back end as their prerequisites pass, and see that each ends with a record."""

import shlex
import time
from collections.abc import Callable, Mapping, Sequence

from ci_gen.run.backend import Backend, Status
from ci_gen.run.progress import Progress
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.core.console import some
from ci_gen.runtime.job import record
from ci_gen.runtime.job.run import KILLED
from ci_gen.runtime.select.plan import Job


class Driver:
    def __init__(
        self,
        waits: Mapping[str, Sequence[Job]],
        jobs: Sequence[Job],
        backend: Backend,
        space: Workspace,
        progress: Progress,
        command: Sequence[str] = (),
    ) -> None:
        """`waits` holds each job's prerequisites. `command`, with a job's id, runs it again; a workflow has none."""
        self.waits, self.backend, self.space, self.progress, self.command = waits, backend, space, progress, command
        self.waiting = {job.id: job for job in jobs}
        self.submitted: dict[str, Job] = {}
        self.queued: dict[str, float] = {}
        self.states: dict[str, str] = {}
        self.refused: Mapping[str, str] = {}
        self.cancelled = False

    def run(self, refused: Mapping[str, str], interrupted: Callable[[], bool]) -> None:
        """`refused` says, by suite id, why this back end cannot run it."""
        self.refused = refused
        for job in list(self.waiting.values()):
            if job.suite["id"] in refused:
                self._end(job, Status("ended", state="no-host", reason=refused[job.suite["id"]]))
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
        ready, ended = [], len(self.states)
        for job in list(self.waiting.values()):
            others = self.waits[job.id]
            # Waiting only saves time, so it is no bar that an advisory suite failed or that one cannot run here.
            excused = (
                []
                if job.suite["receives"]
                else [o for o in others if o.suite["advisory"] or self.states.get(o.id) == "no-host"]
            )
            bar = next((o for o in others if self.states.get(o.id, "passed") != "passed" and o not in excused), None)
            if bar:
                state = "no-host" if self.states[bar.id] == "no-host" else "not-run"
                self._end(job, Status("ended", state=state, reason=f"it waits for {bar.id} ({self.states[bar.id]})"))
            elif all(other.id in self.states for other in others):
                ready.append(self.waiting.pop(job.id))
        if ready:
            self.submitted |= {job.id: job for job in ready}
            self.queued |= {job.id: time.time() for job in ready}
            self.backend.submit(ready)
        return len(self.states) > ended

    def _end(self, job: Job, status: Status) -> None:
        folder = self.space.folder(job)
        entry = record.load(str(folder)) or record.new_record(job, *KILLED)
        if status.state:
            entry.update(state=status.state, reason=status.reason)
        elif (entry["state"], entry["reason"]) == KILLED and self.cancelled:
            entry["reason"] = "the run was cancelled"
        elif (entry["state"], entry["reason"]) == KILLED:
            entry.update(state="failed", reason=f"it left no verdict: {status.reason}")
        if entry["state"] == "no-host" and job.suite["covers"] and job.suite["id"] not in self.refused and self.command:
            # The plan left out what it covers, so --skip-no-host must not excuse it.
            entry.update(state="failed", reason=f"{entry['reason']}; it stands in for {some(job.suite['covers'])}")
        entry["machine"]["runner"] = status.runner or entry["machine"]["runner"]
        ended = entry["ended"] or (entry["started"] and time.time())
        entry["started"], entry["ended"] = status.held or (entry["started"], ended)
        entry["needs"] = [other.id for other in self.waits[job.id]]
        entry["queued"] = status.queued or self.queued.get(job.id)
        entry["reproduce"] = shlex.join([*self.command, job.id]) if self.command else entry["reproduce"]
        record.save(str(folder), entry)
        self.waiting.pop(job.id, None)
        self.submitted.pop(job.id, None)
        self.states[job.id] = entry["state"]
        self.progress.ended(entry)
