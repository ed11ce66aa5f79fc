"""The tests of one run of a step, held against the known failures."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from ...core.console import count
from ...core.record import Failure, Tests
from .excerpt import GAP

State = Literal["passed", "failed", "skipped"]

MAX_FAILURES = 100  # that are kept by name; all are counted
MAX_NAME = 200
MAX_DETAIL = 2000
MAX_FAULT = 400
NOT_STARTED = "`known-failures` does not excuse a test that did not start"


class Tally:
    def __init__(self, known_failures: Collection[str], hide: Callable[[str], str]) -> None:
        self.hide = hide
        self._unrun = ""  # why some tests did not run
        self.faults: list[str] = []  # what fails the step, besides its tests
        self._exact = set(known_failures)
        self._globs = {entry: _glob(entry) for entry in known_failures if "*" in entry or "?" in entry}
        self._counts = {"passed": 0, "failed": 0, "skipped": 0, "known": 0}
        self._failures: list[Failure] = []
        self._still_failing: set[str] = set()
        self._passing: set[str] = set()

    @property
    def ran(self) -> int:
        return self._counts["passed"] + self._counts["failed"] + self._counts["known"]

    def add(self, state: State, *names: str, detail: str = "", line: str = "", excusable: bool = True) -> None:
        """One test: the name to show, any others by which it may be listed, and the line that the name is cut from."""
        entries = self._entries(names) if self._exact and excusable else None
        if state == "failed" and entries:
            self._counts["known"] += 1
            self._still_failing |= entries
            return
        self._counts[state] += 1
        if state == "passed" and entries:
            self._passing |= entries
        elif state == "failed" and len(self._failures) < MAX_FAILURES:
            self._failures.append(Failure(self._shown(names[0], line), self.shorten(detail)))

    def add_passes(self, number: int) -> None:
        """Tests that only a summary speaks of."""
        self._counts["passed"] += number

    def shorten(self, detail: str) -> str:
        """Mask a test's output, then keep both its ends."""
        text = self.hide(detail)
        if len(text) <= MAX_DETAIL:
            return text
        half = (MAX_DETAIL - len(GAP)) // 2 - 1
        return f"{text[:half]}\n{GAP}\n{text[-half:]}"

    def is_known(self, name: str) -> bool:
        return bool(self._entries((name,)))

    def add_fault(self, reason: str) -> None:
        self.faults.append(self.hide(reason)[:MAX_FAULT])

    def stop(self, why: str = "the driver stopped before it had run all its tests") -> None:
        """No known failure excuses this. It is the step's reason only if there is no other."""
        self._unrun = self._unrun or why

    def reasons(self) -> list[str]:
        failed = self._counts["failed"]
        if failed:
            return [failure_reason(failed, self._failures), *self.faults]
        if self._unrun and not self.faults:
            return [self.hide(self._unrun)]
        return list(self.faults)

    def tests(self) -> Tests:
        return Tests(
            passed=self._counts["passed"],
            failed=self._counts["failed"],
            skipped=self._counts["skipped"],
            known=self._counts["known"],
            failures=tuple(self._failures),
            known_failures=tuple(map(self.hide, sorted(self._still_failing))),
            now_passing=tuple(map(self.hide, sorted(self._passing - self._still_failing))),
        )

    def _shown(self, name: str, line: str) -> str:
        """A name may hold just part of a secret, which only the whole line gives away."""
        name, masked = self.hide(name), self.hide(line)
        return (name if masked == line or name in masked else masked)[:MAX_NAME]

    def _entries(self, names: tuple[str, ...]) -> set[str]:
        """The entries of `known-failures` that list a test."""
        entries = self._exact.intersection(names)
        for entry, glob in self._globs.items():
            if any(map(glob.fullmatch, names)):
                entries.add(entry)
        return entries


def failure_reason(failed: int, failures: Sequence[Failure]) -> str:
    names = [failure.name for failure in failures[:3]]
    if failed > len(names):
        names.append("...")
    return f"{count(failed, 'test')} failed: {', '.join(names)}"


def _glob(entry: str) -> re.Pattern[str]:
    """Only `*` and `?` are wildcards, since ids such as `test[a-1]` have brackets of their own."""
    from fnmatch import translate

    return re.compile(translate(entry.replace("[", "[[]")))
