"""Run one step of a job, and judge it."""

from __future__ import annotations

import os
import re
import shlex
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from ..core.cells import Cell, flatten, variable
from ..core.console import count
from ..core.manifest import Data
from . import sanitizer
from .output import Output
from .process import Outcome, Supervisor
from .record import new_step


class Shell(NamedTuple):
    """Where a script's functions run."""

    supervisor: Supervisor
    script: str
    root: str
    cell: Cell
    env: dict[str, str]  # the runtime's variables, which no set-up or module can change
    ready: str  # the file that the script makes once its set-up is through

    def call(self, *words: str) -> list[str]:
        return ["bash", self.script, "--call", *words]

    def run(
        self, argv: list[str], sink: Callable[[bytes], None], deadline: float, silence_s: float | None = None
    ) -> Outcome:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("MATRIX_")}
        own = {**self.env, **{variable(axis): value for axis, value in flatten(self.cell).items()}}
        keep = shlex.join(["export", *(f"{key}={value}" for key, value in own.items())])
        env = {**inherited, **own, "PWD": self.root, "CI_KEEP": keep, "CI_READY": self.ready}
        if os.path.exists(self.ready):
            os.unlink(self.ready)
        return self.supervisor.run(argv, self.root, env, sink, deadline, silence_s)


class StepRun:
    """`run` may be called several times, as for each sanitizer. All must pass, within the step's one limit."""

    def __init__(self, suite: Data, number: int, output: Output, job_deadline: float) -> None:
        self.suite, self.number, self.output = suite, number, output
        self.step = suite["steps"][number - 1]
        self.record = new_step(self.step["name"], "passed")
        self.started = time.monotonic()
        minutes = self.step.get("timeout_minutes")
        self.deadline = min(job_deadline, self.started + minutes * 60) if minutes else job_deadline
        self.limit = (
            f"the job's limit of {suite['timeout_minutes']:g}" if self.deadline == job_deadline else f"{minutes:g}"
        )

    @property
    def passing(self) -> bool:
        return bool(self.record["state"] == "passed")

    def fail(self, reasons: list[str], state: str = "failed") -> None:
        if reasons:
            self.record["state"] = state
            self.record["reason"] = "; ".join(filter(None, dict.fromkeys([self.record["reason"], *reasons])))

    def execute(self, shell: Shell, argv: list[str]) -> Outcome:
        silence = self.step.get("silence_minutes")
        outcome = shell.run(argv, self.output.write, self.deadline, silence and silence * 60)
        self.output.finish()
        if outcome.stopped == "cancelled":
            self.fail(["it was cancelled"], "cancelled")
        elif outcome.stopped:
            why = f"ran past {self.limit}" if outcome.stopped == "time" else f"printed nothing for {silence:g}"
            self.fail([f"it {why} minutes"], "timed-out")
        elif not os.path.exists(shell.ready):
            self.fail(["the shell ended in the set-up, before the step's commands"])
        self.record["exit"] = self.record["exit"] or outcome.exit
        return outcome

    def run(self, shell: Shell, wrapper: list[str] | None = None) -> Outcome:
        """Run the step's commands once. An exit status that known failures explain comes back as 0."""
        step, sources, active, tests = self.step, [], None, None
        if "results" in step:
            from . import verdicts
            from .tally import Tests

            tests = Tests(self.suite["known_failures"])
            folders = [os.path.join(shell.root, step.get("working_directory", "")), shell.root]
            sources = verdicts.sources(step["results"], folders, tests)
        if "active" in step:
            from .active import Active

            active = Active(step["active"])
        self.output.readers = [reader.read for reader in [*sources, active] if reader]
        argv = shell.call(f"step_{self.number}")
        outcome = self.execute(shell, shell.call(*wrapper, *argv) if wrapper else argv)
        self.output.readers = []
        for source in () if outcome.stopped else sources:
            source.finish()
        if tests and not (self.record["tests"] or {}).get("failed"):
            self.record["tests"] = tests.describe()
        if outcome.stopped:
            return outcome
        found = [*(tests.reasons() if tests else ()), *(active.reasons() if active else ())]
        only_known = bool(tests and tests.counts["known"] and not found)
        if only_known and outcome.exit == step["results"].get("failure_status"):
            outcome = Outcome(0)
        self.fail([self.output.fault] if self.output.fault else found + _exit_reasons(outcome.exit, only_known))
        return outcome

    def sanitize(self, shell: Shell, stem: str) -> None:
        for tool, options in self.step["sanitize"].items():
            log = f"{stem}.{tool}.log"
            self.output.say(f"--- {sanitizer.PROGRAM} --tool {tool}")
            outcome = self.run(shell, sanitizer.command(tool, options, log))
            verdict = sanitizer.judge(tool, log, outcome.exit)
            self.record["sanitizers"].append(verdict)
            if outcome.stopped:
                return
            if verdict["errors"]:
                self.fail([f"{tool} found {count(verdict['errors'], 'error')} (see {verdict['log']})"])
            elif verdict["errors"] is None:
                self.fail([f"{tool} gave no summary, so nothing was checked"])

    def finish(self, log: str) -> Data:
        record, hide = self.record, self.output.masks.hide_text
        for failure in (record["tests"] or {}).get("failures", ()):  # a report is not read through the output
            failure.update(name=hide(failure["name"]), detail=hide(failure["detail"]))
        seconds, tail = round(time.monotonic() - self.started, 3), "" if self.passing else self.output.tail()
        return {**record, "reason": hide(record["reason"]), "seconds": seconds, "log": log, "tail": tail}


def _exit_reasons(exit: int | None, only_known: bool) -> list[str]:
    if exit and exit < 0:
        return [f"it was killed: {signal.strsignal(-exit)}"]
    hint = "; if that only means that tests failed, say so with `failure-status` in `results`" * only_known
    return [f"exit status {exit}{hint}"] if exit else []


def log_name(number: int, name: str) -> str:
    return f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:40] or 'step'}"
