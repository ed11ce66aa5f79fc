"""The tables of slow tests and of GPU use, as plain text for each format to escape."""

from typing import NamedTuple

from ci_gen.report.records import Results
from ci_gen.report.results import usage, words
from ci_gen.runtime.core.console import count


class Table(NamedTuple):
    title: str
    head: tuple[str, ...]
    rows: list[tuple[str, ...]]


def slowest_tests(results: Results, limit: int = usage.SLOWEST) -> Table:
    tests = usage.slowest_tests(results.jobs, limit)
    rows: list[tuple[str, ...]] = [(words.duration(test.seconds), test.name, test.job) for test in tests]
    return Table("Slowest tests", ("time", "test", "job"), rows)


def gpu_use(results: Results, limit: int) -> Table:
    """The jobs that left a GPU idle for longest come first."""
    records = sorted((job.record for job in results.jobs), key=usage.idle_gpu_seconds, reverse=True)
    rows: list[tuple[str, ...]] = [
        (record.id, words.duration(use.seconds), f"{use.busy_percent:.0f}%", words.peak_memory(use))
        for record in records
        if (use := record.gpu_use)
    ]
    title = "GPU use"
    if len(rows) > limit:
        title += f": the {limit} most idle of {count(len(rows), 'job')}"
    return Table(title, ("job", "held for", "busy", "peak memory"), rows[:limit])
