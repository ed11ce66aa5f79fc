"""The wording and layout that every format shares. All of it is plain text, for each format to escape."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ci_gen.report.records import STATES, Job, Results
from ci_gen.runtime.core.cells import flatten
from ci_gen.runtime.core.console import count, printable, some
from ci_gen.runtime.core.record import Sanitizer, StepRecord

GRID_COLUMNS = 8
MAX_LINE, MAX_COMMAND = 400, 4000
NO_PLAN = "There is no plan.json here, so a job that left no record goes unnoticed."
MARKS = {"good": "✓", "bad": "✗", "warn": "!", "muted": "-"}
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B")


def tone(state: str, advisory: bool = False) -> str:
    if state == "passed":
        return "good"
    if state in ("skipped", "not-run"):
        return "muted"
    return "warn" if advisory or state == "no-host" else "bad"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 59.95:
        return f"{round(seconds, 2 if seconds < 1 else 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def without_colour(text: str) -> str:
    return _ESCAPES.sub("", text)


def clip(text: str, limit: int = MAX_LINE) -> str:
    """Outside text as one line of bounded length, without a terminal's colour codes."""
    text = without_colour(text).expandtabs()
    return printable(text[:limit]) + ("…" if len(text) > limit else "")


def lines(text: str, limit: int = MAX_LINE) -> list[str]:
    return [clip(line, limit) for line in text.rstrip().splitlines()]


def headline(results: Results, skip_no_host: bool) -> str:
    """`Failed: 2 failed, 1 no-host, 9 passed`."""
    if not results.jobs:
        return "Nothing to run: the plan has no jobs"
    tally = Counter(map(state, worst_first(results.jobs)))
    if results.passed(skip_no_host):
        word = "Passed" if tally["passed"] else "Nothing counted"
    else:
        word = "Failed" if tally["failed"] or tally["timed-out"] else "Incomplete"
    parts = []
    for label, number in tally.items():
        aside = " (left out)" if skip_no_host and label == "no-host" else ""
        parts.append(f"{number:,} {label}{aside}")
    return f"{word}: {', '.join(parts)}"


def overall_tone(results: Results, skip_no_host: bool) -> str:
    if not results.passed(skip_no_host):
        return "bad"
    return "good" if any(job.state == "passed" for job in results.jobs) else "warn"


def state(job: Job) -> str:
    return job.state + (" (advisory)" if job.record.advisory and job.state != "passed" else "")


def test_counts(steps: Iterable[StepRecord]) -> str:
    reports = [step.tests for step in steps if step.tests]
    totals = {
        "failed": sum(report.failed for report in reports),
        "passed": sum(report.passed for report in reports),
        "skipped": sum(report.skipped for report in reports),
        "known to fail": sum(report.known for report in reports),
    }
    parts = ", ".join(f"{number:,} {word}" for word, number in totals.items() if number)
    return f"tests: {parts or 'none'}" if reports else ""


def sanitizer(run: Sanitizer) -> str:
    if run.errors is None:
        return f"{clip(run.tool)}: {'no summary' if run.state == 'missing' else clip(run.state)}"
    unexplained = run.state != "passed" and not run.errors
    return f"{clip(run.tool)}: {count(run.errors, 'error')}" + (f" but {clip(run.state)}" if unexplained else "")


def counts(step: StepRecord) -> list[str]:
    return list(filter(None, [test_counts([step]), *map(sanitizer, step.sanitizers)]))


def findings(step: StepRecord) -> list[str]:
    return list(filter(None, [clip(step.reason), *counts(step)]))


def remarks(job: Job) -> Iterator[str]:
    """What deserves a look even in a job that passed."""
    if fixed := [clip(name) for step in job.record.steps if step.tests for name in step.tests.now_passing]:
        yield f"listed as known to fail, but passed: {some(fixed, 10)}"
    if bad := [attempt.state for attempt in job.earlier if attempt.state != "passed"]:
        yield f"other attempts: {some(list(bad))}"
    for step in job.record.steps:
        if job.state == "passed" and step.state == "skipped" and step.reason:
            yield clip(f"{step.name} was skipped: {step.reason}")


def worst_first(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: (job.state == "passed", job.record.advisory, STATES.index(job.state)))


@dataclass(frozen=True)
class Grid:
    cells: list[tuple[str, ...]]  # the column heads, each as `axis=value` words
    rows: dict[str, list[Job | None]]


def _columns(jobs: list[Job]) -> dict[tuple[str, ...], dict[str, Job]]:
    """Jobs that have the same axes, by cell and then by suite."""
    axes = list(flatten(jobs[0].record.matrix))
    columns: dict[tuple[str, ...], dict[str, Job]] = defaultdict(dict)
    for job in jobs:
        values = flatten(job.record.matrix)
        column = columns[tuple(f"{axis}={values[axis]}" for axis in axes)]
        suite = job.id.partition(":")[0] if job.record.matrix else job.id
        row = job.id if suite in column else suite  # no job may hide another
        column[row] = job
    return columns


def grids(results: Results) -> Iterator[Grid]:
    """Suites by cells. Suites with the same axes share a grid, and a wide grid is split."""
    shapes: dict[frozenset[str], list[Job]] = defaultdict(list)
    for job in results.jobs:
        shapes[frozenset(flatten(job.record.matrix))].append(job)
    for jobs in shapes.values():
        columns = _columns(jobs)
        cells = list(columns)
        for start in range(0, len(cells), GRID_COLUMNS):
            part = cells[start : start + GRID_COLUMNS]
            suites = sorted({suite for cell in part for suite in columns[cell]})
            yield Grid(part, {suite: [columns[cell].get(suite) for cell in part] for suite in suites})
