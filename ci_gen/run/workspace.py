"""The results folder of a run, and the scratch space inside it."""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci_gen.run import tree
from ci_gen.runtime.core import record as records
from ci_gen.runtime.core.cells import job_folder
from ci_gen.runtime.core.codec import decode, encode
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.record import WORK, Record
from ci_gen.runtime.core.saved_plan import BRIEF_NAME, PLAN_NAME, Planned, SavedPlan
from ci_gen.runtime.job.definition import Job


@dataclass(frozen=True)
class Workspace:
    results: Path
    lock: int  # held for as long as any process has it open

    @property
    def work(self) -> Path:
        return self.results / WORK / "work"

    @property
    def snapshot(self) -> Path:
        return self.work / "snapshot"

    @property
    def home(self) -> Path:
        """The manifest and scripts of this run's jobs."""
        return self.work / "home"

    @property
    def brief(self) -> Path:
        return self.home / BRIEF_NAME

    @property
    def handover(self) -> Path:
        return self.work / "builds"

    @property
    def cluster(self) -> Path:
        return self.work / "cluster"

    @property
    def journal(self) -> Path:
        """It is there for as long as a cluster may have jobs of this folder's."""
        return self.work / "journal.json"

    @property
    def seconds(self) -> Path:
        """The times by which the shards in this folder divided their tests."""
        return self.results / WORK / "shard-seconds.json"

    def tree(self, job: Job) -> Path:
        """Both halves of a split job get the same path, one after the other, unless the build works anywhere."""
        handover = job.definition.handover
        return self.work / job_folder(job.id if job.shard and handover and handover.relocatable else job.builder_id)

    def folder(self, job: Job) -> Path:
        return self.results / job_folder(job.id)

    def last_plan(self) -> SavedPlan | None:
        path = self.results / PLAN_NAME
        if not path.exists():
            return None
        try:
            return decode(SavedPlan, json.loads(path.read_bytes()))
        except (ValueError, TypeError, AttributeError):
            raise UserError(f"ci-run did not write {path}; choose another folder with --results") from None

    def record(self, job: str) -> Record | None:
        return records.load(str(self.results / job_folder(job)))

    def unpassed(self) -> list[str]:
        """The last run's jobs that did not pass or lost tests between shards, and failures that have not run since."""
        last = self.last_plan() or SavedPlan(())
        cells: dict[str, list[Record]] = {}
        for record in filter(None, (self.record(job.id) for job in last.jobs if job.shard)):
            cells.setdefault(record.id.rpartition("shard=")[0], []).append(record)
        faulty = [record.id for shards in cells.values() if records.shard_faults(shards) for record in shards]
        failed = [job.id for job in last.jobs if self._state(job.id) != "passed"]
        return list(dict.fromkeys([*failed, *faulty, *last.owed]))

    def start(self, plan: SavedPlan) -> None:
        """Clear the last run's records, and note what is to run, so that a job with no record shows as missing."""
        due = {job.id for job in plan.jobs}
        owed = [name for name in self.unpassed() if name not in due and self._state(name) != "no-host"]
        for folder in self.results.iterdir():
            record = records.load(str(folder))
            if record and job_folder(str(record.id)) == folder.name:
                tree.remove(folder)
        self._save(plan._replace(owed=tuple(owed)))

    def restart(self, jobs: Sequence[Planned]) -> None:
        """Note that these jobs run again, beside the last run's others."""
        last = self.last_plan() or SavedPlan(())
        listed = {job.id: job for job in [*last.jobs, *jobs]}
        self._save(last._replace(jobs=tuple(listed.values()), owed=()))

    def _state(self, job: str) -> str | None:
        record = self.record(job)
        return record.state if record else None

    def _save(self, plan: SavedPlan) -> None:
        (self.results / PLAN_NAME).write_text(json.dumps(encode(plan)))


def write_json(path: Path, value: object) -> None:
    """All or nothing, however this process ends."""
    part = path.with_suffix(".part")
    part.write_text(json.dumps(value))
    part.replace(path)


@contextmanager
def open_workspace(results: Path) -> Iterator[Workspace]:
    results.mkdir(parents=True, exist_ok=True)
    # So that a results folder inside the checkout is no change to it.
    for folder in [results / WORK] if any(results.iterdir()) else [results, results / WORK]:
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    lock = os.open(results / WORK / "lock", os.O_CREAT | os.O_RDWR, 0o666)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another ci-run is using {results}; wait, or choose a folder with --results") from None
        yield Workspace(results.resolve(), lock)
    finally:
        os.close(lock)
