"""Run jobs on this machine, a few at a time."""

import os
import shlex
import subprocess
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_gen import runtime
from ci_gen.run import tree
from ci_gen.run.backend import Status
from ci_gen.run.snapshot import Snapshot
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.job.definition import Job
from ci_gen.runtime.job.preflight import requirements

POLL_S = 0.01
# The installed runtime: the same code as the project's copy, but with its bytecode cached.
_LAUNCH = """import sys
sys.path.append(sys.argv.pop(1))
from ci_gen.runtime.job.launch import main
sys.exit(main(sys.argv.pop(1)))"""


@dataclass(frozen=True)
class _Running:
    job: Job
    process: subprocess.Popen[bytes]
    errors: Path
    since: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Local:
    space: Workspace
    snapshot: Snapshot
    env: dict[str, str]
    slots: int
    keep: bool
    verbose: bool
    queue: deque[Job] = field(default_factory=deque)
    running: dict[int, _Running] = field(default_factory=dict)

    def refusals(self, jobs: Sequence[Job]) -> Mapping[str, str]:
        jobs = [job for job in jobs if any(requirements(job.definition, job.definition.steps))]
        if not jobs:
            return {}
        from concurrent.futures import ThreadPoolExecutor

        # A set-up may write, so it gets the copy. Looking for devices, modules and commands needs none.
        root = self.snapshot.project() if any(job.definition.has_setup for job in jobs) else self.snapshot.root

        def check(job: Job) -> str:
            done = subprocess.run([*self._command(root, job), "--check"], env=self.env, capture_output=True)
            return done.stdout.decode(errors="replace").strip() if done.returncode == 1 else ""

        with ThreadPoolExecutor(self.slots) as pool:
            return {job.id: why for job, why in zip(jobs, pool.map(check, jobs), strict=True) if why}

    def submit(self, jobs: Sequence[Job]) -> None:
        # A build that is ready to be tested goes first, which brings verdicts sooner and frees its disk space.
        self.queue.extendleft(job for job in jobs if job.definition.receives)
        self.queue.extend(job for job in jobs if not job.definition.receives)

    def poll(self) -> Mapping[str, Status]:
        while self.queue and self._has_room(self.queue[0]):
            slot = min(set(range(1, self.slots + 1)) - set(self.running))
            self.running[slot] = self._start(self.queue.popleft(), slot)
        time.sleep(POLL_S)
        statuses = {}
        for slot, run in list(self.running.items()):
            runner = f"{os.uname().nodename}/{slot}"
            if run.process.poll() is None:
                statuses[run.job.id] = Status("running", runner)
                continue
            del self.running[slot]
            said = " ".join(run.errors.read_text(errors="replace").split())[-500:]
            if not self.keep:
                tree.discard(self.space.tree(run.job))
            reason = said or f"its process ended with {run.process.returncode}"
            statuses[run.job.id] = Status("ended", runner, reason=reason, held=(run.since, time.time()))
        return statuses

    def cancel(self) -> None:
        self.queue.clear()
        for run in self.running.values():
            run.process.terminate()

    def _has_room(self, job: Job) -> bool:
        """A benchmark has the machine to itself, and shards that need their build's path take turns in it."""
        others = [run.job for run in self.running.values()]
        if any(self.space.tree(other) == self.space.tree(job) for other in others):
            return False
        alone = any(step.benchmark for other in (job, *others) for step in other.definition.steps)
        return len(self.running) < (1 if alone else self.slots)

    def _command(self, root: Path, job: Job) -> list[str]:
        python = [sys.executable, "-ISc", _LAUNCH, str(Path(runtime.__file__).parents[2])]
        return [*python, str(root), job.id, "--home", str(self.space.home), "--brief", str(self.space.brief)]

    def _start(self, job: Job, slot: int) -> _Running:
        space, own, errors = self.space, self.space.tree(job), self.space.work / f"slot-{slot}.log"
        tree.remove(own)
        command = self._command(own / self.snapshot.prefix(), job)
        command += ["--results", str(space.results), "--handover", str(space.handover)]
        with errors.open("wb") as stderr:
            process = subprocess.Popen(
                ["sh", "-c", f'{shlex.join(self.snapshot.hand_out(own))} && exec "$@"', "sh", *command],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr if self.verbose else subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[space.lock],  # if ci-run is killed, its folder stays taken until its jobs end
            )
        return _Running(job, process, errors)
