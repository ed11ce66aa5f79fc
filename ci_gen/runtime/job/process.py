"""Run commands under limits, and leave no process behind."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

TICK_S = 0.1
GRACE_S = 2.0  # from SIGTERM to SIGKILL; GitHub allows a cancelled step 7.5 s
DRAIN_S = 1.0  # for output that is still on its way when a command exits
_PR_SET_CHILD_SUBREAPER = 36
# Ends a command's whole session if this process is killed, which closes the guard's input.
_GUARD = """read -r; kill -KILL -- "-$1"
for stat in /proc/[0-9]*/stat; do
  read -r line <"$stat" && read -r _ _ _ session _ <<<"${line##*)}" &&
    [[ $session == "$1" ]] && kill -KILL "${line%% *}"
done"""


class Outcome(NamedTuple):
    exit: int | None  # None if it was stopped
    stopped: str = ""  # "time", "silence" or "cancelled"


class Supervisor:
    """Owns this process's signals and children while it is open."""

    def __init__(self) -> None:
        self.cancelled = False
        self.leases: list[int] = []  # locks that must outlast the commands
        self._groups: list[int] = []
        self._guards: list[subprocess.Popen[bytes]] = []
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                signal.signal(number, self._cancel)
        with contextlib.suppress(ImportError, AttributeError):  # Linux hands daemons to us, where we can find them
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def _cancel(self, number: int, frame: object) -> None:
        self.cancelled = True

    def run(
        self,
        argv: list[str],
        cwd: str,
        env: dict[str, str],
        sink: Callable[[bytes], None],
        deadline: float,
        silence_s: float | None = None,
    ) -> Outcome:
        """Pass the command's output to `sink` as it comes. `deadline` is on the monotonic clock."""
        pipe, inlet = os.pipe()
        child = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=inlet, stderr=inlet, start_new_session=True
        )
        os.close(inlet)
        self._children[child.pid] = child
        self._groups.append(child.pid)
        self._guard(child.pid)
        heard, flowing, stopped, pause = time.monotonic(), True, "", 0.0005
        while child.returncode is None and not stopped:
            if not flowing:
                time.sleep(pause := min(pause * 2, TICK_S))
            elif select.select([pipe], [], [], TICK_S)[0]:
                flowing = _pump(pipe, sink)
                heard = time.monotonic()
            self._reap()
            now = time.monotonic()
            if self.cancelled:
                stopped = "cancelled"
            elif child.returncode is None:
                stopped = "time" if now > deadline else "silence" if silence_s and now - heard > silence_s else ""
        if stopped:
            self.end_all()
        end = time.monotonic() + DRAIN_S
        while flowing and select.select([pipe], [], [], max(0, end - time.monotonic()))[0]:
            flowing = _pump(pipe, sink)
            if time.monotonic() > end:
                break
        # A server that the step left running may go on writing until the job ends.
        threading.Thread(target=_discard, args=(pipe,), daemon=True).start()
        return Outcome(None if stopped else child.returncode, stopped)

    def end_all(self) -> None:
        """End everything that the commands started."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            end, told = time.monotonic() + GRACE_S, set[int]()
            while (targets := self._alive()) and time.monotonic() < end:
                for target in targets - told:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(target, number)
                told |= targets
                time.sleep(0.01)

    def close(self) -> None:
        self.end_all()
        for guard in self._guards:
            guard.kill()
            guard.wait()

    def _guard(self, session: int) -> None:
        guard = subprocess.Popen(
            ["bash", "-c", _GUARD, "guard", str(session)],
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=self.leases,
            start_new_session=True,
        )
        self._guards.append(guard)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._children:
                    self._children.pop(ended[0]).returncode = os.waitstatus_to_exitcode(ended[1])

    def _alive(self) -> set[int]:
        """Our descendants' ids; without /proc, our process groups as negative ids."""
        self._reap()
        if sys.platform != "linux":
            return {-group for group in self._groups if _exists(-group)}
        children: dict[int, list[int]] = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        found = [os.getpid()]
        for parent in found:
            found += children.pop(parent, [])
        return set(found[1:]) - {guard.pid for guard in self._guards}


def _pump(pipe: int, sink: Callable[[bytes], None]) -> bool:
    data = os.read(pipe, 1 << 20)  # all that a pipe can hold
    if data:
        sink(data)
    return bool(data)


def _discard(pipe: int) -> None:
    while os.read(pipe, 1 << 16):
        pass
    os.close(pipe)


def _exists(target: int) -> bool:
    try:
        os.kill(target, 0)
    except OSError:
        return False
    return True
