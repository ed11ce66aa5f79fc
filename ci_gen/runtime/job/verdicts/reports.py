"""Find the reports that a step wrote. One left by an earlier run must not pass for them."""

from __future__ import annotations

import os
import time

from ..globs import matching

SECOND_NS = 10**9
TICK_NS = 12 * 10**6  # the kernel dates files by a clock that lags by up to 10 ms


class Reports:
    def __init__(self, patterns: tuple[str, ...], folders: list[str]) -> None:
        self._folders = folders
        self._before = {_identity(path) for pattern in patterns for path in self.all(pattern)}
        self._skews: dict[int, int] = {}  # by device
        # A pause on each side of the start leaves no doubt about which side a file is on.
        self._started = time.time_ns() + TICK_NS
        time.sleep(2 * TICK_NS / SECOND_NS)

    def all(self, pattern: str) -> set[str]:
        paths = {os.path.realpath(path) for folder in self._folders for path in matching(folder, pattern)}
        return set(filter(os.path.isfile, paths))

    def is_new(self, path: str) -> bool:
        if _identity(path) in self._before:
            return False
        # The step may have linked, moved or unpacked an old file into view.
        stat = os.stat(path)
        written = min(stat.st_mtime_ns, stat.st_ctime_ns)
        if written % SECOND_NS == 0:  # as on Lustre, which keeps whole seconds
            written += SECOND_NS
        if stat.st_dev not in self._skews:
            self._skews[stat.st_dev] = _skew(os.path.dirname(path))
        return written >= self._started + self._skews[stat.st_dev]


def _identity(path: str) -> tuple[str, int, int]:
    stat = os.stat(path)
    return path, stat.st_ctime_ns, stat.st_ino


def _skew(folder: str) -> int:
    """How far the clock that dates a folder's files is ahead of ours. A file server has its own."""
    from tempfile import TemporaryFile

    try:
        with TemporaryFile(dir=folder) as file:
            skew = os.fstat(file.fileno()).st_mtime_ns - time.time_ns()
    except OSError:
        return 0
    return skew if abs(skew) > 10 * TICK_NS else 0  # less is the time that asking took
