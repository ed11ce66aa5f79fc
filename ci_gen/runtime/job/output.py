"""A step's output: masked, shown live and logged up to a cap, and read in full, line by line."""

from __future__ import annotations

import re
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence

from .masks import Masks
from .progress import Section

LOG_START = 32 << 20  # bytes kept of a log's start
LOG_END = 8 << 20  # and of its end
TAIL_BYTES = 8192
TAIL_LINES = 40
MAX_LINE = 1 << 16  # a longer line is read in overlapping pieces
OVERLAP = 1024
MAX_MATCH_S = 10  # of CPU time, so that a job can be suspended

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")

Reader = Callable[[list[str]], None]


class TooSlow(Exception):
    """A pattern is taking exponential time."""


class _Capped:
    """Passes on the start of a stream at once, and its end when told."""

    def __init__(self, emit: Callable[[bytes], None]) -> None:
        self._emit, self._room = emit, LOG_START
        self._end: deque[bytes] = deque()
        self._kept = self._dropped = 0

    def write(self, data: bytes) -> None:
        if self._room:
            start, data = data[: self._room], data[self._room :]
            self._room -= len(start)
            self._emit(start)
        if data:
            self._end.append(data)
            self._kept += len(data)
            while self._kept - len(self._end[0]) >= LOG_END:
                size = len(self._end.popleft())
                self._kept, self._dropped = self._kept - size, self._dropped + size

    def flush(self) -> None:
        if self._dropped:
            self._emit(f"\n[{self._dropped:,} bytes of output were read, but are not kept here]\n".encode())
        while self._end:
            self._emit(self._end.popleft())
        self._kept = self._dropped = 0


class Output:
    """It stays open until the job ends, for what a step left running."""

    def __init__(self, path: str, masks: Masks, section: Section) -> None:
        self.masks, self._section = masks, section
        self.readers: list[Reader] = []
        self.fault = ""
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._log = _Capped(self._emit)
        self._end = self._partial = self._held = b""
        self._lock = threading.RLock()

    def write(self, data: bytes) -> None:
        with self._lock:
            if self.readers:
                self._read(data)
            self.show(data)

    def show(self, data: bytes) -> None:
        """Write what no reader is to see."""
        with self._lock:
            data = self._held + data
            length = self.masks.safe_length(data)
            data, self._held = data[:length], data[length:]
            for secret in self.masks.obey(data):
                self._section.mask(secret)
            data = self.masks.hide(data)
            self._end = (self._end + data[-TAIL_BYTES:])[-TAIL_BYTES:]
            self._log.write(data)

    def end_line(self) -> None:
        with self._lock:
            if self._held or self._end[-1:] not in (b"", b"\n"):
                self.write(b"\n")

    def say(self, line: str) -> None:
        """Add a line of our own."""
        self.end_line()
        self.show(f"{line}\n".encode(errors="backslashreplace"))

    def flush(self) -> None:
        with self._lock:
            self.end_line()
            self._log.flush()

    def close(self) -> None:
        with self._lock:
            self.flush()
            self._file.close()

    def tail(self) -> str:
        return self.masks.hide_text("\n".join(_lines(self._end)[-TAIL_LINES:]))

    def _emit(self, data: bytes) -> None:
        if not self._file.closed:
            self._file.write(data)
        self._section.show(data)

    def _read(self, data: bytes) -> None:
        data = self._partial + data
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._partial = data[cut:]
        if len(self._partial) > MAX_LINE:
            cut, self._partial = len(data), data[-OVERLAP:]
        for secret in self.masks.obey(data[:cut]):  # before a reader quotes and cuts the lines that follow
            self._section.mask(secret)
        try:
            read_in_time(self.readers, _lines(data[:cut]))
        except TooSlow as error:
            self.readers, self.fault = [], str(error)


def read_in_time(readers: Sequence[Reader], lines: list[str]) -> None:
    """Raises TooSlow. Only a signal can interrupt a regular expression, and only in the main thread."""
    timed = bool(readers) and threading.current_thread() is threading.main_thread()
    try:
        if timed:
            signal.signal(signal.SIGVTALRM, _too_slow)
            signal.setitimer(signal.ITIMER_VIRTUAL, MAX_MATCH_S)
        for reader in readers:
            reader(lines)
    finally:
        if timed:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _lines(data: bytes) -> list[str]:
    text = data.decode("utf-8", "replace")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    return list(filter(None, text.replace("\r", "\n").replace("\ufeff", "").split("\n")))


def _too_slow(number: int, frame: object) -> None:
    raise TooSlow(f"a pattern took over {MAX_MATCH_S} s on some lines; remove nested or leading repeats from it")
