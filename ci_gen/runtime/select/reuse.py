"""Take out of a plan the cells whose result is already known. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .manifest import Manifest, Suite
from .plan import Job, Omitted, Plan

# A suite and a cell's number. A cell's build and shards are reused together or not at all.
CellKey = tuple[str, int]


class Result(NamedTuple):
    """The newest verdict on a cell with the present inputs."""

    passed: bool
    where: str  # a run's address, or a folder


def by_cell(jobs: Iterable[Job]) -> dict[CellKey, list[Job]]:
    cells: dict[CellKey, list[Job]] = {}
    for job in jobs:
        cells.setdefault((job.suite.id, job.number), []).append(job)
    return cells


def rests_on_inputs(manifest: Manifest, suite: Suite) -> bool:
    """Do its inputs alone decide its result, and all that it may receive from the suites that it waits for?"""
    givers = (other for other in _upstream(manifest, suite) if other.gives)
    return suite.reuse == "inputs" and all(other.reuse == "inputs" and not other.partial for other in givers)


def apply(manifest: Manifest, plan: Plan, results: Mapping[CellKey, Result], keep_failures: bool = False) -> Plan:
    """A cell that failed runs again, unless `keep_failures`: then the run is red already, and nothing starts."""
    cells = by_cell(plan.jobs)
    known = {key: result for key, result in results.items() if key in cells and (result.passed or keep_failures)}
    is_red = any(not result.passed and manifest.suites[name].blocks for (name, _), result in known.items())
    if not is_red:
        needed = _needed(manifest, {name for name, _ in cells.keys() - known.keys()})
        known = {key: result for key, result in known.items() if key[0] not in needed}
    jobs, reused, left_out = [], [], []
    for job in plan.jobs:
        result = known.get((job.suite.id, job.number))
        if result and result.passed:
            reused.append(Omitted(job, "passed", result.where))
        elif result:
            left_out.append(Omitted(job, "failed", result.where))
        elif is_red:
            left_out.append(Omitted(job, "blocked", ""))
        else:
            jobs.append(job)
    return plan._replace(jobs=jobs, reused=reused, left_out=[*left_out, *plan.left_out])


def _needed(manifest: Manifest, running: Iterable[str]) -> set[str]:
    """The suites that must really run, because one that runs needs more of them than that they passed."""
    needed: set[str] = set()
    queue = list(running)
    for name in queue:
        suite = manifest.suites[name]
        # GitHub skips a job with an `if` of its own when any job before it was skipped.
        needs_all = suite.takes or any(stage.conditional for stage in suite.stages)
        for other in _upstream(manifest, suite):
            if other.id not in needed and (other.gives or needs_all):
                needed.add(other.id)
                queue.append(other.id)
    return needed


def _upstream(manifest: Manifest, suite: Suite) -> Iterator[Suite]:
    seen, queue = set(), [suite]
    for member in queue:
        for other in manifest.awaited(member):
            if other.id not in seen:
                seen.add(other.id)
                queue.append(other)
                yield other
