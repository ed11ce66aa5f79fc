"""The figures of a run, and the one conclusion that they lead to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ci_gen.report.results.words import duration
from ci_gen.report.timeline.area import Area, Share
from ci_gen.report.timeline.model import Fleet, Pool, Run, Task, label_text
from ci_gen.report.timeline.schedule import Chains, ordered, replay
from ci_gen.runtime.core.console import count

POOLS_TRIED = 8
# Shares of the makespan.
WORTH_A_RUNNER, NOTABLE_GAP, LONG_QUEUE = 0.05, 0.1, 0.25


@dataclass(frozen=True)
class Runner:
    name: str
    pool: Pool | None  # none for GitHub's own runners
    tasks: tuple[Task, ...]
    busy: float
    idle_percent: float


@dataclass(frozen=True)
class Bottleneck:
    """A `pool` has too much of this run's work; a `queue` is a pool that other work kept busy."""

    kind: Literal["pool", "queue", "chain"]
    saving: float  # from one more runner
    pool: Pool | None = None
    area_bound: float | None = None  # with that runner


@dataclass(frozen=True)
class Timeline:
    tasks: tuple[Task, ...]
    origin: float
    makespan: float
    area_bound: float
    critical_path: tuple[Task, ...]
    critical_path_self_hosted: float
    pools: tuple[Pool, ...]
    runners: tuple[Runner, ...]
    split: tuple[Share, ...]
    bottleneck: Bottleneck
    nothing_ran: float
    notes: tuple[str, ...]

    @property
    def critical_seconds(self) -> float:
        return sum(task.seconds for task in self.critical_path)

    @property
    def waits(self) -> list[float]:
        return [task.wait for task in self.tasks if task.wait is not None]


def analyse(run: Run) -> Timeline:
    run = ordered(run)
    tasks, fleet = run.tasks, Fleet(run.tasks)
    origin = min(task.start for task in tasks)
    makespan = max(task.end for task in tasks) - origin
    chains, area = Chains(tasks), Area(tasks, fleet)
    bound, tight = area.bound()
    bottleneck = _bottleneck(tasks, fleet, makespan, tight, bound > max(chains.seconds.values()) * 1.001)
    if bottleneck.kind == "pool" and bottleneck.pool:
        bottleneck = replace(bottleneck, area_bound=area.bound(fleet.pools.index(bottleneck.pool))[0])
    return Timeline(
        tasks=tasks,
        origin=origin,
        makespan=makespan,
        area_bound=bound,
        critical_path=chains.longest(),
        critical_path_self_hosted=max((chains.seconds[task] for task in tasks if not task.hosted), default=0),
        pools=tuple(fleet.pools),
        runners=_runners(tasks, fleet, makespan),
        split=tuple(area.split(bound)),
        bottleneck=bottleneck,
        nothing_ran=max(0, makespan - _busy(tasks)),
        notes=run.notes,
    )


def _bottleneck(tasks: Sequence[Task], fleet: Fleet, makespan: float, tight: list[int], crowded: bool) -> Bottleneck:
    """The bounds say what is possible; only a replay says what a runner saves on jobs that cannot be divided."""
    base = replay(tasks, fleet)
    queueing = sorted(filter(base.held.get, base.held), key=lambda pool: -base.held[pool])
    tried = dict.fromkeys(tight[:POOLS_TRIED] + queueing[:POOLS_TRIED])
    savings = {pool: max(0, base.end - replay(tasks, fleet, pool).end) for pool in tried}
    saving = max(savings.values(), default=0)

    # What the replay does not lose, the real run lost waiting for runners that had none of its jobs.
    lost, delays = makespan - base.end, base.unexplained
    if delays and lost > max(saving, LONG_QUEUE * makespan):
        return Bottleneck("queue", lost, fleet.pools[max(delays, key=delays.__getitem__)])
    if savings and (crowded or saving > WORTH_A_RUNNER * makespan):
        return Bottleneck("pool", saving, fleet.pools[max(savings, key=savings.__getitem__)])
    return Bottleneck("chain", saving)


def _busy(tasks: Iterable[Task]) -> float:
    """The time during which at least one of them ran."""
    total, until = 0.0, float("-inf")
    for task in sorted(tasks, key=lambda task: task.start):
        total += max(0, task.end - max(task.start, until))
        until = max(until, task.end)
    return total


def _runners(tasks: Iterable[Task], fleet: Fleet, makespan: float) -> tuple[Runner, ...]:
    """By pool and then by name, with `gpu-2` before `gpu-10`, and GitHub's own last."""
    ran = defaultdict(list)
    for task in tasks:
        ran[len(fleet.pools) if task.hosted else fleet.pool_of[task.runner], task.runner].append(task)
    runners = []
    for pool, name in sorted(ran, key=lambda key: (key[0], re.sub(r"\d+", lambda n: n[0].zfill(20), key[1]))):
        own = ran[pool, name]
        busy = _busy(own)
        idle = max(0, 100 * (1 - busy / makespan)) if makespan else 0
        runners.append(Runner(name, None if own[0].hosted else fleet.pools[pool], tuple(own), busy, idle))
    return tuple(runners)


def conclusion(timeline: Timeline) -> str:
    bottleneck, chain, whole = timeline.bottleneck, timeline.critical_path, duration(timeline.makespan)
    saving = f"{duration(bottleneck.saving)} of {whole}" if bottleneck.saving > timeline.makespan / 1000 else ""
    if bottleneck.pool:
        pool = f"the pool [{label_text(bottleneck.pool.labels)}], with {count(len(bottleneck.pool.runners), 'runner')}"
        if bottleneck.kind == "queue":
            return (
                f"The bottleneck is the queue for {pool}. Jobs waited while it had none of this run's work, so it "
                f"was busy with other runs or offline. One more runner there would save up to {saving}."
            )
        gain = f"about {saving}" if saving else "nothing on its own: it takes several, or shorter jobs"
        text = f"The bottleneck is {pool}. One more runner there would save {gain}."
    else:
        slowest = max(chain, key=lambda task: task.seconds)
        what, remedy = f'the job "{slowest.name}"', "Shorten or split it"
        if len(chain) > 1:
            what = f'the chain of {len(chain):,} jobs from "{chain[0].name}" to "{chain[-1].name}"'
            remedy = f'Shorten "{slowest.name}"'
        gain = f"only {duration(bottleneck.saving)}" if saving else "nothing"
        text = (
            f"The bottleneck is {what}, which takes {duration(timeline.critical_seconds)} of {whole}. "
            f"{remedy}; one more runner would save {gain}."
        )
    if timeline.nothing_ran > NOTABLE_GAP * timeline.makespan:
        text += f" For {duration(timeline.nothing_ran)} none of these jobs was running: look at what held them back."
    return text
