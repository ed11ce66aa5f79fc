"""A step's output: shown live, logged, and read line by line, in bounded memory."""

from __future__ import annotations

import re
import signal
import sys
from collections.abc import Callable
from typing import BinaryIO

from .masks import Masks

TAIL_BYTES = 8192
TAIL_LINES = 40
MAX_LINE = 1 << 16  # a longer line is read in overlapping pieces
OVERLAP = 1024
MAX_MATCH_S = 10

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")

Reader = Callable[[list[str]], None]


class TooSlow(Exception):
    """A pattern is taking exponential time."""


class Output:
    def __init__(self, log: BinaryIO, masks: Masks) -> None:
        self.log, self.masks = log, masks
        self.readers: list[Reader] = []
        self.fault = ""
        self._end = self._partial = self._held = b""
        signal.signal(signal.SIGALRM, _too_slow)

    def write(self, data: bytes) -> None:
        data, self._held = self.masks.split(self._held + data)
        self.log.write(data)
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        self._end = (self._end + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        if self.readers:
            data = self._partial + data
            cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            self._partial = data[cut:]
            if len(self._partial) > MAX_LINE:
                cut, self._partial = len(data), data[-OVERLAP:]
            self._read(data[:cut])

    def finish(self) -> None:
        """End the last line."""
        if self._held or self._end[-1:] not in (b"", b"\n"):
            self.write(b"\n")

    def say(self, line: str) -> None:
        """Add a line of our own, which no reader sees."""
        self.finish()
        self.readers = []
        self.write(f"{line}\n".encode(errors="backslashreplace"))

    def tail(self) -> str:
        return "\n".join(_lines(self._end)[-TAIL_LINES:])

    def _read(self, data: bytes) -> None:
        lines = _lines(data)
        try:
            signal.setitimer(signal.ITIMER_REAL, MAX_MATCH_S)
            for reader in self.readers:
                reader(lines)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except TooSlow:
            self.readers = []
            self.fault = f"a pattern took over {MAX_MATCH_S} s on some lines; remove nested or leading repeats from it"


def _lines(data: bytes) -> list[str]:
    text = data.decode("utf-8", "replace")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    return list(filter(None, text.replace("\r", "\n").replace("\ufeff", "").split("\n")))


def _too_slow(number: int, frame: object) -> None:
    raise TooSlow
