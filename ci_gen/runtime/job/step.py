"""Run one step of a job, and judge it."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.console import count
from ..core.record import StepRecord, StepState, Tests
from .definition import Definition, Results, Step
from .output import Output
from .process import FILTER_SILENCE_S, Limits, Outcome, Stopped
from .shell import Shell

if TYPE_CHECKING:
    from .verdicts import Verdicts


class StepRun:
    """`run` may be called several times, as for each sanitizer. All must pass, within the step's one limit."""

    def __init__(self, definition: Definition, step: Step, output: Output, stem: str, job_deadline: float) -> None:
        """`stem` is the path of its files, less their endings."""
        self.definition, self.step, self.output, self.stem = definition, step, output, stem
        self.record = StepRecord(step.name, "passed", log=os.path.basename(stem) + ".log")
        self._started = time.monotonic()
        deadline = self._started + step.timeout_minutes * 60 if step.timeout_minutes else job_deadline
        self._own_limit = deadline < job_deadline
        silence_s = step.silence_minutes * 60 if step.silence_minutes else None
        self.limits = Limits(min(deadline, job_deadline), silence_s, judged=bool(step.results or step.active))
        self._late: Verdicts | None = None

    @property
    def passing(self) -> bool:
        return self.record.state == "passed"

    def fail(self, reasons: Sequence[str], state: StepState = "failed") -> None:
        if reasons:
            reason = "; ".join(filter(None, dict.fromkeys([self.record.reason, *reasons])))
            self.record = self.record._replace(state=state, reason=self.output.masks.hide_text(reason))

    def note_stop(self, stopped: Stopped) -> None:
        if stopped == "cancelled":
            self.fail(["it was cancelled"], "cancelled")
        elif stopped == "silence":
            self.fail([f"it printed nothing for {self.step.silence_minutes:g} minutes"], "timed-out")
        elif stopped == "time" and self._own_limit:
            self.fail([f"it ran past {self.step.timeout_minutes:g} minutes"], "timed-out")
        elif stopped == "time":
            self.fail([f"it ran past the job's limit of {self.definition.timeout_minutes:g} minutes"], "timed-out")
        elif stopped == "filter":
            self.fail([f"a filter still held its output {FILTER_SILENCE_S:g} s after its last command; `wait` for it"])

    def note_tests(self, tests: Tests) -> None:
        if not (self.record.tests and self.record.tests.failed):
            self.record = self.record._replace(tests=tests)

    def execute(self, shell: Shell, argv: Sequence[str], step: Step | None = None) -> Outcome:
        """`step` is the one whose variables it gets, if not this one."""
        outcome = shell.run(argv, step or self.step, self.output.write, self.limits)
        self.output.end_line()
        self.note_stop(outcome.stopped)
        if not outcome.stopped and not shell.reached("ready"):
            self.fail(["the shell ended in the set-up, before the step's commands"])
        self.record = self.record._replace(exit=self.record.exit or outcome.exit)
        return outcome

    def run(self, shell: Shell, wrapper: Sequence[str] = ()) -> Outcome:
        """Run the step's commands once. An exit status that known failures explain comes back as 0."""
        step, active = self.step, None
        verdicts = self._verdicts(step.results, shell) if step.results else None
        if step.active:
            from .verdicts.active import Active

            active = Active(step.active, self.output.masks.hide_text)
        self.output.readers = [reader.read for reader in (verdicts, active) if reader]
        watched = ["ci_watch"] if step.results and self.definition.known_failures else []
        argv = shell.call(*watched, f"step_{step.number}")
        outcome = self.execute(shell, shell.call(*wrapper, *argv) if wrapper else argv)
        self._listen_on(shell)
        if verdicts:
            verdicts.finish(cut_off=bool(outcome.stopped))
            self.note_tests(verdicts.tests())
            self.fail(too_many_skips(verdicts.tests(), step.results))
        if outcome.stopped:
            return outcome
        if self.output.fault:
            self.fail([self.output.fault])
            return outcome
        self.fail([*(verdicts.reasons() if verdicts else ()), *(active.reasons() if active else ())])
        if step.results and verdicts and verdicts.tests().known and self.passing:
            self.fail(unexcused(outcome.exit, step.results, shell.folder))
            return Outcome(0) if self.passing else outcome
        self.fail(exit_reasons(outcome.exit))
        return outcome

    def _verdicts(self, results: Results, shell: Shell) -> Verdicts:
        from .verdicts import Verdicts

        folders = [os.path.join(shell.root, self.step.working_directory), shell.root]
        return Verdicts(results, folders, self.definition.known_failures, self.output.masks.hide_text)

    def _listen_on(self, shell: Shell) -> None:
        """What the step left running may yet report a failure."""
        results = self.step.results
        self._late = self._verdicts(results._replace(junit=(), name=""), shell) if results else None
        self.output.readers = [self._late.read] if self._late else []

    def sanitize(self, shell: Shell) -> None:
        from . import sanitizer

        for tool, options in self.step.sanitize.items():
            log = f"{self.stem}.{tool}.log"
            self.output.say(f"--- {sanitizer.PROGRAM} --tool {tool}")
            outcome = self.run(shell, sanitizer.command(tool, list(options), log))
            verdict = sanitizer.judge(tool, log, outcome.exit)
            self.output.masks.hide_file(log)
            self.record = self.record._replace(sanitizers=(*self.record.sanitizers, verdict))
            if outcome.stopped:
                return
            if verdict.errors:
                self.fail([f"{tool} found {count(verdict.errors, 'error')} (see {verdict.log})"])
            elif verdict.errors is None:
                self.fail([f"{tool} gave no summary, so nothing was checked"])

    def finish(self) -> StepRecord:
        seconds = round(time.monotonic() - self._started, 3)
        self.record = self.record._replace(seconds=seconds, tail="" if self.passing else self.output.tail())
        return self.record

    def close(self) -> StepRecord:
        """Once all that the job started has ended."""
        self.output.close()
        if self._late and self.passing:
            self._late.finish(cut_off=True)
            late = self._late.tests()
            if late.failed:
                self.fail([f"after the step had ended, a process that it left reported {late.failures[0].name} failed"])
                self.record = self.record._replace(tail=self.output.tail())
        return self.record


def exit_reasons(status: int | None) -> list[str]:
    if not status:
        return []
    return [f"it was killed: {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"]


def unexcused(status: int | None, results: Results, folder: str) -> list[str]:
    """Why commands fail though they showed only known failures. `folder` has the marks that `ci_watch` left."""
    marks = os.listdir(folder)
    if "fail-fast" in marks:
        return ["the driver is told to stop at a failure, so a known one may keep other tests from running"]
    if not status:
        return []
    if status != results.failure_status:
        hint = "; if that only means that tests failed, say so with `failure-status` in `results`"
        return [reason + hint if status > 0 else reason for reason in exit_reasons(status)]
    if "cut-short" in marks or "complete" not in marks:
        doubt = "may be another command's, or have kept later ones from running"
        return [f"exit status {status} {doubt}; give the test driver a step of its own"]
    return []


def too_many_skips(tests: Tests, results: Results | None) -> list[str]:
    if not results or not results.max_skipped:
        return []
    total, limit = tests.passed + tests.failed + tests.known + tests.skipped, results.max_skipped
    allowed = total * float(limit[:-1]) / 100 if limit.endswith("%") else int(limit)
    if tests.skipped <= allowed:
        return []
    return [f"{tests.skipped:,} of {count(total, 'test')} skipped, and `max-skipped` allows {limit}"]


def log_name(position: int, name: str) -> str:
    return f"{position}-{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:40] or 'step'}"
