"""Read TAP, versions 12 to 14, as it streams by. Several streams may follow each other; each needs its plan."""

from __future__ import annotations

import re

from ...core.console import count
from .tally import MAX_FAILURES, Tally

_LINE = re.compile(
    r"(?P<indent>\s*)(?:(?P<result>ok|not ok)(?:\s+(?P<number>\d{1,18})\b)?(?:\s|$)|1\.\.(?P<plan>\d{1,18})\b"
    r"|(?P<bail>(?i:bail out!))|(?P<version>TAP version \d+)|(?P<yaml>---|\.\.\.)\s*$)"
)
_DIRECTIVE = re.compile(r"(?i)(?:^|\s)#\s*(skip|todo\b)")


class Tap:
    def __init__(self, tests: Tally) -> None:
        self.tests, self.ran, self.fault = tests, False, ""
        self.yaml: str | None = None  # the indent of the diagnostics that are open
        self.inner: list[tuple[int, str, str]] = []  # failed subtests, until their parent's line
        self._start_stream()

    def _start_stream(self) -> None:
        self.planned: int | None = None
        self.seen = self.balance = 0
        self.begun = self.numbered = False

    def read(self, lines: list[str]) -> None:
        for hit in filter(None, map(_LINE.match, lines)):
            indent = hit["indent"]
            if self.yaml is not None and indent.startswith(self.yaml):
                self.yaml = None if (indent, hit["yaml"]) == (self.yaml, "...") else self.yaml
                continue
            self.yaml = indent if indent and hit["yaml"] == "---" else None
            if hit["bail"]:
                self.fault = self.fault or f"the tests bailed out:{hit.string[hit.end() :][:200]}"
            elif hit["result"]:
                self._test(hit)
            elif hit["version"] and not indent:
                self._end_stream()
                self.begun = True
            elif hit["plan"] and not indent:
                if self.planned is not None:
                    self._end_stream()
                self.planned, self.begun = int(hit["plan"]), True

    def finish(self, cut_off: bool) -> None:
        if cut_off:
            return
        self._end_stream()
        if self.fault or not self.ran:
            self.tests.add_fault(self.fault or "no test ran: the output has no TAP test that was not skipped")

    def _test(self, hit: re.Match[str]) -> None:
        rest, depth, number = hit.string[hit.end() :], len(hit["indent"]), int(hit["number"] or 0)
        directive = _DIRECTIVE.search(rest)
        word = directive[1].lower() if directive else ""
        name = rest[: directive.start() if directive else None].strip().removeprefix("- ").replace("\\#", "#")
        if hit["result"] == "ok":
            state = "skipped" if word == "skip" else "passed"
        else:
            state = "skipped" if word == "todo" else "failed"
        if hit["result"] == "not ok":  # it speaks for its subtests; if it passes, they count by themselves
            self.inner = [failure for failure in self.inner if failure[0] <= depth]
        if depth:
            if state == "failed" and number and len(self.inner) < MAX_FAILURES:
                self.inner.append((depth, name or f"subtest {number}", hit.string))
            return
        if self.numbered and not number and state != "failed":
            return  # prove's own "ok", or a program's
        if number == 1 and self.seen == self.planned:
            self._end_stream()
        self._add_inner()
        self.seen, self.begun, self.numbered = self.seen + 1, True, self.numbered or bool(number)
        # Tests may come in any order. This is 0 again once the numbers 1 to N have come, and hardly otherwise.
        self.balance += (number or self.seen) ** 3 - self.seen**3
        self.ran = self.ran or state != "skipped"
        self.tests.add(state, name or f"test {number or self.seen}", detail=hit.string)

    def _add_inner(self) -> None:
        for _, name, line in self.inner:
            self.tests.add("failed", name, detail=line)
        self.inner = []

    def _end_stream(self) -> None:
        self._add_inner()
        if self.begun and self.planned != self.seen:
            plan = "no plan (1..N)" if self.planned is None else f"a plan for {self.planned}"
            self.fault = self.fault or f"the TAP output is cut off: it has {count(self.seen, 'test')} and {plan}"
        elif self.balance:
            self.fault = self.fault or f"the TAP tests are not numbered 1 to {self.seen}, so one is missing"
        self._start_stream()
