"""What the system tells of a job's processes."""

from __future__ import annotations

import contextlib
import os
import select
import sys
from collections.abc import Collection, Iterable


def descendants(ancestor: int, spared: Collection[int] = ()) -> set[int]:
    """Without the `spared` and their own descendants. Empty where there is no /proc."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")) if sys.platform == "linux" else ():
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
    found = [ancestor]
    for parent in found:
        found += [child for child in children.pop(parent, ()) if child not in spared]
    return set(found[1:])


def live_groups(groups: Iterable[int]) -> set[int]:
    """Where there is no /proc: those of the process groups that still exist, as negative ids."""
    found = set()
    for group in groups if sys.platform != "linux" else ():
        with contextlib.suppress(OSError):
            os.kill(-group, 0)
            found.add(-group)
    return found


def send(targets: Iterable[int], number: int) -> None:
    for target in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def is_filtering(processes: Iterable[int], pipe: int) -> bool:
    """Does one of them write to the pipe, with input of its own that it has yet to read, or that has ended?

    A server has no such input.
    """
    ours = f"pipe:[{os.fstat(pipe).st_ino}]"
    inputs = {process: _link(process, 0) for process in processes}
    outputs = {process: {_link(process, 1), _link(process, 2)} for process in inputs}
    feeding, filters = {ours}, set[int]()
    while more := {p for p in inputs.keys() - filters if inputs[p].startswith("pipe:") and outputs[p] & feeding}:
        filters |= more
        feeding |= {inputs[process] for process in more}
    return any(map(_has_input, filters))


def _link(process: int, descriptor: int) -> str:
    try:
        return os.readlink(f"/proc/{process}/fd/{descriptor}")
    except OSError:
        return ""


def _has_input(process: int) -> bool:
    try:
        descriptor = os.open(f"/proc/{process}/fd/0", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        return bool(select.select([descriptor], [], [], 0)[0])
    finally:
        os.close(descriptor)
