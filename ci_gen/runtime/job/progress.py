"""What a job prints around its steps: headings by hand; folds, annotations and a summary in Actions."""

from __future__ import annotations

import sys

from ..core import actions
from ..core.console import markdown, printable, some
from ..core.record import Record, StepRecord

TAIL_LINES = 15
TESTS_SHOWN = 3


def say(line: str) -> None:
    print(printable(line).replace("##[", "## ["), flush=True)


class Section:
    """One step's part of the console. In Actions it is a fold, in which the runner obeys no command."""

    def __init__(self, name: str) -> None:
        self._open, self._resume, self._at_line_start = True, "", True
        if actions.in_actions():
            stop, self._resume = actions.inert()
            print(actions.command("group", name), stop, sep="\n", flush=True)
        else:
            say(f"==> {name}")

    def show(self, data: bytes) -> None:
        if self._open and data:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
            self._at_line_start = data.endswith(b"\n")

    def mask(self, secret: str) -> None:
        """Have the runner hide it too, as actions may print it."""
        if self._open and self._resume:
            self.show(b"" if self._at_line_start else b"\n")
            stop, resume = actions.inert()
            print(self._resume, actions.add_mask(secret), stop, sep="\n", flush=True)
            self._resume = resume

    def close(self) -> None:
        self._open = False
        if self._resume:
            print(self._resume, "::endgroup::", sep="\n", flush=True)


def step_ended(step: StepRecord) -> None:
    failures = [failure for failure in step.tests.failures if failure.detail] if step.tests else []
    if step.state == "timed-out" or (step.broke and actions.in_actions() and not failures):
        _quote(f"The last output of '{step.name}':", step.tail)
    for failure in failures[:TESTS_SHOWN]:
        _quote(f"The output of {failure.name}:", failure.detail)
    if step.tests and step.tests.flaky:
        _announce("warning", f"flaky, and passed on a retry: {some(list(step.tests.flaky), 20)}", step.name)
    if step.tests and step.tests.now_passing:
        fixed = some(list(step.tests.now_passing), 20)
        _announce("warning", f"now passing, so remove from `known-failures`: {fixed}", step.name)


def _quote(title: str, output: str) -> None:
    say(title)
    for line in output.split("\n")[-TAIL_LINES:] if output else ["(none)"]:
        say(f"| {line.expandtabs()}")


def job_ended(record: Record, folder: str) -> None:
    verdict = f"{record.id} {record.state}"
    if record.state == "passed":
        skipped = [step.name for step in record.steps if step.action and step.reason and step.state == "skipped"]
        without = f", without these steps, which only a workflow runs: {some(skipped, 10)}" if skipped else ""
        say(f"{verdict} in {(record.ended or 0) - (record.started or 0):.1f} s{without}")
    else:
        _announce("error", record.reason, verdict)
        say(f"To reproduce: {record.reproduce}")
    if actions.in_actions():
        actions.append("GITHUB_STEP_SUMMARY", "\n".join(_summary(record, verdict)))
    else:
        say(f"Record and logs: {folder}")


def _summary(record: Record, verdict: str) -> list[str]:
    lines = [f"### {markdown(verdict)}", "", markdown(record.reason), ""]
    lines += ["| Step | State | Seconds | Tests |", "|---|---|--:|---|"]
    for step in record.steps:
        seconds = "" if step.seconds is None else f"{step.seconds:.1f}"
        lines.append(f"| {markdown(step.name)} | {step.state} | {seconds} | {', '.join(_counts(step))} |")
    if record.cache:
        lines += ["", f"Compiler cache: {record.cache.hits} hits, {record.cache.misses} misses"]
    if record.gpu_use:
        use = record.gpu_use
        lines += ["", f"GPUs: {use.busy_percent:.0f}% busy, at most {use.peak_memory_mb:,} of {use.memory_mb:,} MiB"]
    if record.state != "passed":
        lines += ["", "To reproduce:", "", f"    {printable(record.reproduce)}"]
    return lines


def _counts(step: StepRecord) -> list[str]:
    counts = {}
    if tests := step.tests:
        counts = {"passed": tests.passed, "failed": tests.failed, "known": tests.known, "skipped": tests.skipped}
        counts.update({"flaky": len(tests.flaky), "left out": tests.left_out})
    runs = [f"{run.tool} {run.state}" for run in step.sanitizers]
    return [*(f"{number} {word}" for word, number in counts.items() if number), *runs]


def _announce(level: str, message: str, title: str) -> None:
    if actions.in_actions():
        print(actions.command(level, message, title=title), flush=True)
    else:
        say(f"{title}: {message}")
