"""Find tests in the output by the step's patterns."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from ..definition import Results
from . import summary
from .excerpt import Excerpt
from .tally import MAX_FAILURES, MAX_NAME, State, Tally

MAX_REMEMBERED = 50_000  # names, to know them again in a list at the end
WORST_FIRST: tuple[State, ...] = ("failed", "skipped", "passed")

_AROUND_A_NAME = " \t.:!-[]*="
# What GoogleTest and pytest add: "S.a, where GetParam() = 2 (3 ms)", "a.py::b - assert 0", "[ 50%]".
_AFTER_A_NAME = re.compile(r", where (?:GetParam\(\)|TypeParam) = .*| \(\d+ ms\)$|\[ *\d+%\]$")
_PYTEST_ID = re.compile(r"\S+\.py::.*?(?= - |$)")
_SOURCE_FILE = re.compile(r"(?i)^(?:\S*/)?(\S+)\.(?:c|cc|cpp|cxx|cu|hip|f|f90|py|sh)$")  # as __FILE__ names a test
# What sh and bash print when a signal ends a command.
_CRASHED = re.compile(
    r"(?m)(?:^|: +\d+ )(Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exception|Killed)"
    r"(?:$| +\(core dumped\)|  )"
)


class _Verdict(NamedTuple):
    state: State
    label: str  # the name that its line gives, if any
    exact: bool  # the label is the pattern's own group, and not just the text beside the match
    line: str


class _Named:
    """A test from its name to the next."""

    def __init__(self, name: str, line: str) -> None:
        self.name, self.line = name, line
        self.states: set[State] = set()
        self.last_verdict = ""
        self.others: dict[str, str] = {}  # the lines of failures that do not give its name, by label

    def is_called(self, label: str) -> bool:
        words = {label, *(word.strip(":,'\"()") for word in label.split())}
        program = self.name.rpartition("/")[2]
        return self.name in words or program in (label, _SOURCE_FILE.sub(r"\1", label))


class _Summaries:
    """What summaries count, against what lines showed. Each covers the tests since the last one, or all."""

    def __init__(self) -> None:
        self.passed = 0
        self.failures_shown = self.failures_counted = 0
        self._waiting: int | None = None  # the most failures that a summary has counted since the last test
        self._covered = 0  # failures shown before the previous summary

    def add(self, counts: dict[State, int]) -> None:
        self.passed += counts.get("passed", 0)
        self._waiting = max(self._waiting or 0, counts.get("failed", 0))

    def settle(self) -> None:
        if self._waiting is None:
            return
        if self._waiting != self.failures_shown:
            self.failures_counted = max(self.failures_counted, self._covered + self._waiting)
        self._waiting, self._covered = None, self.failures_shown


class Patterns:
    def __init__(self, results: Results, tally: Tally) -> None:
        self._tally, self._results = tally, results
        self._name = re.compile(results.name) if results.name else None
        self._verdicts = {
            state: re.compile(getattr(results, state)) for state in WORST_FIRST if getattr(results, state)
        }
        if self._name and not results.skipped:
            # A skipped test did give a verdict. This one is only our guess, so it comes last.
            self._verdicts["skipped"] = re.compile("SKIPPED")
        self._ranked: list[State] = ["failed", *self._verdicts]
        self._searches = [_search(pattern) for pattern in [self._name, *self._verdicts.values()] if pattern]
        self._open: _Named | None = None
        self._output = Excerpt()  # of the open test, or else since the last verdict
        self._summaries = _Summaries()
        self._earlier: dict[str, tuple[State, int]] = {}  # by name: the state, and the hash of its line
        self._states: set[State] = set()
        self._plain_verdicts = False

    def read(self, lines: list[str]) -> None:
        telling = {line for search in self._searches for line in filter(search, lines)}
        done = 0
        for index, line in enumerate(lines if telling else ()):
            if line in telling:
                self._output.add(lines[done:index])
                self._read_line(line)
                done = index + 1
        self._output.add(lines[done:])

    def finish(self, cut_off: bool) -> None:
        self._close()
        if cut_off:
            return
        summaries = self._summaries
        summaries.settle()
        if summaries.passed and not self._name and "passed" not in self._states:
            self._tally.add_passes(summaries.passed)
            self._states.add("passed")
        hidden = summaries.failures_counted - summaries.failures_shown
        if hidden > 0:
            self._tally.add_fault(f"a summary counts failed tests, and no line shows {hidden} of them")
        elif self._states <= {"skipped"}:
            self._tally.add_fault(f"no test ran: no test's verdict matches '{self._results.passed}'")

    def _read_line(self, line: str) -> None:
        named = self._name.search(line) if self._name else None
        if named:
            self._close()
            self._summaries.settle()
            self._open, self._output = _Named((named[1] or line).strip(), line), Excerpt()
        self._output.add([line])
        verdict, counts = self._parse(line, named)
        if verdict:
            self._take(verdict)
        elif counts:
            self._take_summary(counts)

    def _parse(self, line: str, named: re.Match[str] | None) -> tuple[_Verdict | None, dict[State, int]]:
        """A line's worst verdict, or else what it counts."""
        phrases = summary.counts(line)
        counts: dict[State, int] = {}
        for state, pattern in self._verdicts.items():
            for hit in pattern.finditer(line):
                if named and named.start(1) <= hit.start() and hit.end() <= named.end(1):
                    continue  # part of the name
                count = _count_at(hit, state, phrases)
                if count is None:
                    # "a PASSED (1 check FAILED)" failed.
                    return _verdict("failed" if counts.get("failed") else state, hit, bool(named)), {}
                counts[state] = max(count, counts.get(state, 0))
        if counts:
            counts["failed"] = max([counts.get("failed", 0), *(one.number for one in phrases if one.of_failures)])
        return None, counts

    def _take(self, verdict: _Verdict) -> None:
        test, label = self._open, verdict.label
        own = test is not None and (not label or test.is_called(label))
        if own or verdict.state == "passed":
            self._plain_verdicts = True
        if not own and self._is_repeat(verdict):
            return
        if test is None:
            self._summaries.settle()
            self._add(verdict.state, label or verdict.line.strip(), self._output.text(), verdict.line)
            self._output = Excerpt()
        elif not own and (verdict.exact or label in self._earlier):
            self._add(verdict.state, label, verdict.line, verdict.line)
        elif not own and verdict.state == "failed" and self._tally.is_known(test.name):
            # A known failure must not excuse what may be another test's.
            if len(test.others) >= MAX_FAILURES:
                self._add("failed", label, verdict.line, verdict.line)
            else:
                test.others[label] = verdict.line
        else:
            test.states.add(verdict.state)
            test.last_verdict = verdict.line

    def _is_repeat(self, verdict: _Verdict) -> bool:
        """Whether it gives an earlier verdict again in other words, as in a driver's closing list."""
        state, line = self._earlier.get(verdict.label, (None, 0))
        return state == verdict.state and line != hash(verdict.line)

    def _take_summary(self, counts: dict[State, int]) -> None:
        if self._open and not self._plain_verdicts:
            # Where no test gives a plain verdict, each is a program that sums itself up.
            self._open.states.update(state for state, number in counts.items() if number and state != "skipped")
        self._summaries.add(counts)

    def _close(self) -> None:
        test, self._open = self._open, None
        if test is None:
            return
        output = self._output.text()
        if not test.states and len(test.others) == 1 and " " in next(iter(test.others)):
            test.states, test.others = {"failed"}, {}  # its only verdict, with a message and not a name
        state = next((state for state in self._ranked if state in test.states), None)
        if state is None:
            state, output = "failed", f"{output}\n(it gave no verdict)"
        elif _CRASHED.search(output, output.rfind(test.last_verdict) if test.last_verdict else 0):
            state = "failed"
        self._add(state, test.name, output, test.line)
        for label, line in test.others.items():
            self._add("failed", label, output, line)

    def _add(self, state: State, name: str, detail: str, line: str) -> None:
        self._tally.add(state, name, detail=detail, line=line)
        self._states.add(state)
        if state == "failed":
            self._summaries.failures_shown += 1
        if len(name) <= MAX_NAME and len(self._earlier) < MAX_REMEMBERED:
            self._earlier[name] = (state, hash(line))


