"""A worker runs the tests that it is given, one at a time, and says how each attempt ended."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

from .limits import sharing_env
from .model import Listing, Result, Test, Usage
from .session import Child, Env, Session

IN_MEMORY = 1 << 16  # of one attempt's output; the rest is on disk
PIECE = 1 << 16
OVERLAP = 1024
END = 1 << 20

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")


class Spool:
    """Output, kept until it can go to the log in one piece."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY, dir=folder)  # noqa: SIM115

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()

    def close(self) -> None:
        self._file.close()

    def pieces(self) -> Iterator[bytes]:
        """All of it, ending in a line break."""
        self._file.seek(0)
        last = b"\n"
        while piece := self._file.read(PIECE):
            yield piece
            last = piece
        if not last.endswith(b"\n"):
            yield b"\n"

    def lines(self) -> Iterator[list[str]]:
        """With no colours, and none blank. A very long line comes in overlapping parts."""
        partial = b""
        for piece in self.pieces():
            data = partial + piece
            cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            partial = data[cut:]
            if len(partial) > PIECE:
                cut, partial = len(data), data[-OVERLAP:]
            yield _lines(data[:cut])

    def ends(self) -> str:
        """Likewise as one text, without the middle of a very long output."""
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)
        start = self._file.read(END)
        self._file.seek(max(len(start), size - END))
        return "\n".join(_lines(start + self._file.read()))


def _lines(data: bytes) -> list[str]:
    text = _ESCAPES.sub("", data.decode(errors="replace"))
    return list(filter(None, text.replace("\r", "\n").split("\n")))


class Attempt:
    """One run of one test."""

    def __init__(self, test: Test, shared: bool, folder: str) -> None:
        self.test = test
        self.shared = shared  # with other tests
        self.started = time.monotonic()
        self.seconds = 0.0
        self.output = Spool(folder)
        self.usage = Usage()


class Seat(NamedTuple):
    """A worker's part of the machine."""

    number: int
    gpu: int  # which of the leased GPUs it sees first
    alone: bool
    width: int  # how many tests may run at once
    threads: int  # for a test that shares the machine


class Boss(Protocol):
    def finished(self, worker: Worker, attempt: Attempt, result: Result) -> None: ...

    def give_back(self, tests: list[Test]) -> None:
        """These were given to a worker that ended before it came to them."""

    def more(self, worker: Worker) -> list[Test]:
        """The next tests for a worker that is about to finish its last."""

    def fault(self, reason: str) -> None: ...

    def stillborn(self, worker: Worker, why: str) -> None:
        """The worker ended before it was ready for a test."""


class Worker:
    def __init__(self, session: Session, seat: Seat, boss: Boss) -> None:
        self.session, self.seat, self.boss = session, seat, boss
        self.state: Literal["starting", "idle", "busy", "closing", "gone"] = "idle"
        self.child: Child | None = None
        self.todo: list[Test] = []  # given, and not begun
        self.running: dict[str, Attempt] = {}

    def run(self, tests: list[Test]) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """There is no more for it to do."""
        self.state = "gone"

    def environment(self, cores: int = 1, shared: bool = False) -> Env:
        """Every test sees all the leased GPUs, so none skips for want of one. Only their order differs."""
        place, devices, first = self.session.place, self.session.request.devices, self.seat.gpu
        env = dict(place.gpu_env([*devices[first:], *devices[:first]])) if first else {}
        if shared or not self.seat.alone:
            env.update(sharing_env(place.env, self.seat.threads * min(cores, self.seat.width)))
        return env

    def enforce(self, limit_s: float) -> None:
        """End a test that has run for too long, with all its children."""
        late = [attempt for attempt in self.running.values() if time.monotonic() - attempt.started > limit_s]
        if late:
            self.abort(late, Result("failed", f"it ran past {limit_s / 60:g} minutes", "time"))

    def abort(self, attempts: list[Attempt], result: Result) -> None:
        """Kill the process. These attempts end so, and its other tests go back."""
        if self.child:
            self.child.kill()
        self.state, self.child = "gone", None
        for attempt in attempts:
            if self.running.get(attempt.test.name) is attempt:  # its last output may have ended it
                self.end(attempt, result)
        for attempt in self.running.values():
            attempt.output.close()
        unfinished = [attempt.test for attempt in self.running.values()] + self.todo
        self.running, self.todo = {}, []
        self.boss.give_back(unfinished)

    def begin(self, test: Test, shared: bool = False) -> Attempt:
        self.running[test.name] = Attempt(test, shared or not self.seat.alone, self.session.place.scratch)
        return self.running[test.name]

    def end(self, attempt: Attempt, result: Result) -> None:
        self.running.pop(attempt.test.name, None)
        attempt.seconds = attempt.seconds or time.monotonic() - attempt.started
        self.boss.finished(self, attempt, result)
        attempt.output.close()


class Source(Protocol):
    def list_tests(self, seat: Seat, boss: Boss) -> tuple[Listing, list[Worker]]:
        """With the worker, if one was started in that seat to list them."""

    def worker(self, seat: Seat, boss: Boss) -> Worker: ...

    def finish(self, whole: bool) -> None:
        """After the last test. `whole` says whether this job ran all that were listed."""
