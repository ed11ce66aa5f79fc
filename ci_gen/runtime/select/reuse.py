"""Take out of a plan the cells whose result is already known. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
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


def givers(manifest: Manifest, suite: Suite) -> list[Suite]:
    """The suites from which it may receive something. An action that we do not know may fetch anything."""
    return [other for other in manifest.upstream(suite) if other.gives] if suite.takes or suite.caches else []


def rests_on_inputs(manifest: Manifest, suite: Suite) -> bool:
    """Do its inputs alone decide its result, and all that it may receive from the suites that it waits for?"""
    return suite.reuse == "inputs" and all(it.reuse == "inputs" and not it.partial for it in givers(manifest, suite))


def apply(manifest: Manifest, plan: Plan, results: Mapping[CellKey, Result], keep_failures: bool = False) -> Plan:
    """A cell that failed runs again, unless `keep_failures`: then the run is red already, and nothing starts."""
    cells = by_cell(plan.jobs)
    known = {key: result for key, result in results.items() if key in cells and (result.passed or keep_failures)}
    unknown = {name for name, _ in cells.keys() - known.keys()}
    fed_anew = {name for name in {name for name, _ in known} if _may_receive_other(manifest, name, unknown)}
    known = {key: result for key, result in known.items() if key[0] not in fed_anew}
    is_red = any(not result.passed and manifest.suites[name].blocks for (name, _), result in known.items())
    if not is_red:
        needed = _needed(manifest, unknown | fed_anew, {name for name, _ in known})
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


def _may_receive_other(manifest: Manifest, name: str, running: Set[str]) -> bool:
    """Is a suite about to run that may give this one something else than before, on the same inputs?"""
    return any(
        other.id in running and (other.reuse != "inputs" or other.partial or other.conditional or other.tiers)
        for other in givers(manifest, manifest.suites[name])
    )


def _needed(manifest: Manifest, running: Iterable[str], known: Set[str]) -> set[str]:
    """The suites that must really run, because one that runs needs more of them than that they passed."""
    clean_ups = _clean_ups(manifest, known)
    needed: set[str] = set()
    queue = list(running)
    for name in queue:
        suite = manifest.suites[name]
        needs_all = suite.takes or suite.inherits or suite.follows_skips
        before = [other.id for other in manifest.upstream(suite) if other.gives or needs_all]
        for other in [*before, *clean_ups.get(name, ())]:
            if other not in needed:
                needed.add(other)
                queue.append(other)
    return needed


def _clean_ups(manifest: Manifest, names: Set[str]) -> dict[str, list[str]]:
    """By suite, those that take from it whatever happens, as to give back a runner that it has rented."""
    found: dict[str, list[str]] = {}
    for suite in (manifest.suites[name] for name in names):
        if suite.takes and suite.conditional and not suite.follows_skips:
            for giver in givers(manifest, suite):
                found.setdefault(giver.id, []).append(suite.id)
    return found
