"""Run jobs through a batch scheduler: all that Slurm and HTCondor have in common."""

import contextlib
import math
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

from ci_gen.run import archive, tree
from ci_gen.run.backend import Status
from ci_gen.run.batches import Batches
from ci_gen.run.htcondor import HTCondor
from ci_gen.run.journal import Journal
from ci_gen.run.scheduler import Demand, Scheduler, Seen, ToolFailed, Tools, TooMany, tail
from ci_gen.run.slurm import Slurm
from ci_gen.run.task import Task, assignments
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.core.cells import job_folder
from ci_gen.runtime.core.console import OK, UserError, printable
from ci_gen.runtime.job.definition import Job
from ci_gen.runtime.job.launch import exit_status
from ci_gen.runtime.job.run import archive_path

SCHEDULERS: dict[str, Callable[[Tools, str, Path], Scheduler]] = {"slurm": Slurm, "htcondor": HTCondor}
TICK_S = 0.1
QUERY_S = 0.5, 30.0  # the least and the most between queries; within that, a fortieth of the time so far
START_S = 60  # for a scheduler that does not answer before anything is submitted
CANCEL_S = 4.5  # GitHub allows a cancelled step 7.5 s
RECORD_S = 60  # for a record to show on a network file system
_CONTEXT = re.compile(r"CI|LANG|GITHUB_(?!(EVENT_PATH|WORKSPACE|ENV|PATH|OUTPUT|STATE|STEP_SUMMARY|TOKEN)$)\w+")
_DEVICES = re.compile(r"\w+_VISIBLE_DEVICES|ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL")


@dataclass(frozen=True, kw_only=True)
class Options:
    handover: Path
    keep: bool = False
    relay: Callable[[bytes], None] | None = None  # takes the jobs' output, line by line
    in_place: Path | None = None  # where nodes share files, a tree to run in rather than a copy
    meeting: str = ""  # a name that both halves of a split job know, if they are in different runs
    steps: str = ""  # only these, as in 2-3, since the workflow runs the others
    runner_files: tuple[str, ...] = ()  # variables that name files in out/


