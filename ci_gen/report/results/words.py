"""The wording and layout that every format shares. All of it is plain text, for each format to escape."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from ci_gen.report.records import GREEN, STATES, Job, Results
from ci_gen.report.results import usage
from ci_gen.runtime.core.console import count, printable, some
from ci_gen.runtime.core.record import GpuUse, Sanitizer, StepRecord

GRID_COLUMNS = 8
MAX_LINE, MAX_COMMAND = 400, 4000
NO_PLAN = "There is no plan.json here, so a job that left no record goes unnoticed."
MARKS = {"good": "✓", "bad": "✗", "warn": "!", "muted": "-"}
_PARTS = {"affected": "the tests that the change affects", "failed": "the tests that had failed"}
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B")


def tone(state: str, advisory: bool = False) -> str:
    if state in GREEN:
        return "good"
    if state in ("skipped", "not-run"):
        return "muted"
    return "warn" if advisory or state in ("no-host", "held") else "bad"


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
        word = "Passed" if any(job.green for job in results.jobs) else "Nothing counted"
    elif tally["failed"] or tally["timed-out"] or results.shard_faults:
        word = "Failed"
    else:
        word = "Incomplete"
    parts = []
    for label, number in tally.items():
        aside = " (left out)" if skip_no_host and label == "no-host" else ""
        parts.append(f"{number:,} {label}{aside}")
    return "; ".join([f"{word}: {', '.join(parts)}", *_caveats(results)])


def _caveats(results: Results) -> Iterator[str]:
    if results.shard_faults:
        yield "shards did not run each test once"
    if partial := sum(job.partial for job in results.jobs):
        yield f"{count(partial, 'job')} ran only a part of the tests"
    if flaky := sum(len(job.flaky) for job in results.jobs):
        yield count(flaky, "flaky test")


def overall_tone(results: Results, skip_no_host: bool) -> str:
    if not results.passed(skip_no_host):
        return "bad"
    return "good" if any(job.green for job in results.jobs) else "warn"


def state(job: Job) -> str:
    return job.state + (" (advisory)" if job.record.advisory and not job.green else "")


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


def peak_memory(use: GpuUse) -> str:
    return f"{use.peak_memory_mb:,} of {use.memory_mb:,} MiB"


def gpu_use(job: Job) -> str:
    use = job.record.gpu_use
    return f"GPU {use.busy_percent:.0f}% busy, peak memory {peak_memory(use)}" if use else ""


def link(job: Job) -> str:
    """The address of the run that a reused job passed in, if it is safe to link to."""
    if not job.url.startswith(("https://", "http://")) or len(job.url) > MAX_LINE:
        return ""
    return quote(job.url, safe=":/?#=%", errors="replace")


def remarks(job: Job) -> Iterator[str]:
    """What deserves a look even in a job that passed."""
    if job.record.override:
        yield f"differs from its spec by {clip(job.record.override)}"
    if flaky := job.flaky:
        yield f"flaky, passed on a retry: {some([clip(name) for name in flaky], 10)}"
    if fixed := [clip(name) for step in job.record.steps if step.tests for name in step.tests.now_passing]:
        yield f"listed as known to fail, but passed: {some(fixed, 10)}"
    if bad := [attempt.state for attempt in job.earlier if attempt.state != "passed"]:
        yield f"other attempts: {some(list(bad))}"
    for step in job.record.steps:
        if step.tests and step.tests.part == "affected" and not (step.tests.listed or step.tests.left_out):
            yield f"step '{clip(step.name)}' ran no test, as the change affects none"
        elif step.tests and step.tests.part:
            left_out = count(step.tests.left_out, "test")
            yield f"step '{clip(step.name)}' ran only {_PARTS[step.tests.part]}, and left out {left_out}"
        if step.state == "skipped" and (step.action or step.reason):
            yield _skipped(step)
    if job.record.gpu_use and usage.hardly_used_gpu(job.record):
        yield _idle_gpu(job.record.gpu_use, usage.packs_tests(job.record))


def _skipped(step: StepRecord) -> str:
    name = step.name if step.action in ("", step.name) else f"{step.name} ({step.action})"
    return clip(f"{name} was skipped: {step.reason or 'only a workflow runs it'}")


def _idle_gpu(use: GpuUse, packs_tests: bool) -> str:
    if packs_tests:
        remedy = "build on a CPU host with `split`, or move the tests that need no GPU to a CPU suite"
    else:
        remedy = "run tests side by side with `tests`, or build on a CPU host with `split`"
    return f"held a GPU for {duration(use.seconds)} but hardly used it ({use.busy_percent:.0f}% busy); {remedy}"


def worst_first(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: (job.green, job.record.advisory, STATES.index(job.state)))


@dataclass(frozen=True)
class Grid:
    cells: list[tuple[str, ...]]  # the column heads, each as `axis=value` words
    rows: dict[str, list[Job | None]]


def _axes(job: Job) -> dict[str, str]:
    shard = job.record.shard
    return job.cell | {"shard": str(shard.number)} if shard else job.cell


def _columns(jobs: list[Job]) -> dict[tuple[str, ...], dict[str, Job]]:
    """Jobs that have the same axes, by cell and then by suite."""
    axes = list(_axes(jobs[0]))
    columns: dict[tuple[str, ...], dict[str, Job]] = defaultdict(dict)
    for job in jobs:
        values = _axes(job)
        column = columns[tuple(f"{axis}={values[axis]}" for axis in axes)]
        suite = job.id.partition(":")[0] if values else job.id
        row = job.id if suite in column else suite  # no job may hide another
        column[row] = job
    return columns


def grids(results: Results) -> Iterator[Grid]:
    """Suites by cells. Suites with the same axes share a grid, and a wide grid is split."""
    shapes: dict[frozenset[str], list[Job]] = defaultdict(list)
    for job in results.jobs:
        shapes[frozenset(_axes(job))].append(job)
    for jobs in shapes.values():
        columns = _columns(jobs)
        cells = list(columns)
        for start in range(0, len(cells), GRID_COLUMNS):
            part = cells[start : start + GRID_COLUMNS]
            suites = sorted({suite for cell in part for suite in columns[cell]})
            yield Grid(part, {suite: [columns[cell].get(suite) for cell in part] for suite in suites})
