"""The tests of one run of a step, held against the known failures."""

from __future__ import annotations

from collections.abc import Collection

from ..core.console import count, some
from ..core.manifest import Data

MAX_NAMES = 100
MAX_DETAIL = 2000


class Tests:
    def __init__(self, known: Collection[str]) -> None:
        self.known = set(known)
        self.counts = dict.fromkeys(("passed", "failed", "skipped", "known"), 0)
        self.failures: list[Data] = []
        self.known_failures: set[str] = set()
        self.now_passing: set[str] = set()
        self.faults: list[str] = []

    @property
    def ran(self) -> int:
        return self.counts["passed"] + self.counts["failed"] + self.counts["known"]

    def add(self, state: str, *names: str, detail: str = "") -> None:
        """One test, by its full name and any shorter one."""
        listed = self.known.intersection(names)
        if state == "failed" and listed:
            state = "known"
            self.known_failures |= listed
        elif state == "failed" and len(self.failures) < MAX_NAMES:
            self.failures.append({"name": names[0][:200], "detail": detail[:MAX_DETAIL]})
        elif state == "passed":
            self.now_passing |= listed
        self.counts[state] += 1

    def reasons(self) -> list[str]:
        if not self.failures:
            return self.faults
        failed = self.counts["failed"]
        names = some([failure["name"] for failure in self.failures[:3]]) + ", ..." * (failed > 3)
        return [f"{count(failed, 'test')} failed: {names}", *self.faults]

    def describe(self) -> Data:
        names = {"known_failures": self.known_failures, "now_passing": self.now_passing - self.known_failures}
        return {**self.counts, "failures": self.failures, **{key: sorted(value) for key, value in names.items()}}
