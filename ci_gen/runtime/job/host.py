"""Get the machine ready for a job: check it, lease its GPUs, and start its container."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.console import count
from ..core.record import Cause, GpuUse, JobState
from . import preflight, progress
from .definition import Definition, Step
from .masks import Masks
from .process import TICK_S, Limits
from .shell import Shell

if TYPE_CHECKING:
    from . import gpus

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
        self.pool: gpus.Pool | None = None
        self.devices: list[gpus.Device] = []
        self.waited_s = 0.0

    def check(self, shell: Shell, deadline: float) -> None:
        """Raise Stop unless it has what the job needs. What a container has is checked once that has started."""
        faults = [preflight.device_fault(device) for device in self.needs.devices]
        if self.needs.gpus:
            from . import gpus

            self.pool = gpus.find_pool(self.definition.host.gpu_vendor)
            faults.append(gpus.shortage(self.pool, self.needs.gpus))
        if not self.needs.image:
            faults.append(self._shell_fault(shell, deadline))
        if any(faults):
            raise Stop("no-host", "host", "; ".join(filter(None, faults)))

    def _shell_fault(self, shell: Shell, deadline: float) -> str:
        if not self.needs.commands and not self.needs.modules:
            return ""
        said = _Tail()
        outcome = shell.run(shell.call("ci_missing_commands", *self.needs.commands), None, said, Limits(deadline))
        _check_running(shell, "its set-up was running", deadline)
        return preflight.shell_fault(self.needs.commands, outcome.exit, said.text(self.masks))

    def lease(self, shell: Shell) -> Shell:
        """The shell with the job's GPUs. The wait for them is in `waited_s`."""
        resources = self.definition.resources
        if not resources.gpus or not self.pool or self.devices:
            return shell
        from . import gpus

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
        return shell.adding(gpus.environment(self.pool, self.devices))

    def release(self) -> GpuUse | None:
        return None


class _Tail:
    """Keeps the end of some output."""

    def __init__(self) -> None:
        self._data = b""

    def __call__(self, data: bytes) -> None:
        self._data = (self._data + data)[-(1 << 16) :]

    def text(self, masks: Masks) -> str:
        masks.obey(self._data)
        return masks.hide(self._data).decode(errors="replace")


def _check_running(shell: Shell, when: str, deadline: float) -> None:
    if shell.supervisor.cancelled:
        raise Stop("cancelled", "stopped", f"it was cancelled while {when}")
    if time.monotonic() > deadline:
        raise Stop("timed-out", "stopped", f"its time ran out while {when}")
