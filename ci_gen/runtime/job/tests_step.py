"""A step with `tests`: set its shell up once, then hand over to the engine in `testing`."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from ..core.cells import job_folder
from ..core.manifest import digest_of
from ..core.record import SECONDS_NAME, Tests
from ..core.saved_plan import Brief, Shard, step_key
from . import cache, family, gpus, testing
from .definition import Job, Results, TestSource
from .host import Machine
from .shell import Shell, Variables, overlay
from .step import StepRun, exit_reasons, too_many_skips

if TYPE_CHECKING:
    from .narrowing import Narrowing

POLL_S = 0.005
KILL_WAIT_S = 10


class StepShell:
    """A `testing.Place`: starts programs as the step's shell would, without repeating its set-up for each."""

    def __init__(self, shell: Shell, pool: gpus.Pool, deadline: float) -> None:
        self._shell, self._pool, self._deadline = shell, pool, deadline
        with open(f"{shell.folder}/environment", "rb") as file:
            entries = os.fsdecode(file.read()).split("\0")[:-1]
        self.env = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
        if not shell.container:  # bash passes on, but does not list, exported functions and names that it cannot have
            inherited = {**shell.host_env(), **shell.carried.env}
            self.env.update({name: value for name, value in inherited.items() if not name.isidentifier()})
        self._limiter = _limiter(shell.folder)
        self.root, self.cwd = shell.root, self.env.get("PWD", shell.root)
        self.scratch = tempfile.mkdtemp(prefix="tests-", dir=shell.folder)

    def afresh(self) -> StepShell:
        """With an empty scratch folder."""
        return StepShell(self._shell, self._pool, self._deadline)

    def start(self, argv: Sequence[str], env: Variables, output: int, cwd: str = "") -> subprocess.Popen[bytes]:
        shell, cwd, argv = self._shell, cwd or self.cwd, [*self._limiter, *argv]
        if not shell.container:
            return shell.supervisor.start(argv, cwd, overlay(self.env, env), output)
        inside = shell.container.command(argv, cwd, {**self.env, **env})
        return shell.supervisor.start(inside, shell.root, shell.host_env(), output)

    def output_of(self, argv: Sequence[str], cwd: str) -> bytes | None:
        """A program's standard output; None if it fails or is stopped."""
        status, printed = self._call(["bash", "-c", 'exec "$@" 2>/dev/null', "bash", *argv], cwd)
        return printed if status == 0 else None

    def leave(self, step: StepRun) -> None:
        """Run the EXIT trap that the set-up left. What it would `wait` for is no child of this shell."""
        path = f"{self._shell.folder}/exit-trap"
        if os.path.getsize(path):
            self._deadline = max(self._deadline, time.monotonic() + KILL_WAIT_S)
            status, printed = self._call(self.script(f"set +e; source {shlex.quote(path)}"), self.cwd)
            step.output.write(printed)
            if step.passing:
                step.fail([f"the set-up's EXIT trap failed: {reason}" for reason in exit_reasons(status)])

    def _call(self, argv: Sequence[str], cwd: str) -> tuple[int | None, bytes]:
        with tempfile.TemporaryFile() as output:
            process = self.start(argv, {}, output.fileno(), cwd)
            while process.poll() is None and time.monotonic() < self._deadline and not self._shell.supervisor.cancelled:
                time.sleep(POLL_S)
            self.kill(process)
            output.seek(0)
            return process.returncode, output.read()

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        """What left the process group of one that has ended lasts until the job ends."""
        targets = {-process.pid}
        if process.poll() is None:
            targets |= family.descendants(process.pid)
            if self._shell.container and isinstance(process.args, list):
                self._shell.container.kill(process.args)
        family.send(targets, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver does not die
            process.wait(KILL_WAIT_S)

    def script(self, commands: str) -> list[str]:
        return ["bash", "-c", f"source {shlex.quote(self._shell.folder)}/definitions; set -eo pipefail\n{commands}"]

    def gpu_env(self, devices: Sequence[gpus.Device]) -> Variables:
        container = self._shell.container
        return container.visible(devices) if container else gpus.environment(self._pool, devices)


def _limiter(folder: str) -> list[str]:
    """What starts a program under the `ulimit` and `umask` of the set-up, if that changed them."""
    with open(f"{folder}/first-limits", encoding="ascii") as first, open(f"{folder}/limits", encoding="ascii") as last:
        changed = "".join(now for before, now in zip(first, last) if now != before)
    return ["bash", "-c", f'{changed}exec "$@"', "bash"] if changed else []


class TestsStep:
    def __init__(self, step: StepRun, source: TestSource, job: Job, machine: Machine, brief: Brief) -> None:
        self._step, self._source, self._job, self._machine, self._brief = step, source, job, machine, brief
        self._keep: Callable[[list[str]], list[str]] | None = None
        self._history = _history_path(job, step.step.name, source)
        self._is_own_selection = False

    def narrow(self, narrowing: Narrowing, shell: Shell) -> bool:
        """Find the affected tests. Returns whether any are due."""
        place = self._set_up(shell)
        if place is None:
            return False
        any_due = self._narrow(narrowing, place)
        place.leave(self._step)
        return any_due

    def _narrow(self, narrowing: Narrowing, place: StepShell) -> bool:
        from .narrowing import describe, keeper, own_selection

        step, source = self._step, self._source
        if source.kind == "list":
            chosen = own_selection(source, place)
            self._source, self._is_own_selection = chosen or source, True
            if chosen:
                return True
            step.output.say("The change affects no test: `list` printed none.")
            step.note_tests(Tests(part="affected"))
            return False
        found = narrowing.affected(source, place)
        step.output.say(describe(source.kind, found))
        self._keep = keeper(source.kind, found)
        if found.due == []:
            step.note_tests(Tests(part="affected", left_out=len(found.known) if source.kind == "ctest" else 0))
        return found.due != []

    def run(self, shell: Shell) -> None:
        step, job, place = self._step, self._job, self._set_up(shell)
        if place is None:
            return
        key = step_key(job.cell_id, step.step.number)
        watch = "ci_watch " if step.step.results and job.definition.known_failures else ""
        request = testing.Request(
            source=self._source,
            write=step.output.write,
            hide=step.output.masks.hide_text,
            cancelled=lambda: shell.supervisor.cancelled,
            history=self._history,
            results=step.step.results,
            each=place.script(f"ci_folder=$1; {watch}each_test_{step.step.number}"),
            known_failures=job.definition.known_failures,
            devices=self._machine.devices,
            vendor=self._machine.pool.vendor,
            shard=Shard(job.shard, job.definition.shards) if job.shard else None,
            shared_seconds=self._brief.seconds.get(key, {}),
            only=self._brief.only.get(step_key(job.id, step.step.number)),
            keep=self._keep,
            deadline=step.limits.deadline,
            silence_s=step.limits.silence_s,
        )
        outcome = whole = testing.run(place, request)
        is_part = request.only is None if job.shard else self._keep and outcome.tests.left_out
        if is_part and _says_little(outcome, step.step.results):
            which = "this shard's" if job.shard else "the affected"
            step.output.say(f"Too many of {which} tests skipped, so all tests run, to tell whether this host is fit.")
            whole = testing.run(place.afresh(), request._replace(keep=None, shard=None))
            outcome = outcome if job.shard else whole
        step.fail([*whole.reasons, *too_many_skips(whole.tests, step.step.results)])
        tests = outcome.tests._replace(part="affected") if self._is_own_selection else outcome.tests
        limit = step.step.results.max_skipped if step.step.results else ""
        step.note_tests(tests._replace(max_skipped=int(limit)) if job.shard and limit.isdigit() else tests)
        step.note_stop(whole.stopped)
        place.leave(step)
        if shell.container:
            shell.container.reclaim()
        step.record = step.record._replace(exit=0 if step.passing else None)
        if job.shard:
            _keep_seconds(os.path.dirname(step.stem), key, outcome.seconds)

    def _set_up(self, shell: Shell) -> StepShell | None:
        """None if that fails the step."""
        step = self._step
        outcome = step.execute(shell, shell.call(f"step_{step.step.number}"))
        step.fail(exit_reasons(outcome.exit))
        return StepShell(shell, self._machine.pool, step.limits.deadline) if step.passing else None


def _says_little(outcome: testing.Outcome, results: Results | None) -> bool:
    tests = outcome.tests
    if outcome.reasons or outcome.stopped:
        return False
    return bool(too_many_skips(tests, results) or (tests.skipped and not (tests.passed or tests.known)))


def _history_path(job: Job, name: str, source: TestSource) -> str:
    """What the engine learns on this machine. It only guides the packing, so a mix-up costs time and no verdict."""
    identity = [os.environ.get("GITHUB_REPOSITORY"), job.definition.host.name, name, source.kind, source.arguments]
    return os.path.join(cache.home(), "history", f"{job_folder(job.cell_id)}-{digest_of(identity)}.json")


def _keep_seconds(folder: str, key: str, seconds: Mapping[str, float]) -> None:
    """For the next run's shards."""
    path, steps = os.path.join(folder, SECONDS_NAME), {}
    if os.path.exists(path):
        with open(path, "rb") as file:
            steps = json.load(file)
    with open(path, "w", encoding="utf-8") as file:
        json.dump({**steps, key: dict(seconds)}, file)
