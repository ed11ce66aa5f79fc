"""What the sources of tests and the engine say to each other."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from fnmatch import translate
from typing import Literal, NamedTuple

State = Literal["passed", "failed", "skipped", "missing"]
# What a test lacked, perhaps because of the others. One that wants "solitude" skips if it sees that it has company.
Shortage = Literal["", "memory", "time", "busy", "threads", "solitude"]


class Fault(Exception):
    """The step cannot go on. The message is its reason."""


class Test(NamedTuple):
    name: str
    file: str = ""  # a worker stays in a file, whose tests share fixtures
    group: str = ""  # the tests of a group run in their order, in one process
    alone: bool = False
    cores: int = 1
    locks: frozenset[str] = frozenset()
    after: tuple[str, ...] = ()  # it waits for these, if they run
    setups: tuple[str, ...] = ()  # those of `after` that must pass
    brings: tuple[str, ...] = ()  # the fixtures that run wherever it does
    steady_name: str = ""  # what all shards call it, if that differs

    @property
    def key(self) -> str:
        return self.steady_name or self.name


class Listing(NamedTuple):
    tests: list[Test]
    parallel: int | None = None  # the framework's own option
    max_failures: int = 0  # likewise; 0 is no limit
    junit: str = ""  # the report that the framework was asked for
    batch_s: float = 0.0  # the cost of each batch, if a worker starts a process for it
    self_scheduled: bool = False  # the framework takes all the tests at once, and runs them side by side itself
    start_s: float = 0.0  # until a new worker is ready
    keeps_state: bool = False  # a worker's tests share one process


class Result(NamedTuple):
    state: State
    note: str = ""  # a few words on why
    shortage: Shortage = ""  # if the worker knows of one; otherwise the output is searched
    evidence: str | None = None  # what to search, if not all of the output
    expects_failure: bool = False  # so that even a pass may come of a shortage
    flaky: bool = False  # the framework itself tried it again
    aliases: tuple[str, ...] = ()  # the entries of `known-failures` that excuse it
    started: bool = True  # no known failure excuses a test that did not


class Usage(NamedTuple):
    memory_mb: float = 0.0
    gpu_mb: float = 0.0  # on the GPU of which it used most
    every_gpu: bool = False  # it used more than its first GPU

    def peak(self, other: Usage) -> Usage:
        return Usage(
            max(self.memory_mb, other.memory_mb), max(self.gpu_mb, other.gpu_mb), self.every_gpu or other.every_gpu
        )


def peak(usages: Iterable[Usage]) -> Usage:
    return functools.reduce(Usage.peak, usages, Usage())


def globs(patterns: Iterable[str]) -> re.Pattern[str]:
    """Matches what any of them does. Only `*` and `?` are wildcards, as in `known-failures`."""
    return re.compile("|".join(translate(pattern.replace("[", "[[]")) for pattern in patterns) or "(?!)")


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat."""
    taken: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for name in names:
        free = name
        while free in taken:
            repeats[name] = repeats.get(name, 1) + 1
            free = f"{name} ({repeats[name]})"
        taken[free] = None
    return list(taken)
