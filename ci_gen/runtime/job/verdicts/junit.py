"""Read JUnit XML, as pytest, GoogleTest, Catch2 and CTest write it."""

from __future__ import annotations

import os
from typing import NamedTuple
from xml.parsers import expat

from .excerpt import Excerpt
from .reports import Reports
from .tally import NOT_STARTED, State, Tally

MAX_DEPTH = 100
MAX_BYTES = 256 << 20
CHUNK = 8 << 20  # expat starts a long value afresh with each chunk

_MAY_FAIL = "TEST_CASE tagged with !mayfail"  # Catch2 says so of !shouldfail too
_NEVER_STARTED = ("1970-01-01", "1969-12-31")  # GoogleTest's timestamp: 0, in local time


class JUnit:
    def __init__(self, patterns: tuple[str, ...], folders: list[str], tally: Tally) -> None:
        self._patterns, self._root, self._tally = patterns, folders[-1], tally
        self._reports = Reports(patterns, folders)

    def read(self, lines: list[str]) -> None:
        """The reports are files."""

    def finish(self, cut_off: bool) -> None:
        if cut_off:
            return
        tally, before = self._tally, self._tally.ran
        paths: set[str] = set()
        for pattern in self._patterns:
            found = self._reports.all(pattern)
            new = set(filter(self._reports.is_new, found))
            if not new:
                hint = "; what matches is older than the step" if found else ""
                tally.add_fault(f"the step wrote no report {pattern}{hint}")
            paths |= new
        for path in sorted(paths):
            fault = _Report(tally).parse(path)
            if fault:
                tally.add_fault(f"the report {os.path.relpath(path, self._root)} {fault}")
        if tally.ran == before and not tally.faults:
            tally.add_fault("no test ran: the reports have none that was not skipped")


class _Element(NamedTuple):
    tag: str
    attributes: dict[str, str]
    failures_before: int
    cases_before: int


class _Result(NamedTuple):
    group: str
    name: str
    state: State
    detail: str


class _Case:
    """A testcase element that is being read."""

    def __init__(self, attributes: dict[str, str]) -> None:
        self.status = attributes.get("status", "").lower()
        words = {self.status, attributes.get("result", "").lower()}
        self.failed = any(word.startswith(("fail", "error")) for word in words)
        self.skipped = bool(words & {"notrun", "disabled", "skipped", "suppressed"})
        self.may_fail = False
        self.failures = 0
        self._message = ""
        self._output = Excerpt()
        self._line: list[str] = []  # expat gives text in pieces

    @property
    def state(self) -> State:
        if self.failed and not self.may_fail:
            return "failed"
        return "skipped" if self.skipped else "passed"

    def add_child(self, tag: str, message: str) -> None:
        self.add_text("\n")
        if tag in ("failure", "error") or (tag == "skipped" and self._could_not_start(message)):
            self.failed, self._message = True, self._message or message
            self.failures += 1
        elif tag == "skipped":
            self.skipped, self.may_fail = True, self.may_fail or message == _MAY_FAIL

    def add_text(self, text: str) -> None:
        first, *rest = text.split("\n")
        self._line.append(first)
        if rest:
            self._output.add(list(filter(str.strip, ["".join(self._line), *rest[:-1]])))
            self._line = rest[-1:]

    def detail(self) -> str:
        self.add_text("\n")
        text = self._output.text()
        return text if self._message in text else f"{self._message}\n{text}".strip()

    def _could_not_start(self, message: str) -> bool:
        """CTest calls a test skipped if its program, files or fixture are missing, though it counts it failed."""
        return self.status == "notrun" and bool(message) and not message.lower().startswith(("skip", "disabled"))


