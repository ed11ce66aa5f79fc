"""Submit jobs in bulk, and each exactly once, whichever of the scheduler and ci-run is stopped, and when."""

import json
import secrets
from collections.abc import Callable, Container, Sequence
from pathlib import Path

from ci_gen.run import tree
from ci_gen.run.scheduler import Demand, Scheduler, ToolFailed, TooMany
from ci_gen.run.task import Task
from ci_gen.run.workspace import write_json
from ci_gen.runtime.job.definition import Job

MAX_SIZE = 1000  # Slurm's default limit on an array
ATTEMPTS = 3


class Batches:
    """A batch whose submission gave no clear answer is in doubt until the next query. If the scheduler does not have
    it then, its folder is removed before its jobs are submitted anew, so that it cannot run should it turn up late."""

    def __init__(self, folder: Path, scheduler: Scheduler) -> None:
        self.folder, self.scheduler = folder, scheduler
        self.tasks: dict[str, Task] = {}  # by job id
        self.doubts: dict[Path, str] = {}  # by batch, what the submission said
        self.errors: dict[str, list[str]] = {}  # by job id, from submissions that certainly failed
        self.size = MAX_SIZE
        for listing in folder.glob("batch-*/jobs.json"):
            batch = listing.parent
            self.tasks |= {name: Task(batch, index) for index, name in enumerate(json.loads(listing.read_bytes()))}
            if not (batch / "sent").exists():
                self.doubts[batch] = "ci-run was stopped while it submitted"

    def send(self, jobs: Sequence[Job], demand: Demand, stage: Callable[[Task, Job], None]) -> None:
        """Submit as many as the scheduler takes. Raises TooMany or ToolFailed if that is not all."""
        while jobs:
            batch, some = self.folder / f"batch-{secrets.token_hex(4)}", jobs[: self.size]
            for index, job in enumerate(some):
                self.tasks[job.id] = Task(batch, index)
                stage(self.tasks[job.id], job)
            write_json(batch / "jobs.json", [job.id for job in some])
            try:
                self.scheduler.submit(demand, batch, len(some))
            except TooMany:
                self._abandon(batch)
                if len(some) == 1:
                    raise
                self.size = len(some) // 2
            except ToolFailed as error:
                self.doubts[batch] = str(error)
                raise
            else:
                (batch / "sent").touch()
                jobs = jobs[len(some) :]

    def settle(self, listed: Container[tuple[str, int]]) -> None:
        """Decide the doubts, given the jobs that the scheduler has just listed."""
        while self.doubts:
            batch, error = self.doubts.popitem()
            if any(task.key in listed or task.has_trace() for task in self.tasks.values() if task.batch == batch):
                (batch / "sent").touch()
            else:
                for name in self._abandon(batch):
                    self.errors.setdefault(name, []).append(error)

    def hopeless(self, job: Job) -> str:
        """The last error, once the job's submission has failed too often."""
        errors = self.errors.get(job.id, [])
        return errors[-1] if len(errors) >= ATTEMPTS else ""

    def _abandon(self, batch: Path) -> list[str]:
        names = [name for name, task in self.tasks.items() if task.batch == batch]
        self.tasks = {name: task for name, task in self.tasks.items() if task.batch != batch}
        (batch / "jobs.json").unlink()
        tree.remove(batch)
        return names
