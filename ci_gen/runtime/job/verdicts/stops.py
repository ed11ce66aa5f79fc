"""Notice from their output that pytest, CTest or GoogleTest left tests unrun."""

from __future__ import annotations

import re

from .tally import Tally

# pytest draws a rule of "!" only around its reason for ending a session.
_PYTEST = re.compile(r"(?m)^!+ .*(?:stopping after \d+ failures|Interrupt|Exit: ).* !+$")
_CTEST = re.compile(r"(?m)^ *(\d{1,9})/(\d{1,9}) Test +#|^Test project ")
_GOOGLETEST = re.compile(
    r"(?m)^\[==========\] (?:(?P<begin>Running )|(?P<end>\d+ tests? from .* ran))"
    r"|^\[  FAILED  \] (?:(?P<suite>\S+: SetUpTestSuite)|(?P<failed>.* ms\)$))"
    r"|^\[       OK \] (?P<passed>)|^\[  SKIPPED \] (?P<skipped>.* ms\)$)"
)


class Stops:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._ctest_left = 0
        self._in_googletest = False
        self._last_line = ""
        self._has_failed = False  # in this run of GoogleTest
        self._after_failure: set[str] = set()  # what its tests did after the first failure

    def read(self, lines: list[str]) -> None:
        # Looking for one character first is many times faster than any of the patterns.
        text = "\n".join(lines)
        if "!" in text and "! " in text and _PYTEST.search(text):
            self._tally.stopped_early = True
        if ("#" in text or self._ctest_left) and "Test " in text:
            for hit in _CTEST.finditer(text):
                self._read_ctest(hit)
        if "[" in text and (self._in_googletest or "[==========]" in text or "[  FAILED  ]" in text):
            for hit in _GOOGLETEST.finditer(text):
                self._read_googletest(hit)
        if lines:
            self._last_line = lines[-1]

    def finish(self, cut_off: bool) -> None:
        if cut_off or self._ctest_left or self._in_googletest:
            self._tally.stopped_early = True

    def _read_ctest(self, hit: re.Match[str]) -> None:
        if hit[1]:
            self._ctest_left = int(hit[2]) - int(hit[1])
        elif self._ctest_left:
            self._tally.stopped_early = True

    def _read_googletest(self, hit: re.Match[str]) -> None:
        """With --gtest_fail_fast it skips every test after the first failure, and gives no reason."""
        event = hit.lastgroup or ""
        if event == "suite" or (event == "begin" and self._in_googletest):
            self._tally.stopped_early = True
        if event == "begin":
            self._in_googletest, self._has_failed, self._after_failure = True, False, set()
        elif event == "end":
            self._in_googletest = False
            if self._after_failure == {"skipped"}:
                self._tally.stopped_early = True
        elif self._has_failed:
            before = hit.string[max(hit.start() - 20, 0) : hit.start()].rstrip() or self._last_line
            has_reason = event == "skipped" and not before.endswith(": Skipped")
            self._after_failure.add("chose to skip" if has_reason else event)
        elif event == "failed":
            self._has_failed = True