class Cluster:
    def __init__(
        self,
        space: Workspace,
        journal: Journal,
        env: Mapping[str, str],
        interrupted: Callable[[], bool],
        options: Options,
    ) -> None:
        self.space, self.journal, self.options, self.interrupted = space, journal, options, interrupted
        self.tools = Tools({key: value for key, value in env.items() if not _DEVICES.fullmatch(key)}, interrupted)
        self.scheduler = SCHEDULERS[journal.backend](self.tools, journal.name, space.cluster / "node.sh")
        self.batches = Batches(space.cluster, self.scheduler)
        self.jobs: dict[str, Job] = {}  # submitted to us, and not yet reported as ended
        self.began, self.due, self._look_due = time.monotonic(), 0.0, 0.0
        self.cancelled = self.stranded = False  # stranded: cancelled, but the scheduler has not heard
        self._answers: dict[Demand, str] = {}
        self._overdue: dict[str, float] = {}
        self._lanes: dict[str, list[tuple[float, float]]] = {}
        self._said: set[str] = set()

    def open(self, top: Path) -> None:
        """Lay out what all jobs need. Only the owner can enter the folder, which may hold secrets."""
        folder, shared = self.space.cluster, self.scheduler.shares_files
        folder.mkdir(0o700, parents=True)
        (folder / "node.sh").write_bytes(resources.files("ci_gen.run").joinpath("node.sh").read_bytes())
        shutil.copytree(self.space.home, folder / "home")
        if not (shared and self.options.in_place):
            archive.pack(top, folder / "project.tar", whole_history=not shared)
        if not shared:  # in a file, as anyone can read a job's ad
            env = {k: v for k, v in self.tools.env.items() if _CONTEXT.fullmatch(k) or k in self.journal.forward}
            (folder / "env").touch(0o600)
            (folder / "env").write_bytes(os.fsencode(f"set -a\n{assignments(env)}set +a\n"))

    def close(self) -> None:
        if self.stranded:
            remedy = "remove them by hand" if self.options.in_place else "remove them with `ci-run --cancel`"
            title, name = self.scheduler.title, self.journal.name
            self._say(f"{title} did not answer, and may still have jobs named {name}; {remedy}")
        else:
            self.space.journal.unlink()
            tree.remove(self.space.cluster)

    def abort(self) -> None:
        """Remove the jobs, with no wait."""
        with contextlib.suppress(ToolFailed, UserError):
            self.cancel()
            self.scheduler.remove()

    def refusals(self, jobs: Sequence[Job]) -> Mapping[str, str]:
        end = time.monotonic() + START_S
        for job in jobs:
            while (demand := self._demand(job)) not in self._answers:
                try:
                    self._answers[demand] = self.scheduler.refusal(demand)
                except UserError as error:
                    raise UserError(f"{job.definition.id}: {error}") from None
                except ToolFailed as error:
                    if time.monotonic() > end or self.interrupted():
                        raise UserError(f"{self.scheduler.title} does not answer: {error}") from None
                    self._retry(error)
                    time.sleep(2)
        return {job.id: why for job in jobs if (why := self._answers[self._demand(job)])}

    def submit(self, jobs: Sequence[Job]) -> None:
        self.jobs |= {job.id: job for job in jobs}
        self._send()

    def poll(self) -> Mapping[str, Status]:
        time.sleep(TICK_S)
        if time.monotonic() >= self.due and (self.cancelled or not self.interrupted()):
            try:
                self._query()
                self._send()
            except ToolFailed as error:
                self._retry(error)
            least, most = QUERY_S
            pause = least / 2 if self.cancelled else min(most, max(least, (time.monotonic() - self.began) / 40))
            self.due = time.monotonic() + pause
        # A parallel file system minds being polled as much as a scheduler does.
        if look := time.monotonic() >= self._look_due:
            self._look_due = time.monotonic() + QUERY_S[0] if self.options.relay else self.due
        statuses = {name: self._status(job, look) for name, job in self.jobs.items()}
        self.jobs = {name: job for name, job in self.jobs.items() if statuses[name].phase != "ended"}
        return statuses

    def cancel(self) -> None:
        self.cancelled = self.stranded = True
        self.due, self.tools.deadline = 0, time.monotonic() + CANCEL_S

    def _demand(self, job: Job) -> Demand:
        return Demand.of(job.definition, self.journal.backend)

    def _obstacle(self, job: Job) -> Status | None:
        """Why a job that is not in the queue will not get there."""
        if self.cancelled:
            return Status("ended", state="cancelled", reason="the run was cancelled")
        if job.definition.receives and not os.path.exists(archive_path(str(self.options.handover), job)):
            reason = f"{job.builder_id} handed over no build; see that job"
            return Status("ended", state="not-run", cause="prerequisite", reason=reason)
        if error := self.batches.hopeless(job):
            return Status("ended", state="failed", reason=f"it could not be submitted: {error}")
        return None

    def _send(self) -> None:
        groups: dict[Demand, list[Job]] = {}
        for name, job in self.jobs.items():
            if name not in self.batches.tasks and not self._obstacle(job):
                groups.setdefault(self._demand(job), []).append(job)
        for demand, jobs in groups.items():
            if self.batches.doubts or self.interrupted():
                return
            try:
                self.batches.send(jobs, demand, self._stage)
            except TooMany as error:
                self._say(f"Waiting for room in the queue: {error}")
            except ToolFailed as error:
                self._retry(error)

    def _stage(self, task: Task, job: Job) -> None:
        options, shared = self.options, self.scheduler.shares_files
        if shared:
            place = str(options.in_place or self.space.tree(job))
        elif job.definition.handover:  # a build may mention its path, and sandboxes differ
            place = f"/tmp/{options.meeting or self.journal.name}-{job_folder(job.builder_id)}"
            if job.shard and not job.definition.builds:
                place += f"-{job.shard}"
        else:
            place = ""
        settings = {
            "tree": place,
            "prefix": self.journal.prefix,
            "python": job.definition.host.python,
            "steps": options.steps,
            "gpus": int(self._demand(job).wants_gpus),
            "keep": ("stay" if shared else "send") if options.keep else "",
            "runner_files": list(options.runner_files),
        }
        task.stage(job, options.handover, settings)

    def _query(self) -> None:
        if self.stranded:
            self.scheduler.remove()
            self.stranded = False
        listed = self.scheduler.query()
        self.batches.settle(listed)
        tasks = {task.key: task for task in self.batches.tasks.values()}
        for key, task in tasks.items():
            if task.seen.phase != "ended":
                seen = listed.get(key) or self.scheduler.last_word(task.folder)
                ours = self.cancelled and seen.state == "cancelled"
                task.note(replace(seen, reason="the run was cancelled") if ours else seen)
                if seen.phase == "queued" and seen.reason and not seen.state:
                    self._say(f"Waiting in {self.scheduler.title}'s queue: {seen.reason}")
        unwanted = [s.id for key, s in listed.items() if s.phase != "ended" and (key not in tasks or s.state)]
        if unwanted:
            self.scheduler.remove(unwanted)

    def _status(self, job: Job, look: bool) -> Status:
        """With `look`, it reads what a running job has printed."""
        task = self.batches.tasks.get(job.id)
        if task is None:
            return self._obstacle(job) or Status("queued")
        if time.monotonic() > self.tools.deadline and task.seen.phase != "ended":
            task.seen = Seen("ended", node=task.seen.node, state="cancelled", reason="the run was cancelled")
        seen = task.seen
        for line in task.new_lines(job) if seen.phase == "ended" or (look and seen.phase == "running") else ():
            if self.options.relay:
                self.options.relay(line)
        if seen.phase != "ended":
            return Status(seen.phase, seen.node, step=task.step)
        if not self.stranded:
            task.collect(job, self.space, self.options.handover)
        record = task.record
        unfinished = not record or record.cause == "running"
        if unfinished and not (seen.state or seen.failed or self.cancelled) and self._may_be_late(job, seen):
            return Status("running", seen.node, step=task.step)
        state, reason = seen.state, seen.reason
        if not state and seen.failed and record and exit_status(record) == OK:
            state = "failed"
        if not record and not state:
            reason += self._last_words(task)
        if state or unfinished:
            task.keep_log(self.space.folder(job))
        return Status("ended", self._lane(task), state, reason, queued=(task.batch / "jobs.json").stat().st_mtime)

    def _last_words(self, task: Task) -> str:
        if said := " ".join(tail(task.folder / "log").split())[-300:]:
            return f"; its last output was: {said}"
        if self.scheduler.shares_files:
            return f", and it printed nothing; can its node write to {self.space.results}?"
        return ", and it printed nothing"

    def _may_be_late(self, job: Job, seen: Seen) -> bool:
        """A job that the scheduler saw exit with 0 has written its record, which this machine may not see yet."""
        return bool(seen.id) and time.monotonic() < self._overdue.setdefault(job.id, time.monotonic() + RECORD_S)

    def _lane(self, task: Task) -> str:
        """`node/2`: a record's runner runs one job at a time, and a node runs several."""
        if not task.record or not task.record.started:
            return task.seen.node
        node = task.seen.node if self.scheduler.shares_files and task.seen.node else task.record.machine.name
        start, end, number = task.record.started, task.record.ended or math.inf, 1
        while any(start < until and since < end for since, until in self._lanes.get(f"{node}/{number}", ())):
            number += 1
        self._lanes.setdefault(f"{node}/{number}", []).append((start, end))
        return f"{node}/{number}"

    def _retry(self, error: ToolFailed) -> None:
        self._say(f"{self.scheduler.title} gave an error, and will be asked again: {error}")

    def _say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            print(printable(line), file=sys.stderr, flush=True)