def _search(pattern: re.Pattern[str]) -> Callable[[str], object]:
    """`search` tries even an anchored pattern at every column, which takes several times as long."""
    anchored = pattern.pattern.startswith("^") and "|" not in pattern.pattern
    return pattern.match if anchored else pattern.search


def _count_at(hit: re.Match[str], state: State, phrases: list[summary.Count]) -> int | None:
    """The number that a match belongs to, if it is part of a summary."""
    touched = [phrase for phrase in phrases if phrase.start < hit.end() and hit.start() < phrase.end]
    if state == "passed":  # a pattern such as "0 errors" asks for the zero
        touched = [phrase for phrase in touched if not phrase.of_failures]
    if not touched:
        return None
    return max(0 if phrase.word.startswith("xfail") else phrase.number for phrase in touched)


def _verdict(state: State, hit: re.Match[str], beside_name: bool) -> _Verdict:
    line, exact = hit.string, (hit.groupdict().get("name") or "").strip()
    if exact or beside_name:
        return _Verdict(state, exact, bool(exact), line)
    before, after = line[: hit.start()], _AFTER_A_NAME.sub("", line[hit.end() :])
    if not _label(hit.re.sub("", after)):  # threads may each print the verdict on one line
        after = ""
    labels = [label for label in map(_label, (before, after)) if label]
    names = [label for label in labels if not summary.is_filler(label)]
    return _Verdict(state, names[0] if names else "", False, line)


def _label(text: str) -> str:
    pytest_id = _PYTEST_ID.match(text.strip())
    if pytest_id:
        return pytest_id[0]
    label = text.strip(_AROUND_A_NAME)
    return label + "]" if label.count("[") > label.count("]") else label
