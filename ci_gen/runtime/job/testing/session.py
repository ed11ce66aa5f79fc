"""Start processes in the step's place, and read them all from one loop, within the step's limits."""

from __future__ import annotations

import contextlib
import fcntl
import os
import selectors
import shlex
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Optional

from .. import family
from ..process import DRAIN_S, FILTER_SILENCE_S
from . import Place, Request, Stop
from .model import Fault

TICK_S = 0.05
PIPE_BYTES = 1 << 20  # the most that a pipe holds

Env = Mapping[str, Optional[str]]
Sink = Callable[[bytes], None]


class Stopped(Exception):
    def __init__(self, why: Stop) -> None:
        self.why = why


class Session:
    def __init__(self, place: Place, request: Request) -> None:
        self.place, self.request = place, request
        self.children: set[Child] = set()
        self._selector = selectors.DefaultSelector()
        self._heard = self._polled = time.monotonic()

    def path(self, name: str) -> str:
        return os.path.join(self.place.scratch, name)

    def say(self, line: str) -> None:
        self.request.write(f"{line}\n".encode(errors="backslashreplace"))

    def listen(self, pipe: int, read: Callable[[], object]) -> None:
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_NONBLOCK)
        self._selector.register(pipe, selectors.EVENT_READ, read)

    def drop(self, pipe: int) -> None:
        self._selector.unregister(pipe)
        os.close(pipe)

    def wait(self) -> None:
        """Pass on whatever output and exits there are, within a tick. Raises `Stopped` at the step's limits."""
        now = time.monotonic()
        exiting = [now - child.closed for child in self.children if child.closed]
        for key, _ in self._selector.select(min([TICK_S, *exiting])):
            self._heard = time.monotonic()
            key.data()
        now = time.monotonic()
        tick = now - self._polled >= TICK_S
        if tick:
            self._polled = now
        for child in [child for child in self.children if tick or child.closed]:
            child.check()
        if self.request.cancelled():
            raise Stopped("cancelled")
        if now > self.request.deadline:
            raise Stopped("time")
        if self.request.silence_s and now - self._heard > self.request.silence_s:
            raise Stopped("silence")

    def call(self, argv: Sequence[str], env: Env, sink: Sink) -> int:
        child = Child(self, argv, env, sink, lambda status: None)
        while child.status is None:
            self.wait()
        return child.status

    def output_of(self, commands: str, what: str) -> bytes:
        """What shell commands print. Their errors go to the log."""
        path = self.path("printed")
        argv = self.place.script(f"{{\n{commands}\n}} >{shlex.quote(path)}")
        status = self.call(argv, {}, self.request.write)
        if status or not os.path.exists(path):
            raise Fault(f"{what} failed: {ending(status)}")
        with open(path, "rb") as file:
            return file.read()

    def command(self, program: str, fallback: str = "") -> list[str]:
        """The framework's command line, with the step's arguments as the shell expands them."""
        script = f"""ci_words=(\n{self.request.source.arguments}\n)
            printf '%s\\0' "$(type -P {program} || true)" ${{ci_words[@]+"${{ci_words[@]}}"}}"""
        path, *words = map(os.fsdecode, self.output_of(script, f"expanding the arguments of {program}").split(b"\0"))
        if not path and not fallback:
            raise Fault(f"{program} is not on PATH: install it, or load it in the suite's set-up")
        return ([path] if path else fallback.split()) + words[:-1]

    def close(self) -> None:
        for child in list(self.children):
            child.kill()
        for key in list(self._selector.get_map().values()):
            self.drop(key.fd)
        self._selector.close()


class Child:
    """A process whose output goes to `sink`. `ended` gets its status after the last of that, unless it is killed."""

    def __init__(
        self, session: Session, argv: Sequence[str], env: Env, sink: Sink, ended: Callable[[int], None]
    ) -> None:
        self._session, self._sink, self._ended = session, sink, ended
        self.status: int | None = None
        self.closed = 0.0  # when its output ended
        self._exited = 0.0
        self._pipe, inlet = os.pipe()
        session.listen(self._pipe, self.read)
        try:
            self.process = session.place.start(argv, env, inlet)
        except (OSError, ValueError) as error:
            raise Fault(f"{argv[0]} did not start: {error}") from None
        finally:
            os.close(inlet)
        session.children.add(self)

    def read(self) -> None:
        if self.closed:
            return
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._pipe, PIPE_BYTES)
            if data:
                self._sink(data)
            else:
                self._close()

    def check(self) -> None:
        if self.status is not None or self.process.poll() is None:
            return
        self._exited = self._exited or time.monotonic()
        if not self.closed and self._more_may_come(time.monotonic() - self._exited):
            return
        if not self.closed:
            self.kill()
        self._leave()
        self._ended(self.process.returncode)

    def _more_may_come(self, waited_s: float) -> bool:
        """From its children. Output that decides a verdict may be slow to pass a filter, as in `exec > >(tee log)`."""
        if waited_s < DRAIN_S:
            return True
        results = self._session.request.results
        if not results or not (results.passed or results.tap):
            return False
        filtering = family.is_filtering(family.descendants(os.getpid()), self._pipe)
        if filtering and waited_s > FILTER_SILENCE_S:
            raise Fault(f"a filter still held a test's output {FILTER_SILENCE_S:g} s after its end; `wait` for it")
        return filtering

    def kill(self) -> None:
        self._session.place.kill(self.process)
        self.read()
        self._close()
        self._leave()

    def _leave(self) -> None:
        status = self.process.poll()
        self.status = -signal.SIGKILL if status is None else status  # one that is stuck in a driver does not die
        self._session.children.discard(self)

    def _close(self) -> None:
        if not self.closed:
            self.closed = time.monotonic()
            self._session.drop(self._pipe)


def ending(status: int) -> str:
    return f"killed: {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"


def was_killed(status: int) -> bool:
    """As the kernel does when memory runs out. A shell or a container engine between us adds 128."""
    return status in (-signal.SIGKILL, 128 + signal.SIGKILL)
