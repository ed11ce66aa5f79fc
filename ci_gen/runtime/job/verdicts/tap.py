"""Read TAP, versions 12 to 14, as it streams by. Several streams may follow each other; each needs its plan."""

from __future__ import annotations

import re

from ...core.console import count
from .excerpt import Excerpt
from .tally import MAX_FAILURES, State, Tally

MAX_AHEAD = 1_000_000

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
        self.output = Excerpt()  # since the last test
        self.failing: tuple[str, str] | None = None  # the name and line of a test whose diagnostics may still follow
        self._start_stream()

    def _start_stream(self) -> None:
        self.planned: int | None = None
        self.seen = 0
        self.missing = 1  # the lowest number that has not come
        self.ahead: set[int] = set()  # higher ones that have, since tests may come in any order
        self.begun = self.numbered = False

    def read(self, lines: list[str]) -> None:
        if self.failing is None and not any(map(_LINE.match, lines)):
            self.output.add(lines)
            return
        for line in lines:
            diagnostic = line.startswith("#") or (line[0].isspace() and self.yaml is not None)
            if not diagnostic and line.strip() != "---":
                self._add_failing()
            self.output.add([line])
            hit = _LINE.match(line)
            if hit:
                self._read_line(hit)

    def _read_line(self, hit: re.Match[str]) -> None:
        indent = hit["indent"]
        if self.yaml is not None and indent.startswith(self.yaml):
            self.yaml = None if (indent, hit["yaml"]) == (self.yaml, "...") else self.yaml
            return
        self.yaml = indent if indent and hit["yaml"] == "---" else None
        if hit["bail"]:
            self.fault = self.fault or f"the tests bailed out:{hit.string[hit.end() :]}"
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
        self._add_failing()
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
        state: State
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
        self._tick_off(number or self.seen)
        self.ran = self.ran or state != "skipped"
        name = name or f"test {number or self.seen}"
        if state == "failed":
            self.failing = (name, hit.string)
        else:
            self.tests.add(state, name)
            self.output = Excerpt()

    def _tick_off(self, number: int) -> None:
        if len(self.ahead) < MAX_AHEAD:
            self.ahead.add(number)
        while self.missing in self.ahead:
            self.ahead.remove(self.missing)
            self.missing += 1

    def _add_failing(self) -> None:
        if self.failing is not None:
            name, line = self.failing
            self.tests.add("failed", name, detail=self.output.text(), line=line)
            self.failing, self.output = None, Excerpt()

    def _add_inner(self) -> None:
        for _, name, line in self.inner:
            self.tests.add("failed", name, detail=line, line=line)
        self.inner = []

    def _end_stream(self) -> None:
        self._add_inner()
        if self.begun and self.planned != self.seen:
            plan = "no plan (1..N)" if self.planned is None else f"a plan for {self.planned}"
            self.fault = self.fault or f"the TAP output is cut off: it has {count(self.seen, 'test')} and {plan}"
        elif self.missing <= self.seen:
            self.fault = self.fault or f"the TAP tests are not numbered 1 to {self.seen}, so one is missing"
        self._start_stream()
