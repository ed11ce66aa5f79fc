"""Where a run's hardware time went: its slowest tests, and how much each job used its GPUs."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from ci_gen.report.records import Job
from ci_gen.runtime.core.record import Record

SLOWEST = 10
# A job hardly used its GPUs if they were less busy than this. In a shorter time there is little to save.
IDLE_PERCENT, IDLE_SECONDS = 20, 30


class SlowTest(NamedTuple):
    job: str
    step: str
    name: str
    seconds: float


def slowest_tests(jobs: Iterable[Job], limit: int = SLOWEST) -> list[SlowTest]:
    tests = (
        SlowTest(job.id, step.name, test.name, test.seconds)
        for job in jobs
        for step in job.record.steps
        if step.tests
        for test in step.tests.slowest
    )
    return heapq.nlargest(limit, tests, key=lambda test: test.seconds)


def hardly_used_gpu(record: Record) -> bool:
    use = record.gpu_use
    return use is not None and use.busy_percent < IDLE_PERCENT and use.seconds >= IDLE_SECONDS


def idle_gpu_seconds(record: Record) -> float:
    use = record.gpu_use
    return use.seconds * (1 - use.busy_percent / 100) if use else 0


def packs_tests(record: Record) -> bool:
    """Whether a step has `tests`, and so already runs them side by side."""
    return any(step.tests.listed for step in record.steps if step.tests)
