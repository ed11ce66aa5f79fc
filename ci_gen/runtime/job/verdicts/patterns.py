"""Find tests in the output by the step's patterns."""

from __future__ import annotations

import re

from ..definition import Results
from .tally import Tally

_AROUND_A_NAME = " \t.:!-[]"


class Patterns:
    def __init__(self, results: Results, tests: Tally) -> None:
        self.tests, self.ran, self.current = tests, False, ""
        self.patterns = {
            key: re.compile(getattr(results, key))
            for key in ("name", "failed", "skipped", "passed")
            if getattr(results, key)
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

    def finish(self, cut_off: bool) -> None:
        if cut_off:
            return
        if not self.ran:
            self.tests.add_fault(f"no test ran: no line matches '{self.patterns['passed'].pattern}'")
