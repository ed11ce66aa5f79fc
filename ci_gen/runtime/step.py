"""Run one step of a job, and judge it."""

from __future__ import annotations

import os
import re
import signal
import time
from typing import NamedTuple

from . import sanitizer
from .cells import Cell, flatten, variable
from .console import count
from .manifest import Data
from .output import Output
from .process import Outcome, Supervisor
from .record import new_step

_LOWEST_CRASH = 124  # from here, exit statuses are timeout's, the shell's or a signal's


class Shell(NamedTuple):
    """Where a script's functions run."""

    supervisor: Supervisor
    script: str
    root: str
    cell: Cell
    env: dict[str, str]

    def call(self, *words: str) -> list[str]:
        return ["bash", self.script, "--call", *words]

    def environment(self) -> dict[str, str]:
        inherited = {key: value for key, value in self.env.items() if not key.startswith("MATRIX_")}
        cell = {variable(axis): value for axis, value in flatten(self.cell).items()}
        return {**inherited, **cell, "PWD": self.root}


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
        env, sink = shell.environment(), self.output.write
        outcome = shell.supervisor.run(argv, shell.root, env, sink, self.deadline, silence and silence * 60)
        self.output.finish()
        if outcome.stopped == "cancelled":
            self.fail(["it was cancelled"], "cancelled")
        elif outcome.stopped:
            why = f"ran past {self.limit}" if outcome.stopped == "time" else f"printed nothing for {silence:g}"
            self.fail([f"it {why} minutes"], "timed-out")
        self.record["exit"] = self.record["exit"] or outcome.exit
        return outcome

    def run(self, shell: Shell, wrapper: list[str] | None = None) -> Outcome:
        step, sources, active, tests = self.step, [], None, None
        if "results" in step:
            from . import verdicts

            tests = verdicts.Tests(self.suite["known_failures"])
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
        if not outcome.stopped:
            found = [*(tests.reasons() if tests else ()), *(active.reasons() if active else ())]
            excused = bool(tests and tests.counts["known"] and not found)
            self.fail([self.output.fault] if self.output.fault else found + self._exit_reasons(outcome.exit, excused))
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
            elif verdict["state"] != "passed":
                self.fail(
                    [
                        f"{tool} gave no summary, so nothing was checked"
                        if verdict["errors"] is None
                        else f"{tool} failed"
                    ]
                )

    def finish(self, log: str) -> Data:
        tail = "" if self.passing else self.output.tail()
        return {**self.record, "seconds": round(time.monotonic() - self.started, 3), "log": log, "tail": tail}

    def _exit_reasons(self, exit: int | None, excused: bool) -> list[str]:
        """Known failures excuse a driver's exit status, but not a crash, nor commands that it kept from running."""
        if not exit:
            return []
        if exit < 0:
            return [f"it was killed: {signal.strsignal(-exit)}"]
        if not excused or exit >= _LOWEST_CRASH:
            return [f"exit status {exit}"]
        if self.step["one_command"]:
            return []
        return [f"exit status {exit}: known failures excuse it only in a step of one command, so split this step"]


def log_name(number: int, name: str) -> str:
    return f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:40] or 'step'}"