class _Report:
    def __init__(self, tally: Tally) -> None:
        self._tally, self._fault = tally, ""
        self._open: list[_Element] = []
        self._cases: list[_Case] = []  # the open ones
        self._results: list[_Result] = []  # until their suite ends
        self._failures = 0
        self._started_after_failure: set[bool] = set()

    def parse(self, path: str) -> str:
        """Add its tests to the tally; returns what is wrong with it, if anything."""
        if os.path.getsize(path) > MAX_BYTES:
            return f"is over {MAX_BYTES >> 20} MiB; leave the tests' output out of it"
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._text, self._refuse_entity
        try:
            with open(path, "rb") as file:
                while chunk := file.read(CHUNK):
                    parser.Parse(chunk)
            parser.Parse(b"", True)
        except OSError as error:
            self._fault = f"cannot be read: {error.strerror}"
        except (expat.ExpatError, ValueError, LookupError) as error:
            self._fault = f"is cut off or damaged: {error}"
        self._add(self._results)
        if self._started_after_failure == {False}:  # --gtest_fail_fast
            self._tally.stop()
        return self._fault

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, message = tag.rpartition(":")[2], attributes.get("message", "")
        if len(self._open) >= MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        self._open.append(_Element(tag, attributes, self._failures, len(self._results)))
        if tag == "testcase":
            self._cases.append(_Case(attributes))
        elif self._cases:
            self._cases[-1].add_child(tag, message)
            if tag == "error" and message == "collection failure":  # pytest could not import a file of tests
                self._tally.stop()
        elif tag in ("failure", "error"):
            self._fault = f"has an error outside its tests: {message}"

    def _text(self, text: str) -> None:
        if self._cases:
            self._cases[-1].add_text(text)

    def _end(self, _: str) -> None:
        element = self._open.pop()
        if element.tag == "testcase":
            self._end_case(self._cases.pop(), element.attributes)
        elif not self._cases:
            self._end_suite(element)

    def _end_case(self, case: _Case, attributes: dict[str, str]) -> None:
        if self._failures and case.status != "notrun":
            self._started_after_failure.add(not attributes.get("timestamp", "").startswith(_NEVER_STARTED))
        failed = case.state == "failed"
        if failed:
            self._failures += case.failures or 1
            if case.status == "notrun":
                self._tally.stop(f"{NOT_STARTED}: {attributes.get('name', '')}")
        if "name" not in attributes:  # pytest's mark of a run that was broken off
            self._fault = "has a test with no name, so the run was cut short"
        elif failed and not attributes["name"]:  # GoogleTest's, for the set-up of a suite or of the program
            self._fault = f"has an error outside its tests: {case.detail()}"
        else:
            detail = self._tally.shorten(case.detail()) if failed else ""
            self._results.append(_Result(attributes.get("classname", ""), attributes["name"], case.state, detail))

    def _end_suite(self, suite: _Element) -> None:
        attributes, listed = suite.attributes, self._failures - suite.failures_before
        counted = max(_number(attributes, "failures"), _number(attributes, "errors"))
        if attributes.get("hostname") == "tbd":  # Catch2 counts assertions, and lists the first of each section
            counted = min(counted, 1)
        if counted > listed:
            self._fault = self._fault or "counts failures that it does not list"
        results = self._results[suite.cases_before :]
        del self._results[suite.cases_before :]
        if attributes.get("name") == "pytest" or 0 < _number(attributes, "tests") < len(results):
            results = _last_attempts(results, forgiven=attributes.get("failures") == "0" and not counted)
        self._add(results)

    def _add(self, results: list[_Result]) -> None:
        for group, name, state, detail in results:
            full = f"{group}.{name}" if group and group != name else name
            self._tally.add(state, full, name, *_pytest_ids(group, name), detail=detail)

    def _refuse_entity(self, *_: object) -> None:
        raise ValueError("it declares XML entities")


def _last_attempts(results: list[_Result], forgiven: bool) -> list[_Result]:
    """One result for each test. A failure that the suite still counts is no mere attempt, and stands."""
    last: dict[tuple[str, str], _Result] = {}
    for result in results:
        earlier = last.get((result.group, result.name))
        if earlier is None or earlier.state != "failed" or forgiven:
            last[result.group, result.name] = result
    return list(last.values())


def _pytest_ids(group: str, name: str) -> list[str]:
    """pytest writes tests/a.py::X as tests.a.X, which does not say where the path ends."""
    parts = group.split(".")
    ends = range(1, min(len(parts), MAX_DEPTH) + 1)
    return ["::".join(["/".join(parts[:end]) + ".py", *parts[end:], name]) for end in ends]


def _number(attributes: dict[str, str], key: str) -> int:
    text = attributes.get(key, "").strip()
    return int(text) if text.isdecimal() else 0
