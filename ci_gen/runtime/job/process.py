"""Run commands under limits, read all that they print, and leave no process behind."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from . import family

TICK_S = 0.1
GRACE_S = 2.0  # from SIGTERM to SIGKILL; GitHub allows a cancelled step 7.5 s
DRAIN_S = 1.0  # for output that is still on its way when a command exits
FILTER_SILENCE_S = 30.0  # for a filter that has yet to pass that output on
_PR_SET_CHILD_SUBREAPER = 36
# If this process is killed, the guard's input closes. It then ends the sessions that it was told of, and whatever
# else has the job's mark in its environment.
_GUARD = """while read -r session; do sessions+=" $session "; done
for session in $sessions; do kill -KILL -- "-$session"; done
for folder in /proc/[0-9]*; do
  read -r line <"$folder/stat" && read -r _ _ _ session _ <<<"${line##*)}" || continue
  if [[ $sessions == *" $session "* ]] || grep -qzxF -- "$1" "$folder/environ"; then kill -KILL "${folder##*/}"; fi
done"""

Sink = Callable[[bytes], None]
Stopped = Literal["", "time", "silence", "cancelled", "filter"]


class Limits(NamedTuple):
    deadline: float  # on the monotonic clock
    silence_s: float | None = None
    judged: bool = False  # its output decides the verdict, so all of it must be waited for


class Outcome(NamedTuple):
    exit: int | None  # None if it was stopped
    stopped: Stopped = ""


class Supervisor:
    """Owns this process's signals and children while it is open."""

    def __init__(self) -> None:
        self.cancelled = False
        self._mark = os.urandom(8).hex()
        self._leases: list[int] = []
        self._sessions: list[int] = []
        self._guard: subprocess.Popen[bytes] | None = None
        self._spared: set[int] = set()
        self._sparing = False
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._late_readers: list[threading.Thread] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                signal.signal(number, self._cancel)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # were it left ignored, every exit status would be lost
        with contextlib.suppress(ImportError, AttributeError):  # Linux hands daemons to us, where we can find them
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def _cancel(self, number: int, frame: object) -> None:
        self.cancelled = True

    def hold(self, leases: Sequence[int]) -> None:
        """Keep these locks until every command has ended, even if this process is killed."""
        self._leases += leases
        self._start_guard()

    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], output: int) -> subprocess.Popen[bytes]:
        """The caller waits for it, and calls nothing else of ours meanwhile."""
        if self._guard is None:
            self._start_guard()
        marked = env if self._sparing else {**env, "CI_GEN_MARK": self._mark}
        return subprocess.Popen(
            argv, cwd=cwd, env=marked, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )

    def run(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        sink: Sink,
        limits: Limits,
        stop: Callable[[Sequence[str]], None] | None = None,
    ) -> Outcome:
        """Pass the command's output to `sink` as it comes; what it leaves running may write there until `end_all`.

        If it must be stopped, `stop` gets `argv` before any signal is sent.
        """
        pipe, inlet = os.pipe()
        try:
            child = self.start(argv, cwd, env, inlet)
        finally:
            os.close(inlet)
        self._children[child.pid] = child
        if not self._sparing:
            self._sessions.append(child.pid)
            self._tell_guard([child.pid])
        stream = _Stream(pipe, sink)
        stopped = self._follow(stream, limits, lambda: child.returncode is None)
        if not stopped:
            stream.drain(TICK_S if limits.judged else DRAIN_S)
        if not stopped and stream.open and limits.judged:
            stopped = self._await_filters(stream, limits)
        if stopped:
            if stop:
                stop(argv)
            self.end_all()
            stream.drain(DRAIN_S)
        reader = threading.Thread(target=stream.read_to_end, daemon=True)
        reader.start()
        if not self._sparing:
            self._late_readers.append(reader)
        return Outcome(None if stopped else child.returncode, stopped)

    def _follow(self, stream: _Stream, limits: Limits, going: Callable[[], bool]) -> Stopped:
        pause = 0.0005
        while going():
            now = time.monotonic()
            if self.cancelled:
                return "cancelled"
            if now > limits.deadline:
                return "time"
            if limits.silence_s and now - stream.heard > limits.silence_s:
                return "silence"
            if stream.open:
                stream.pump(TICK_S)
            else:
                time.sleep(pause := min(pause * 2, TICK_S))
            self._reap()
        return "cancelled" if self.cancelled else ""

    def _await_filters(self, stream: _Stream, limits: Limits) -> Stopped:
        """The shell has ended, but as after `exec > >(tee log)`, its output may still be passing through others."""

        def going() -> bool:
            stream.drain(TICK_S)
            return stream.open and family.is_filtering(family.descendants(os.getpid()), stream.pipe)

        stopped = self._follow(stream, Limits(limits.deadline, FILTER_SILENCE_S), going)
        if not stopped:
            stream.drain(DRAIN_S)
        return "filter" if stopped == "silence" else stopped

    @contextlib.contextmanager
    def sparing(self) -> Iterator[None]:
        """What is started within, such as a container engine's own processes, is not ours to end."""
        before, self._sparing = family.descendants(os.getpid()), True
        try:
            yield
        finally:
            self._sparing = False
            self._spared |= family.descendants(os.getpid()) - before

    @contextlib.contextmanager
    def reaping(self) -> Iterator[None]:
        """For a command that waits until a daemon of ours is gone. Its own exit status may be lost."""
        signal.signal(signal.SIGCHLD, lambda *_: self._reap())
        try:
            self._reap()
            yield
        finally:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def end_all(self) -> None:
        """End everything that the commands started."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            end, told = time.monotonic() + GRACE_S, set[int]()
            while (targets := self._alive()) and time.monotonic() < end:
                family.send(targets - told, number)
                told |= targets
                time.sleep(0.01)
        end = time.monotonic() + DRAIN_S
        while self._late_readers:
            self._late_readers.pop().join(max(0, end - time.monotonic()))

    def close(self) -> None:
        self.end_all()
        self._stop_guard()
        while self._leases:
            os.close(self._leases.pop())

    def _start_guard(self) -> None:
        self._stop_guard()
        self._guard = subprocess.Popen(
            ["bash", "-c", _GUARD, "guard", f"CI_GEN_MARK={self._mark}"],
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=self._leases,
            start_new_session=True,
            bufsize=0,
        )
        self._tell_guard(self._sessions)

    def _tell_guard(self, sessions: Sequence[int]) -> None:
        if self._guard and self._guard.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._guard.stdin.write("".join(f"{session}\n" for session in sessions).encode())

    def _stop_guard(self) -> None:
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
            self._guard = None

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._children:
                    self._children.pop(ended[0]).returncode = os.waitstatus_to_exitcode(ended[1])

    def _alive(self) -> set[int]:
        self._reap()
        spared = self._spared | ({self._guard.pid} if self._guard else set())
        return family.descendants(os.getpid(), spared) | family.live_groups(self._sessions)


class _Stream:
    """A command's output."""

    def __init__(self, pipe: int, sink: Sink) -> None:
        self.pipe, self._sink = pipe, sink
        self.open, self.heard = True, time.monotonic()

    def pump(self, wait_s: float | None) -> bool:
        """Returns whether anything came."""
        if not self.open or not select.select([self.pipe], [], [], wait_s)[0]:
            return False
        data = os.read(self.pipe, 1 << 20)  # all that a pipe can hold
        self.open, self.heard = bool(data), time.monotonic()
        if data:
            self._sink(data)
        return self.open

    def drain(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while self.pump(max(0, end - time.monotonic())) and time.monotonic() < end:
            pass

    def read_to_end(self) -> None:
        while self.pump(None):
            pass
        os.close(self.pipe)
