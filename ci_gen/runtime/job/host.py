"""Get the machine ready for a job: check it, lease its GPUs, and start its container."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.console import count
from ..core.record import Cause, GpuUse, JobState
from . import gpus, preflight, progress
from .definition import Definition, Step
from .masks import Masks
from .process import TICK_S, Limits
from .shell import Shell

if TYPE_CHECKING:
    from .container import Container
    from .testing.usage import GpuMeter

GPU_WAIT_S = 6 * 3600


class Stop(Exception):
    """The job cannot go on to its steps."""

    def __init__(self, state: JobState, cause: Cause, reason: str) -> None:
        self.state, self.cause, self.reason = state, cause, reason


class Machine:
    def __init__(self, definition: Definition, steps: Sequence[Step], masks: Masks) -> None:
        """For these steps of the job."""
        self.definition, self.masks = definition, masks
        self.needs = preflight.requirements(definition, steps)
        self.pool = gpus.Pool()
        self.devices: list[gpus.Device] = []
        self.waited_s = 0.0
        self._engine = ""
        self._meter: GpuMeter | None = None
        self._container: Container | None = None

    def check(self, shell: Shell, deadline: float) -> None:
        """Raise Stop unless it has what the job needs. What a container has is checked once that has started."""
        faults = [preflight.device_fault(device) for device in self.needs.devices]
        if self.needs.gpus:
            self.pool = gpus.find_pool(self.definition.host.gpu_vendor)
            faults.append(gpus.shortage(self.pool, self.needs.gpus))
        faults.append(self._engine_fault(shell) if self.needs.image else self._shell_fault(shell, deadline))
        if any(faults):
            raise Stop("no-host", "host", "; ".join(filter(None, faults)))

    def _engine_fault(self, shell: Shell) -> str:
        from .container import Unavailable, find_engine

        if "${{" in self.needs.image:
            return "only a workflow can work out its container's image; name one with `image`"
        try:
            with shell.supervisor.sparing():
                self._engine = find_engine()
        except Unavailable as error:
            return str(error)
        return ""

    def _shell_fault(self, shell: Shell, deadline: float) -> str:
        if not self.needs.commands and not self.needs.modules:
            return ""
        said = _Tail()
        outcome = shell.run(shell.call("ci_missing_commands", *self.needs.commands), None, said, Limits(deadline))
        _check_running(shell, "its set-up was running", deadline)
        return preflight.shell_fault(self.needs.commands, outcome.exit, said.text(self.masks))

    def lease(self, shell: Shell) -> Shell:
        """The shell with the job's GPUs. The wait for them is in `waited_s`."""
        from .testing.usage import GpuMeter

        resources = self.definition.resources
        wanted = len(self.pool.devices) if resources.all_gpus else resources.gpus
        start, held = time.monotonic(), gpus.try_lease(self.pool, wanted)
        if not held:
            progress.say(f"Waiting for {count(wanted, 'GPU')} of {len(self.pool.devices)}")
        while not held:
            _check_running(shell, "it waited for a GPU", start + GPU_WAIT_S)
            time.sleep(TICK_S / 2)
            held = gpus.try_lease(self.pool, wanted)
        self.waited_s, self.devices = time.monotonic() - start, list(held)
        shell.supervisor.hold(list(held.values()))
        with shell.supervisor.sparing():
            self._meter = GpuMeter(self.pool.vendor, self.devices)
            self._meter.start()
        return shell.adding(gpus.environment(self.pool, self.devices))

    def enter_container(self, shell: Shell, mounts: Sequence[str], deadline: float) -> Shell:
        """The shell in a container of the job's image, which sees the leased GPUs and these folders."""
        from .container import Container, Unavailable, read_only
        from .repository import repository_folders

        definition, said = self.definition, _Tail()
        top, elsewhere = repository_folders(shell.root)
        options = [*definition.container_options, *map(read_only, elsewhere)]
        container = self._container = Container(
            self._engine,
            definition.image,
            [top, *mounts],
            self.pool,
            self.devices,
            shell.folder,
            options,
            self.needs.devices,
        )

        def run(argv: list[str]) -> int:
            outcome = shell.supervisor.run(argv, shell.root, shell.host_env(), said, Limits(deadline))
            _check_running(shell, "its container was starting", deadline)
            return outcome.exit or 0

        progress.say(f"Starting {definition.image} with {self._engine}")
        try:
            with shell.supervisor.sparing():
                container.start(run)
        except Unavailable as error:
            last_words = " ".join(said.text(self.masks).split())[-300:]
            raise Stop("no-host", "host", f"{error} ({last_words})" if last_words else str(error)) from None
        shell = shell._replace(container=container).adding(container.visible(self.devices))
        if fault := self._shell_fault(shell, deadline):
            raise Stop("no-host", "host", f"in {definition.image}, {fault}")
        return shell

    def release(self, shell: Shell) -> GpuUse | None:
        if self._container:
            with shell.supervisor.reaping():  # or apptainer waits 10 s for its instance, which is our zombie
                self._container.stop()
        return self._meter.stop() if self._meter else None


class _Tail:
    """Keeps the end of some output."""

    def __init__(self) -> None:
        self._data = b""

    def __call__(self, data: bytes) -> None:
        self._data = (self._data + data)[-(1 << 16) :]

    def text(self, masks: Masks) -> str:
        own = Masks()  # a secret that the job knew already would not be passed on to the runner
        for secret in masks.secrets:
            own.add(secret, shortest=1)
        own.obey(self._data)
        return own.hide(self._data).decode(errors="replace")


def _check_running(shell: Shell, when: str, deadline: float) -> None:
    if shell.supervisor.cancelled:
        raise Stop("cancelled", "stopped", f"it was cancelled while {when}")
    if time.monotonic() > deadline:
        raise Stop("timed-out", "stopped", f"its time ran out while {when}")
