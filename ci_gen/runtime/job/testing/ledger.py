"""Turn attempts into verdicts, one for each test, and write both to the log."""

from __future__ import annotations

import heapq
import re
from typing import Literal, NamedTuple

from ...core.console import count, some
from ...core.record import Tests, Timed, fingerprint
from ..verdicts.tally import NOT_STARTED, Tally
from .choose import Choice
from .model import Result, Shortage
from .session import Session
from .worker import Attempt

SLOWEST = 10
MAX_NOTE = 200

_SIGNS: dict[Shortage, str] = {
    "memory": r"out[ _-]?of[ _-]?(\w+[ _])?memory|\bMemoryError\b|bad_alloc|cannot allocate memory"
    r"|ErrorMemoryAllocation|_ALLOC_FAILED|RESOURCE_EXHAUSTED|ResourceExhausted|OUT_OF_RESOURCES|_ALLOCATION_FAILURE"
    r"|(failed|unable|could not|couldn't) (to )?allocate|(insufficient|not enough) (\w+ ){0,2}memory"
    r"|CUDNN_STATUS_(INTERNAL_ERROR|NOT_INITIALIZED)|CUBLAS_STATUS_NOT_INITIALIZED|CUSOLVER_STATUS_INTERNAL_ERROR",
    "busy": r"busy or unavailable|Devices?_?Unavailable|\bdevice (or resource |is )?busy|\bEBUSY\b|ALREADY_IN_USE"
    r"|address already in use|EADDRINUSE|HARDWARE_BUSY|MULTIPLE_SUBSCRIBERS|resource (temporarily|was) unavailable",
    "time": r"Failed: Timeout\b|\+ Timeout \+|\bTimeoutExpired\b|launch timed out|ErrorLaunchTimeout",
    "threads": r"(needs?|requires?) (at least |more than )?(\d+|one|two|multiple|several) (\w+ )?threads?\b"
    r"|(insufficient|not enough|too few) (\w+ ){0,4}threads\b",
}
# A test that looks at the free memory and skips gives its reason in its own words.
_WANTS_MEMORY = re.compile(
    r"(?i)\b(free|available|enough|low|little)\b.{0,40}\b(memory|v?ram)\b|\bmemory\b.{0,40}\b(free|low)\b|\d ?Gi?B\b"
)
_LACKED = {
    "memory": "ran out of memory",
    "busy": "found a device or port busy",
    "time": "ran out of time",
    "threads": "had too few threads",
    "solitude": "chose to skip",
}
# After these, CUDA and HIP fail every later call of the process.
SPOILT = re.compile(r"illegal memory access|device-side assert|unspecified launch failure|misaligned address")

Next = Literal["settled", "alone", "retry"]


def shortage_in(text: str) -> Shortage:
    return next((kind for kind, signs in _SIGNS.items() if re.search(signs, text, re.IGNORECASE)), "")


class Verdict(NamedTuple):
    result: Result
    seconds: float
    detail: str = ""


