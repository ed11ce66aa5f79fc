"""What the tests say, whatever the exit status: from patterns on the output, TAP and JUnit XML."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection

from .console import count, some
from .manifest import Data

MAX_NAMES = 100
MAX_DETAIL = 2000
MAX_XML_DEPTH = 100


class Tests:
    """The tally of one run of a step."""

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


class Patterns:
    def __init__(self, results: Data, tests: Tests) -> None:
        self.tests, self.ran = tests, False
        self.patterns = {
            state: re.compile(results[state]) for state in ("failed", "skipped", "passed") if state in results
        }

    def read(self, lines: list[str]) -> None:
        for state, pattern in self.patterns.items():  # a line counts once, as its worst state
            hits = list(filter(None, map(pattern.search, lines)))
            for hit in hits:
                line = hit.string
                beside = line[: hit.start()].strip(" \t.:-[]") or line[hit.end() :].strip(" \t.:-[]")
                self.tests.add(state, (hit.groupdict().get("name") or beside or line).strip(), detail=line)
            if hits:
                self.ran = self.ran or state != "skipped"
                taken = {hit.string for hit in hits}
                lines = [line for line in lines if line not in taken]

    def finish(self) -> None:
        if not self.ran:
            self.tests.faults.append(f"no test ran: no line matches '{self.patterns['passed'].pattern}'")


class Tap:
    """Several streams may follow each other; each needs its plan."""

    _LINE = re.compile(
        r"(?P<indent>\s*)(?:(?P<result>ok|not ok)(?:\s+(?P<number>\d+)\b)?(?:\s|$)"
        r"|1\.\.(?P<plan>\d{1,18})\b|(?i:bail out!))"
    )
    _DIRECTIVE = re.compile(r"(?i)(?:^|\s)#\s*(skip|todo\b)")

    def __init__(self, tests: Tests) -> None:
        self.tests, self.ran, self.fault = tests, False, ""
        self.planned: int | None = None
        self.seen = 0

    def read(self, lines: list[str]) -> None:
        for hit in filter(None, map(self._LINE.match, lines)):
            rest = hit.string[hit.end() :]
            if hit["plan"] and not hit["indent"]:
                if self.planned is not None:
                    self._end_stream()
                self.planned = int(hit["plan"])
            elif hit["result"]:
                self._test(hit, rest)
            elif not hit["plan"]:
                self.fault = self.fault or f"the tests bailed out:{rest[:200]}"

    def _test(self, hit: re.Match[str], rest: str) -> None:
        directive = self._DIRECTIVE.search(rest)
        name = rest[: directive.start() if directive else None].strip().removeprefix("- ").replace("\\#", "#")
        word = directive[1].lower() if directive else ""
        state = (
            ("skipped" if word == "skip" else "passed")
            if hit["result"] == "ok"
            else "skipped"
            if word == "todo"
            else "failed"
        )
        if not hit["indent"]:
            if hit["number"] == "1" and self.seen and self.seen == self.planned:
                self._end_stream()
            self.seen += 1
        elif state != "failed" or not hit["number"]:
            return  # a subtest counts only when it fails, in case its parent hides that
        self.ran = self.ran or state != "skipped"
        self.tests.add(state, name or f"test {hit['number'] or self.seen}", detail=hit.string)

    def _end_stream(self) -> None:
        if self.planned != self.seen:
            plan = "no plan (1..N)" if self.planned is None else f"a plan for {self.planned}"
            self.fault = self.fault or f"the TAP output is cut off: it has {count(self.seen, 'test')} and {plan}"
        self.planned, self.seen = None, 0

    def finish(self) -> None:
        self._end_stream()
        if self.fault or not self.ran:
            self.tests.faults.append(self.fault or "no test ran: the TAP output has none that was not skipped")


class JUnit:
    """Only reports that this run wrote count: one left by an earlier run must not pass for it."""

    def __init__(self, globs: list[str], folders: list[str], tests: Tests) -> None:
        self.globs, self.folders, self.tests = globs, folders, tests
        self.old = {report for pattern in globs for report in self._find(pattern)}

    def _find(self, pattern: str) -> set[tuple[str, int, int]]:
        roots = (os.path.join(glob.escape(folder), pattern) for folder in self.folders)
        paths = {os.path.realpath(path) for root in roots for path in glob.glob(root, recursive=True)}
        return {(path, (stat := os.stat(path)).st_ctime_ns, stat.st_ino) for path in filter(os.path.isfile, paths)}

    def read(self, lines: list[str]) -> None:
        """The reports are files."""

    def finish(self) -> None:
        tests, before = self.tests, self.tests.ran
        written = {pattern: self._find(pattern) - self.old for pattern in self.globs}
        tests.faults += [f"the step wrote no report {pattern}" for pattern, found in written.items() if not found]
        for path in sorted({path for found in written.values() for path, _, _ in found}):
            fault = self._parse(path)
            if fault:
                tests.faults.append(f"the report {os.path.relpath(path, self.folders[-1])} {fault}")
        if tests.ran == before and not tests.faults:
            tests.faults.append("no test ran: the reports have none that was not skipped")

    def _parse(self, path: str) -> str:
        from xml.parsers import expat

        parser, report = expat.ParserCreate(), _Report(self.tests)
        parser.StartElementHandler, parser.EndElementHandler = report.start, report.end
        parser.CharacterDataHandler, parser.EntityDeclHandler = report.text, report.refuse_entity
        try:
            with open(path, "rb") as file:
                parser.ParseFile(file)
        except (expat.ExpatError, ValueError, LookupError) as error:
            return f"is cut off or damaged: {error}"
        return report.fault


class _Report:
    """Reads JUnit XML as it streams by."""

    def __init__(self, tests: Tests) -> None:
        self.tests, self.fault = tests, ""
        self.open: list[tuple[str, dict[str, str], int]] = []  # tag, attributes, failures before it
        self.state, self.detail, self.failures = "", "", 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if len(self.open) >= MAX_XML_DEPTH:
            raise ValueError(f"it is nested more than {MAX_XML_DEPTH} deep")
        self.open.append((tag, attributes, self.failures))
        if tag == "testcase":
            status = attributes.get("status", "").lower()
            self.state = (
                "failed" if status.startswith("fail") else "skipped" if status in ("notrun", "disabled") else "passed"
            )
            self.detail = ""
        elif tag in ("failure", "error") and not self.state:
            self.fault = f"has an error outside its tests: {attributes.get('message', '')[:200]}"
        elif tag in ("failure", "error"):
            self.state = "failed"
            self.text(attributes.get("message", "") + "\n")
        elif tag == "skipped" and self.state != "failed" and self.state:
            # CTest files a test whose program is missing under "skipped".
            self.state = "failed" if attributes.get("message", "").startswith("Unable to find") else "skipped"

    def text(self, data: str) -> None:
        if self.state == "failed" and len(self.detail) < MAX_DETAIL:
            self.detail += data

    def end(self, _: str) -> None:
        tag, attributes, before = self.open.pop()
        if tag == "testcase":
            name, group = attributes.get("name", "unnamed"), attributes.get("classname")
            full = f"{group}.{name}" if group and group != name else name
            self.tests.add(self.state or "failed", full, name, detail=self.detail.strip())
            self.failures += self.state == "failed"
            self.state = ""
        elif self.failures == before and any(attributes.get(key, "").strip("0 ") for key in ("failures", "errors")):
            self.fault = self.fault or "counts failures that it does not list"

    def refuse_entity(self, *_: object) -> None:
        raise ValueError("it declares XML entities")


def sources(results: Data, folders: list[str], tests: Tests) -> list[Patterns | Tap | JUnit]:
    found: list[Patterns | Tap | JUnit] = [Patterns(results, tests)] if "passed" in results else []
    if "tap" in results:
        found.append(Tap(tests))
    if "junit" in results:
        found.append(JUnit(results["junit"], folders, tests))
    return found
