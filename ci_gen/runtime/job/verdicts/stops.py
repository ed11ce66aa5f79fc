"""Notice from their output that pytest, CTest, GoogleTest or automake left tests unrun."""

from __future__ import annotations

import re

from .tally import NOT_STARTED, Tally

# pytest draws a rule of "!" only around its reason for ending a session.
_PYTEST = r"^(?P<interrupted>!+ .*(?:stopping after \d+ failures|Interrupt|Exit: ).* !+)$"
_CTEST = r"^(?P<project>Test project )|^ *(?P<progress>\d{1,9}/\d{1,9}) Test +#|^(?P<total>\d+% tests passed)"
_CTEST_NOT_RUN = re.compile(r"\*\*\*Not Run +[\d.]+ sec$")  # a disabled test has a further word
_GOOGLETEST = (
    r"^\[==========\] (?P<begin>Running )|.*\[==========\] (?P<end>\d+ tests? from )"
    r"|^\[  FAILED  \] (?:(?P<suite>\S+: SetUpTestSuite)|(?P<failed>.* ms\)$))"
    r"|^\[       OK \] (?P<passed>)|^\[  SKIPPED \] (?P<skipped>.* ms\)$)"
)
_FRAMEWORKS = re.compile(f"{_PYTEST}|{_CTEST}|{_GOOGLETEST}")
_SIGNS = ("! ", "Test ", "[==", "[  FAILED")
_MAKE = re.compile(r"g?make(?:\[\d+\])?: (?:\*\*\* (?:\[(?:.*: )?(?P<target>.+)\]|No rule to make)|.* not remade )")
_AUTOMAKE = ("check-TESTS", "check-am", "check-recursive")


class Stops:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._in_ctest = False  # what its tests print is about their own parts
        self._ctest_done = self._ctest_total = 0
        self._ctest_stopped = self._ctest_left_one_unrun = False
        self._googletests = 0  # the runs that have begun and not ended
        self._last_line = ""
        self._has_failed = False  # in this run of GoogleTest
        self._after_failure: set[str] = set()  # what its tests did after the first failure
        self._make_keeps_going = False
        self._unmade = ""  # the first target that failed and is not part of automake's test harness

    def read(self, lines: list[str]) -> None:
        # Looking for a few characters first is many times faster than any of the patterns.
        text = "\n".join(lines)
        if self._in_ctest or self._googletests or any(sign[0] in text and sign in text for sign in _SIGNS):
            for before, line in zip([self._last_line, *lines], lines):
                if hit := _FRAMEWORKS.match(line):
                    self._read_framework(hit, before)
        if "make" in text:
            for hit in filter(None, map(_MAKE.match, lines)):
                self._read_make(hit)
        if lines:
            self._last_line = lines[-1]

    def finish(self, cut_off: bool) -> None:
        self._end_ctest()
        # CTest stops only at a failure. Without one, its count is off because several ctests wrote at once.
        if self._googletests or (self._ctest_stopped and self._tally.tests().known):
            self._tally.stop()
        if self._ctest_left_one_unrun and self._tally.tests().known:
            self._tally.stop(NOT_STARTED)

    def _end_ctest(self) -> None:
        self._ctest_stopped = self._ctest_stopped or self._ctest_done < self._ctest_total
        self._in_ctest, self._ctest_done, self._ctest_total = False, 0, 0

    def _read_framework(self, hit: re.Match[str], line_before: str) -> None:
        event = hit.lastgroup or ""
        if event == "progress":
            done, self._ctest_total = map(int, hit[event].split("/"))
            self._in_ctest, self._ctest_done = True, max(done, self._ctest_done + 1)  # under --repeat, numbers recur
            if _CTEST_NOT_RUN.search(hit.string):
                self._ctest_left_one_unrun = True
        elif event in ("project", "total"):
            self._end_ctest()
        elif self._in_ctest:
            return
        elif event in ("interrupted", "suite"):
            self._tally.stop()
        else:
            self._read_googletest(event, line_before)

    def _read_googletest(self, event: str, line_before: str) -> None:
        """With --gtest_fail_fast it skips every test after the first failure, and gives no reason."""
        if event == "begin":
            self._googletests, self._has_failed, self._after_failure = self._googletests + 1, False, set()
        elif event == "end":
            self._googletests = max(0, self._googletests - 1)
            if self._after_failure == {"skipped"}:
                self._tally.stop()
        elif self._has_failed:
            has_reason = event == "skipped" and not line_before.rstrip().endswith(": Skipped")
            self._after_failure.add("chose to skip" if has_reason else event)
        elif event == "failed":
            self._has_failed = True

    def _read_make(self, hit: re.Match[str]) -> None:
        """make names what failed from the inside out, and with -k also what it then passed over."""
        target = hit["target"] or "a file that has no rule"
        if "***" not in hit[0]:
            self._make_keeps_going = True
        elif target not in _AUTOMAKE:
            if target != "check" and not target.endswith(".log"):
                self._unmade = self._unmade or target
        elif self._unmade:
            self._tally.stop(f"make failed at {self._unmade}, which is no test")
        elif target == "check-recursive" and not self._make_keeps_going:
            self._tally.stop("make stopped in the first folder with a failure; use `make -k`")
