"""A step with `tests`: set its shell up once, then hand over to the engine in `testing`."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence

from ..core.cells import job_folder
from ..core.manifest import digest_of
from ..core.record import SECONDS_NAME, Brief, Shard, step_key
from . import cache, family, gpus, testing
from .definition import Job, TestSource
from .host import Machine
from .shell import Shell, Variables, overlay
from .step import StepRun, exit_reasons


class StepShell:
    """A `testing.Place`: starts programs as the step's shell would, without repeating its set-up for each."""

    def __init__(self, shell: Shell, pool: gpus.Pool) -> None:
        self._shell, self._pool = shell, pool
        with open(f"{shell.folder}/environment", "rb") as file:
            entries = os.fsdecode(file.read()).split("\0")[:-1]
        self.env = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
        if not shell.container:  # bash passes on, but does not list, exported functions and names that it cannot have
            odd = {name: value for name, value in shell.host_env().items() if not name.isidentifier()}
            self.env.update(odd)
        self.root, self.cwd = shell.root, self.env.get("PWD", shell.root)
        self.scratch = tempfile.mkdtemp(prefix="tests-", dir=shell.folder)

    def start(self, argv: Sequence[str], env: Variables, output: int, cwd: str = "") -> subprocess.Popen[bytes]:
        shell, cwd = self._shell, cwd or self.cwd
        if not shell.container:
            return shell.supervisor.start(argv, cwd, overlay(self.env, env), output)
        inside = shell.container.command(argv, cwd, {**self.env, **env})
        return shell.supervisor.start(inside, shell.root, shell.host_env(), output)

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        """What left the process group of one that has ended lasts until the job ends."""
        targets = {-process.pid}
        if process.poll() is None:
            targets |= family.descendants(process.pid)
            if self._shell.container and isinstance(process.args, list):
                self._shell.container.kill(process.args)
        family.send(targets, signal.SIGKILL)
        process.wait()

    def script(self, commands: str) -> list[str]:
        return ["bash", "-c", f"source {shlex.quote(self._shell.folder)}/definitions; set -eo pipefail\n{commands}"]

    def gpu_env(self, devices: Sequence[gpus.Device]) -> Variables:
        container = self._shell.container
        return container.visible(devices) if container else gpus.environment(self._pool, devices)


def run(step: StepRun, source: TestSource, job: Job, shell: Shell, machine: Machine, brief: Brief) -> None:
    place = set_up(step, shell, machine)
    if place is None:
        return
    key, definition = step_key(job.cell_id, step.step.number), job.definition
    request = testing.Request(
        source=source,
        write=step.output.write,
        hide=step.output.masks.hide_text,
        cancelled=lambda: shell.supervisor.cancelled,
        history=_history_path(job, step.step.name, source),
        results=step.step.results,
        each=place.script(f"each_test_{step.step.number}"),
        known_failures=definition.known_failures,
        devices=machine.devices,
        vendor=machine.pool.vendor,
        shard=Shard(job.shard, definition.shards) if job.shard else None,
        shared_seconds=brief.seconds.get(key, {}),
        only=brief.only.get(step_key(job.id, step.step.number)) or brief.only.get(key),
        keep=_affected(step, source, place, brief),
        deadline=step.limits.deadline,
        silence_s=step.limits.silence_s,
    )
    outcome = testing.run(place, request)
    if shell.container:
        shell.container.reclaim()
    step.fail(outcome.reasons)
    step.note_tests(outcome.tests)
    step.note_stop(outcome.stopped)
    step.record = step.record._replace(exit=0 if step.passing else None)
    if job.shard:
        _keep_seconds(os.path.dirname(step.stem), key, outcome.seconds)


def set_up(step: StepRun, shell: Shell, machine: Machine) -> StepShell | None:
    """None if that fails the step."""
    outcome = step.execute(shell, shell.call(f"step_{step.step.number}"))
    step.fail(exit_reasons(outcome.exit))
    return StepShell(shell, machine.pool) if step.passing else None


def _affected(
    step: StepRun, source: TestSource, place: StepShell, brief: Brief
) -> Callable[[list[str]], list[str]] | None:
    return None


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
