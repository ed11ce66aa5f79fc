"""The report's tables as plain text cells, for the terminal and the page alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from ci_gen.report.results.words import duration
from ci_gen.report.timeline.analysis import Runner, Timeline
from ci_gen.report.timeline.model import Pool, label_text
from ci_gen.runtime.core.console import count

HOSTED = "hosted by GitHub"


@dataclass(frozen=True)
class Table:
    title: str
    text_columns: int  # the columns after these hold numbers
    head: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def pool_name(pool: Pool | None) -> str:
    return label_text(pool.labels) if pool else HOSTED


def by_pool(timeline: Timeline) -> dict[str, list[Runner]]:
    pools: dict[frozenset[str] | None, list[Runner]] = defaultdict(list)
    for runner in timeline.runners:
        pools[runner.pool.labels if runner.pool else None].append(runner)
    names = [pool_name(runners[0].pool) for runners in pools.values()]
    if len(set(names)) < len(names):  # two differ only in the `self-hosted` label
        names = [", ".join(sorted(labels)) if labels else name for labels, name in zip(pools, names, strict=True)]
    return dict(zip(names, pools.values(), strict=True))


def figures(timeline: Timeline) -> list[tuple[str, str, str]]:
    """Each headline figure as its name, value and meaning."""
    area = "the self-hosted work, shared out perfectly" if timeline.pools else "no job ran on a self-hosted runner"
    if timeline.bottleneck.area_bound is not None:
        area += f"; {duration(timeline.bottleneck.area_bound)} with one more runner"
    ran = f"{count(len(timeline.tasks), 'job')} on {count(len(timeline.runners), 'runner')}"
    chain = f"the longest chain of dependencies, {count(len(timeline.critical_path), 'job')}"
    waits = timeline.waits
    typical = f"for a runner; the median is {duration(median(waits))}" if waits else "no job says when it was queued"
    return [
        ("makespan", duration(timeline.makespan), f"first start to last end, {ran}"),
        ("area bound", duration(timeline.area_bound), area),
        ("critical path", duration(timeline.critical_seconds), chain),
        ("longest wait", duration(max(waits)) if waits else "unknown", typical),
    ]


def tables(timeline: Timeline) -> list[Table]:
    chain = [
        (task.name, task.runner, duration(task.start - timeline.origin), duration(task.wait), duration(task.seconds))
        for task in timeline.critical_path
    ]
    split = [
        (label_text(share.labels), pool_name(timeline.pools[share.pool]), duration(share.actual), duration(share.best))
        for share in timeline.split
    ]
    runners = [
        (run.name, pool_name(run.pool), f"{len(run.tasks):,}", duration(run.busy), f"{run.idle_percent:.0f}%")
        for run in sorted(timeline.runners, key=lambda run: (run.pool is None, run.idle_percent))
    ]
    pools = [_pool(name, members) for name, members in by_pool(timeline).items()]
    every = [
        Table("Critical path", 2, ("job", "runner", "start", "wait", "time"), chain),
        Table("Pools", 1, ("labels", "runners", "jobs", "work", "idle", "mean wait", "longest wait"), pools),
        Table("Split of work", 2, ("jobs that ask for", "on the pool", "actual", "best"), split),
        Table("Runners, busiest first", 2, ("runner", "pool", "jobs", "busy", "idle"), runners),
    ]
    return [table for table in every if table.rows]


def _pool(name: str, runners: list[Runner]) -> tuple[str, ...]:
    tasks = [task for runner in runners for task in runner.tasks]
    waits = [task.wait for task in tasks if task.wait is not None]
    return (
        name,
        f"{len(runners):,}",
        f"{len(tasks):,}",
        duration(sum(task.seconds for task in tasks)),
        f"{fmean(runner.idle_percent for runner in runners):.0f}%",
        duration(fmean(waits) if waits else None),
        duration(max(waits, default=None)),
    )
