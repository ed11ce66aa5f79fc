"""What the dependencies allow: the longest chain, and replays of the run with one more runner."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from ci_gen.report.timeline.model import Fleet, Run, Task
from ci_gen.runtime.core.console import UserError, count, some


def ordered(run: Run) -> Run:
    """The tasks by start, each after all that it needs, without the dependencies that the times disprove."""
    ends = _group_ends(run.tasks)
    tasks, early = [], []
    for task in run.tasks:
        present = [group for group in task.needs if group in ends]
        obeyed = tuple(group for group in present if task.follows(ends[group]))
        if len(obeyed) < len(present):
            early.append(task.name)
        tasks.append(task if obeyed == task.needs else replace(task, needs=obeyed))
    note = f"Ignored a dependency of {count(len(early), 'job')} that started before it was met: {some(early)}."
    return Run(_sort(tasks), (*run.notes, note) if early else run.notes)


def _group_ends(tasks: Sequence[Task]) -> dict[str, float]:
    return {group: task.end for task in sorted(tasks, key=lambda task: task.end) for group in task.groups}


def _sort(tasks: list[Task]) -> tuple[Task, ...]:
    graph: TopologicalSorter[int | str] = TopologicalSorter()
    for index, task in enumerate(tasks):
        graph.add(index, *task.needs)
        for group in task.groups:
            graph.add(group, index)
    try:
        graph.prepare()
    except CycleError as error:
        cycle = [tasks[node].name for node in error.args[1] if isinstance(node, int)]
        raise UserError(f"these jobs wait for each other: {some(cycle, 10)}; correct their needs") from None
    order = []
    ready: list[tuple[float, float, int]] = []
    while graph.is_active():
        while nodes := graph.get_ready():
            for node in nodes:
                if isinstance(node, str):
                    graph.done(node)
                else:
                    heapq.heappush(ready, (tasks[node].start, tasks[node].end, node))
        if ready:
            index = heapq.heappop(ready)[2]
            order.append(tasks[index])
            graph.done(index)
    return tuple(order)


class Chains:
    """The longest chain of dependent tasks that ends at each task. The tasks must be `ordered`."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.seconds: dict[Task, float] = {}
        self._before: dict[Task, Task | None] = {}
        longest: dict[str, Task] = {}
        for task in tasks:
            before = max((longest[group] for group in task.needs), key=self.seconds.__getitem__, default=None)
            self._before[task] = before
            self.seconds[task] = task.seconds + (self.seconds[before] if before else 0)
            for group in task.groups:
                longest[group] = max(longest.get(group, task), task, key=self.seconds.__getitem__)

    def longest(self) -> tuple[Task, ...]:
        chain = [max(reversed(self.seconds), key=self.seconds.__getitem__)]
        while before := self._before[chain[-1]]:
            chain.append(before)
        return tuple(reversed(chain))


@dataclass(frozen=True)
class Replay:
    end: float
    held: dict[int, float]  # by pool, the seconds that its jobs waited for a free runner
    unexplained: dict[int, float]  # by pool, the longest that a job really waited beyond that


def replay(tasks: Sequence[Task], fleet: Fleet, extra: int | None = None) -> Replay:
    """Play the `ordered` tasks again, each as long as before and in its own pool, as soon as a runner there is free.

    `extra` is a pool that gets one more runner, which takes any job that its labels allow.
    """
    origin, real_ends = min(task.start for task in tasks), _group_ends(tasks)
    free = [[origin] * len(pool.runners) for pool in fleet.pools]
    spare = [origin]
    ends: dict[str, float] = defaultdict(lambda: -math.inf)
    held: dict[int, float] = defaultdict(float)
    unexplained: dict[int, float] = {}
    last = origin
    for task in tasks:
        was_ready = max((real_ends[group] for group in task.needs), default=origin)
        # What held it back before it was queued is no lack of runners, so that delay stays.
        queued = task.start if task.hosted else was_ready if task.queued is None else min(task.queued, task.start)
        start = max((ends[group] for group in task.needs), default=origin) + max(0, queued - was_ready)
        if not task.hosted:
            pool = fleet.pool_of[task.runner]
            runners = free[pool]
            fits = extra is not None and task.labels <= fleet.pools[extra].labels
            if fits and runners[0] > max(start, spare[0]):
                runners = spare
            wait = max(0, runners[0] - start)
            held[pool] += wait
            if task.wait and task.wait > wait:
                unexplained[pool] = max(unexplained.get(pool, 0), task.wait - wait)
            start += wait
            heapq.heapreplace(runners, start + task.seconds)
        for group in task.groups:
            ends[group] = max(ends[group], start + task.seconds)
        last = max(last, start + task.seconds)
    return Replay(last - origin, held, unexplained)
