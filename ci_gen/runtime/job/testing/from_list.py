"""Tests that a command lists, one a line. Each is a run of the step's commands."""

from __future__ import annotations

import os
import shutil
import tempfile

from ..output import TooSlow, read_in_time
from ..step import unexcused
from ..verdicts import Verdicts
from .model import Fault, Listing, Result, Test
from .session import Child, Session, ending, was_killed
from .worker import Attempt, Boss, Seat, Worker

NONE_RAN = "no test ran"  # which fails a step, but is only a skip for one of its tests
NOT_STARTED = (126, 127)  # the shell's statuses for a program that cannot be run or found; the loader's too


class ListSource:
    def __init__(self, session: Session) -> None:
        self._session = session

    def list_tests(self, seat: Seat, boss: Boss) -> tuple[Listing, list[Worker]]:
        printed = self._session.output_of(self._session.request.source.arguments, "listing the tests")
        if b"\0" in printed:
            raise Fault("the list of tests has a NUL: print one test a line")
        names = [os.fsdecode(line) for line in printed.splitlines() if line.strip()]
        return Listing([Test(name) for name in dict.fromkeys(names)]), []

    def worker(self, seat: Seat, boss: Boss) -> Worker:
        return ListWorker(self._session, seat, boss)

    def finish(self, whole: bool) -> None:
        pass


class ListWorker(Worker):
    def run(self, tests: list[Test]) -> None:
        (test,) = tests
        attempt = self.begin(test)
        marks = tempfile.mkdtemp(dir=self.session.place.scratch)
        os.chmod(marks, 0o777)  # a container may have another user; the scratch folder guards it

        def ended(status: int) -> None:
            self.state, self.child = "idle", None
            self.end(attempt, self._judge(attempt, status, marks)._replace(started=status not in NOT_STARTED))
            shutil.rmtree(marks)

        env = {**self.environment(), "CI_TEST": test.name}
        self.state = "busy"
        argv = [*self.session.request.each, "bash", marks]
        self.child = Child(self.session, argv, env, attempt.output.write, ended)

    def _judge(self, attempt: Attempt, status: int, marks: str) -> Result:
        request, results = self.session.request, self.session.request.results
        by_status = Result("passed")
        if status:
            by_status = Result("failed", ending(status), "memory" if was_killed(status) else "")
        if not results or not (results.passed or results.tap):
            return by_status
        verdicts = Verdicts(results, [], request.known_failures, request.hide)
        try:
            for lines in attempt.output.lines():
                read_in_time([verdicts.read], lines)
        except TooSlow as error:
            raise Fault(str(error)) from None
        verdicts.finish()
        found, reasons = verdicts.tests(), verdicts.reasons()
        if found.known and not found.failed:
            doubt = "; ".join(reasons or unexcused(status, results, marks))
            return Result("failed", doubt, by_status.shortage, aliases=() if doubt else found.known_failures)
        if status:
            return by_status
        if found.skipped and not found.passed and not found.known and all(why.startswith(NONE_RAN) for why in reasons):
            return Result("skipped")
        if found.failed:
            return Result("failed", "its output says so")
        return Result("failed", "; ".join(reasons)) if reasons else by_status
