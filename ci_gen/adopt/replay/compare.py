"""Which jobs of one replay another no longer runs, and why."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from ci_gen.adopt.replay.tally import Replay, host_names
from ci_gen.runtime.core.cells import flatten
from ci_gen.runtime.select.plan import Job, Plan

# Those that may lose most come first.
CAUSES = {
    "unselected": "not selected",
    "tier": "left out by a tier",
    "unchanged": "only other cells were redefined",
    "offline": "its host is offline",
    "ignored": "only ignored files changed",
    "covered": "covered by another suite",
}

_Keys = dict[tuple[str, int], tuple[Hashable, frozenset[tuple[str, str]]]]  # by suite and cell: group and values


@dataclass(frozen=True)
class Dropped:
    job: Job
    cause: str


def dropped(new: Replay, old: Replay) -> list[list[Dropped]]:
    """By change, the old jobs that have no counterpart.

    A counterpart has the job's matrix values, and is in the suite of the same name or, if the new rules have none, in
    another suite that only they have, on the same host.
    """
    sides = [side.policy.manifest.suites for side in (new, old)]
    hosts = [host_names(side.policy, new.policy) for side in (new, old)]
    varying = set()  # hand-written matrices often hold constants, such as the component's name
    for suite in (suite for side in sides for suite in side.values()):
        cells = [flatten(cell) for cell in suite.cells]
        varying |= {axis for cell in cells for axis, _ in cell.items() ^ cells[0].items()}
    keys: list[_Keys] = [
        {
            (name, number): (
                name if name in sides[0] and name in sides[1] else (host[suite.stages[-1].host],),
                frozenset(item for item in flatten(cell).items() if item[0] in varying),
            )
            for name, suite in side.items()
            for number, cell in enumerate(suite.cells)
        }
        for side, host in zip(sides, hosts, strict=True)
    ]
    return [_dropped(after, before, *keys) for after, before in zip(new.plans, old.plans, strict=True)]


def _is_a_cell(job: Job) -> bool:
    """One job stands for each cell."""
    return not job.stage.builds and job.shard <= 1


def _dropped(after: Plan, before: Plan, new_keys: _Keys, old_keys: _Keys) -> list[Dropped]:
    left_out = [(out.job, out.cause) for out in after.left_out if _is_a_cell(out.job)]
    offers = defaultdict(list)
    for job, cause in [*((job, "") for job in after.jobs if _is_a_cell(job)), *left_out]:
        group, values = new_keys[job.suite.id, job.number]
        offers[group].append((values, cause))
    otherwise = "ignored" if after.changed and after.changed == after.ignored else "unselected"
    result = []
    for job in (job for job in before.jobs if _is_a_cell(job)):
        group, values = old_keys[job.suite.id, job.number]
        free = offers[group]
        match = next((at for at, (offered, _) in enumerate(free) if values <= offered), None)
        if cause := otherwise if match is None else free.pop(match)[1]:
            result.append(Dropped(job, cause))
    return result
