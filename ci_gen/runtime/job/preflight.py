"""Before any step: can this machine serve the job? Each answer names what is missing and the likely remedy."""

from __future__ import annotations

import errno
import glob
import os
import stat
from typing import NamedTuple

from ..core.console import count
from ..core.manifest import Data
from .gpus import Pool

_TOOLS = {"sanitize": "compute-sanitizer", "benchmark": "ci-report"}
NO_MODULE = 97  # the exit status of shell.sh's `load_module`


class Requirements(NamedTuple):
    devices: list[str]
    gpus: int
    commands: list[str]
    modules: list[str]


def requirements(hosts: Data, suite: Data, steps: list[Data]) -> Requirements:
    """What these steps of a suite need of a machine."""
    requires = hosts.get(suite["host"], {}).get("requires", {})
    tools = [tool for key, tool in _TOOLS.items() if any(key in step for step in steps)]
    gpus = max(requires.get("gpus", 0), suite["resources"]["gpus"])
    return Requirements(requires.get("devices", []), gpus, [*requires.get("commands", ()), *tools], suite["modules"])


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


def gpu_fault(pool: Pool, wanted: int) -> str:
    if len(pool.devices) >= wanted:
        return ""
    remedy = "widen it" if pool.inherited else "check the driver or, in a container, expose the GPUs (--gpus all)"
    return f"needs {count(wanted, 'GPU')}, but found {len(pool.devices)} by {pool.source}: {remedy}"


def shell_fault(commands: list[str], exit: int | None, output: str) -> str:
    """From the result of the script's `missing_commands`. A set-up that fails is left for the first step to report."""
    if exit == NO_MODULE:
        return f"a module did not load: {' '.join(output.split())[-500:] or 'no output'}"
    missing = [name for name in commands if f"missing: {name}" in output.splitlines()]
    return f"{', '.join(missing)} not found on PATH: install it, or add its module to `modules`" if missing else ""
