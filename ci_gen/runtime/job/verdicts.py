"""What the tests say, whatever the exit status: from patterns on the output, TAP and JUnit XML."""

from __future__ import annotations

import re
from typing import Protocol

from ..core.manifest import Data
from .tally import Tests

_AROUND_A_NAME = " \t.:!-[]"


class Source(Protocol):
    def read(self, lines: list[str]) -> None: ...

    def finish(self) -> None: ...


def sources(results: Data, folders: list[str], tests: Tests) -> list[Source]:
    found: list[Source] = [Patterns(results, tests)] if "passed" in results else []
    if "tap" in results:
        from .tap import Tap

        found.append(Tap(tests))
    if "junit" in results:
        from .junit import JUnit

        found.append(JUnit(results["junit"], folders, tests))
    return found


class Patterns:
    def __init__(self, results: Data, tests: Tests) -> None:
        self.tests, self.ran, self.current = tests, False, ""
        self.patterns = {
            key: re.compile(results[key]) for key in ("name", "failed", "skipped", "passed") if key in results
        }

    def read(self, lines: list[str]) -> None:
        telling = {line for pattern in self.patterns.values() for line in filter(pattern.search, lines)}
        for line in filter(telling.__contains__, lines) if telling else ():
            for state, pattern in self.patterns.items():
                hit = pattern.search(line)
                if hit and state == "name":
                    self.current = (hit[1] or "").strip()
                elif hit:
                    beside = line[: hit.start()].strip(_AROUND_A_NAME) or line[hit.end() :].strip(_AROUND_A_NAME)
                    name = hit.groupdict().get("name") or self.current or beside or line
                    self.tests.add(state, name.strip(), detail=line)
                    # A name serves once, so that a known failure cannot lend it to a later one.
                    self.ran, self.current = self.ran or state != "skipped", ""
                    break  # a line counts once, as its worst state

    def finish(self) -> None:
        if not self.ran:
            self.tests.faults.append(f"no test ran: no line matches '{self.patterns['passed'].pattern}'")
