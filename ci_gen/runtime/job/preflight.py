"""Before any step: can this machine serve the job? Each answer names what is missing and the likely remedy."""

from __future__ import annotations

import errno
import glob
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from .definition import Definition, Step

NO_MODULE = 97  # the exit status of shell.sh's `ci_load_modules`
MODULE_FAULT, COMMAND_FAULT = "a module did not load", "not found on PATH"


class Requirements(NamedTuple):
    devices: Sequence[str]
    gpus: int
    commands: Sequence[str]
    modules: Sequence[str]
    image: str


def requirements(definition: Definition, steps: Sequence[Step]) -> Requirements:
    """What these steps need of a machine."""
    requires = definition.host.requires
    commands = list(requires.commands)
    if any(step.sanitize for step in steps):
        commands.append("compute-sanitizer")
    if any(step.benchmark for step in steps):
        commands.append("ci-report")
    gpus = max(requires.gpus, definition.resources.gpus)
    return Requirements(requires.devices, gpus, commands, definition.modules, definition.image)


def _in_container() -> bool:
    return any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/.singularity.d")))


def device_fault(pattern: str) -> str:
    """Why no device that the glob names can be opened; empty if one can."""
    number, path = errno.ENOENT, pattern
    for path in sorted(glob.glob(pattern)):
        try:
            access = os.O_RDWR if stat.S_ISCHR(os.stat(path).st_mode) else os.O_RDONLY
            os.close(os.open(path, access | os.O_NONBLOCK | os.O_NOCTTY))
            return ""
        except OSError as error:
            number = error.errno or errno.EIO
    expose = f"expose it to the container (--device={path})"
    remedy = {
        errno.ENOENT: expose if _in_container() else f"load its driver or, in a container, {expose}",
        errno.EPERM: f"mounting it is not enough: {expose}",
        errno.EACCES: "add the runner's user to the device's group",
    }.get(number, "check its driver")
    return f"cannot open {path} ({os.strerror(number).lower()}): {remedy}"


def shell_fault(commands: Sequence[str], exit: int | None, output: str) -> str:
    """From the result of shell.sh's `ci_missing_commands`. A set-up that fails is left for the first step to report."""
    if exit == NO_MODULE:
        return f"{MODULE_FAULT}: {' '.join(output.split())[-500:] or 'no output'}"
    missing = [name for name in commands if f"missing: {name}" in output.splitlines()]
    return f"{', '.join(missing)} {COMMAND_FAULT}: install it, or add its module to `modules`" if missing else ""