class Ledger:
    def __init__(self, session: Session) -> None:
        self._session, self._request = session, session.request
        self._tally = Tally(self._request.known_failures, self._request.hide)
        self.choice = Choice([], set(), [])
        self.verdicts: dict[str, Verdict] = {}
        self.crowded: dict[str, Shortage] = {}  # the tests that ran again alone, and why
        self.failed: list[str] = []
        self._retried: dict[str, int] = {}
        self._flaky: list[str] = []
        self._not_started: list[str] = []

    def fault(self, reason: str) -> None:
        if self._request.hide(reason) not in self._tally.faults:
            self._tally.add_fault(reason)

    def shortage(self, attempt: Attempt, result: Result) -> Shortage:
        """A test that skips or is meant to fail may do so for a lack of memory too."""
        if result.shortage or (result.state == "passed" and not result.expects_failure):
            return result.shortage
        evidence = attempt.output.ends() if result.evidence is None else result.evidence
        if result.state == "skipped" and _WANTS_MEMORY.search(evidence):
            return "memory"
        return shortage_in(evidence)

    def judge(self, attempt: Attempt, result: Result, shortage: Shortage, final: bool) -> Next:
        """With `final`, there is no time for another attempt."""
        name, retried = attempt.test.name, self._retried.get(attempt.test.name, 0)
        result = result._replace(note=self._request.hide(result.note)[:MAX_NOTE])
        if attempt.shared and not final and (shortage or result.state == "missing"):
            self.crowded[name] = shortage
            why = _LACKED[shortage] + " beside other tests" if shortage else "was not in its worker"
            self._log("AGAIN", attempt, f"it {why}, so it will run alone")
            return "alone"
        known = result.started and bool(result.aliases or self._tally.is_known(name))
        if result.state == "failed" and not known and not final and retried < self._request.source.retries:
            self._retried[name] = retried + 1
            self._log("RETRY", attempt, result.note)
            return "retry"
        flaky = result.state == "passed" and (result.flaky or retried > 0)
        if result.state == "skipped" and retried:
            result = Result("failed", "it failed, and then skipped its retry")
        word = "FLAKY" if flaky else "KNOWN" if known and result.state == "failed" else result.state.upper()
        self._log(word, attempt, result.note)
        self._settle(attempt, result, known, flaky)
        return "settled"

    def _settle(self, attempt: Attempt, result: Result, known: bool, flaky: bool) -> None:
        name, state = attempt.test.name, result.state
        detail = self._tally.shorten(f"{result.note}\n{attempt.output.ends()}".strip()) if state == "failed" else ""
        self.verdicts[name] = Verdict(result._replace(evidence=None), attempt.seconds, detail)
        if state == "missing":
            self.fault(f"the test {name} went missing: {result.note}")
        elif name not in self.choice.own:
            if state == "failed" and not known:
                self.fault(f"the fixture {name} failed")
        else:
            self._tally.add(state, name, *result.aliases, detail=detail, excusable=result.started)
            if state == "failed" and not known:
                self.failed.append(name)
                if not result.started:
                    self._not_started.append(name)
            if flaky:
                self._flaky.append(name)

    def _log(self, word: str, attempt: Attempt, note: str) -> None:
        self._session.say(f"{word:7} {attempt.test.name} ({attempt.seconds:.2f} s){': ' if note else ''}{note}")
        for piece in attempt.output.pieces():
            self._request.write(piece)

    def close(self, why_unfinished: str | None) -> tuple[Tests, list[str], dict[str, float]]:
        """The record, the reasons to fail, and each test's time."""
        choice, hide = self.choice, self._request.hide
        judged = {name for name, verdict in self.verdicts.items() if verdict.result.state != "missing"}
        unrun = [test.name for test in choice.tests if test.name not in self.verdicts]
        if unrun:
            self.fault(f"{count(len(unrun), 'test')} got no verdict{why_unfinished or ''}: {some(unrun)}")
        if listed := list(filter(self._tally.is_known, self._not_started)):
            self.fault(f"{NOT_STARTED}: {some(listed)}")
        whole = not (choice.part or self._request.shard)
        limits_skips = self._request.results and self._request.results.max_skipped
        if whole and not limits_skips and not self._tally.ran and not self._tally.faults and why_unfinished is None:
            self.fault("no test ran: all were skipped")
        seconds = {name: round(self.verdicts[name].seconds, 3) for name in sorted(judged & choice.own)}
        keys = {test.name: test.key for test in choice.tests}
        slowest = heapq.nlargest(SLOWEST, seconds, key=seconds.__getitem__)
        tests = self._tally.tests()._replace(
            failed_names=tuple(map(hide, self.failed)),
            not_started=tuple(map(hide, self._not_started)),
            flaky=tuple(map(hide, self._flaky)),
            slowest=tuple(Timed(hide(name), seconds[name]) for name in slowest),
            part=choice.part,
            left_out=choice.left_out,
            listed=len(choice.due),
            listing=fingerprint(choice.due),
            share=fingerprint(keys[name] for name in seconds),
        )
        for_shards = {
            keys[name]: 0.0 if self.verdicts[name].result.state == "skipped" else max(time, 0.001)
            for name, time in seconds.items()
            if hide(name) == name
        }
        return tests, self._tally.reasons(), for_shards
