"""Read JUnit XML. Only reports that this run wrote count: one left by an earlier run must not pass for it."""

from __future__ import annotations

import os
from xml.parsers import expat

from ..globs import matching
from .tally import MAX_DETAIL, Tally

MAX_DEPTH = 100
MAX_BYTES = 256 << 20
CHUNK = 8 << 20  # expat starts a long value afresh with each chunk


class JUnit:
    def __init__(self, globs: tuple[str, ...], folders: list[str], tests: Tally) -> None:
        self.globs, self.folders, self.tests = globs, folders, tests
        self.old = {report for pattern in globs for report in self._find(pattern)}

    def read(self, lines: list[str]) -> None:
        """The reports are files."""

    def finish(self, cut_off: bool) -> None:
        if cut_off:
            return
        tests, before = self.tests, self.tests.ran
        written = {pattern: self._find(pattern) - self.old for pattern in self.globs}
        tests.faults += [f"the step wrote no report {pattern}" for pattern, found in written.items() if not found]
        for path in sorted({path for found in written.values() for path, _, _ in found}):
            fault = _Report(tests).parse(path)
            if fault:
                self.tests.add_fault(f"the report {os.path.relpath(path, self.folders[-1])} {fault}")
        if tests.ran == before and not tests.faults:
            self.tests.add_fault("no test ran: the reports have none that was not skipped")

    def _find(self, pattern: str) -> set[tuple[str, int, int]]:
        paths = {os.path.realpath(path) for folder in self.folders for path in matching(folder, pattern)}
        return {(path, (stat := os.stat(path)).st_ctime_ns, stat.st_ino) for path in filter(os.path.isfile, paths)}


class _Report:
    def __init__(self, tests: Tally) -> None:
        self.tests, self.fault = tests, ""
        self.open: list[tuple[str, dict[str, str], int]] = []  # tag, attributes, failures before it
        self.state, self.detail, self.failures = "", "", 0

    def parse(self, path: str) -> str:
        """Add its tests to the tally; returns what is wrong with it, if anything."""
        if os.path.getsize(path) > MAX_BYTES:
            return f"is over {MAX_BYTES >> 20} MiB; leave the tests' output out of it"
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._text, self._refuse_entity
        try:
            with open(path, "rb") as file:
                while chunk := file.read(CHUNK):
                    parser.Parse(chunk)
            parser.Parse(b"", True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            return f"is cut off or damaged: {error}"
        return self.fault

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, message = tag.rpartition(":")[2], attributes.get("message", "")
        if len(self.open) >= MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if tag == "testcase":
            status, self.detail = attributes.get("status", "").lower(), ""
            self.state = "failed" if status.startswith("fail") else "passed"
            self.state = "skipped" if status in ("notrun", "disabled") else self.state
            if "name" not in attributes:  # pytest's mark of a run that was broken off
                self.state, self.fault = "skipped", "has a test with no name, so the run was cut short"
        elif tag in ("failure", "error") and not self.state:
            self.fault = f"has an error outside its tests: {message[:200]}"
        elif tag in ("failure", "error") or (tag == "skipped" and self._could_not_start(message)):
            self.state = "failed"
            self._text(message + "\n")
        elif tag == "skipped" and self.state == "passed":
            self.state = "skipped"
        self.open.append((tag, attributes, self.failures))

    def _could_not_start(self, message: str) -> bool:
        """CTest calls a test skipped if its program, files or fixture are missing, though it counts it failed."""
        not_run = bool(self.open) and self.open[-1][1].get("status") == "notrun"
        return not_run and bool(message) and not message.lower().startswith(("skip", "disabled"))

    def _text(self, data: str) -> None:
        if self.state == "failed" and len(self.detail) < MAX_DETAIL:
            self.detail += data

    def _end(self, _: str) -> None:
        tag, attributes, before = self.open.pop()
        if tag == "testcase":
            name, group = attributes.get("name") or "(outside any test)", attributes.get("classname")
            full = f"{group}.{name}" if group and group != name else name
            self.tests.add(self.state or "failed", full, name, detail=self.detail.strip())
            self.failures += self.state == "failed"
            self.state = ""
        elif self.failures == before and any(attributes.get(key, "").strip("0 ") for key in ("failures", "errors")):
            self.fault = self.fault or "counts failures that it does not list"

    def _refuse_entity(self, *_: object) -> None:
        raise ValueError("it declares XML entities")
