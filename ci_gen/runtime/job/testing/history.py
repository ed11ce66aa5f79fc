"""What earlier runs on this host measured of each test. It steers the packing, and never a verdict."""

from __future__ import annotations

import contextlib
import fcntl
import json
import math
import os
from collections.abc import Collection
from typing import NamedTuple

from .model import Shortage, Usage

REMEMBERED_RUNS = 20  # then a test is tried beside the others again


class Past(NamedTuple):
    seconds: float
    memory_mb: float = 0.0
    gpu_mb: float = 0.0
    every_gpu: bool = False
    alone_runs: int = 0  # how many more runs it is to run alone
    crowded_runs: int = 0  # for how many more runs it counts as having once run out of GPU memory

    @property
    def usage(self) -> Usage:
        return Usage(self.memory_mb, self.gpu_mb, self.every_gpu)


class History:
    def __init__(self, path: str) -> None:
        self._path = path
        self.past = self._read()
        self._new: dict[str, Past] = {}

    def learn(self, name: str, seconds: float, usage: Usage, exact: bool, shortage: Shortage, cured: bool) -> None:
        """`shortage` is what the test lacked beside others, and `cured` whether it then had enough alone."""
        old = self.past.get(name, Past(seconds))
        if not exact and old.gpu_mb:
            usage = usage._replace(gpu_mb=old.gpu_mb)
        if old.crowded_runs:
            usage = usage.peak(old.usage)  # a sample may miss the peak
        alone, crowded = max(0, old.alone_runs - 1), max(0, old.crowded_runs - 1)
        if shortage and not cured:
            alone = max(alone, 1)  # so a test that hangs costs its limit once
        elif shortage == "memory" and usage.gpu_mb and not old.crowded_runs:
            crowded = REMEMBERED_RUNS  # now that its memory is known, it gets room
        elif shortage:
            alone = REMEMBERED_RUNS
        sizes = round(usage.memory_mb), round(usage.gpu_mb)
        self._new[name] = Past(round(seconds, 4), *sizes, usage.every_gpu, alone, crowded)

    def save(self, listed: Collection[str]) -> None:
        """Other shards may be saving too. A failure to save loses only speed."""
        if not self._new:
            return
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._path) or ".", exist_ok=True)
            with open(self._path + ".lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                merged = {name: past for name, past in self._read().items() if name in listed}
                with open(self._path + ".part", "w", encoding="ascii") as file:
                    file.write(json.dumps({**merged, **self._new}, separators=(",", ":")))
                os.replace(self._path + ".part", self._path)

    def _read(self) -> dict[str, Past]:
        try:
            with open(self._path, "rb") as file:
                return {name: past for name, row in json.load(file).items() if (past := _past(row))}
        except (OSError, ValueError, AttributeError, RecursionError):
            return {}


def _past(row: object) -> Past | None:
    if not isinstance(row, list) or len(row) != len(Past._fields):
        return None
    return Past(*row) if all(isinstance(value, (int, float)) and 0 <= value < math.inf for value in row) else None
