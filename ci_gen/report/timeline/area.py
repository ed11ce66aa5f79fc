"""The area bound: the least time in which the self-hosted runners could do their work if it were divisible."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.optimize import OptimizeResult, linprog
from scipy.sparse import coo_array

from ci_gen.report.timeline.model import Fleet, Task, label_text
from ci_gen.runtime.core.console import UserError

MAX_CHOICES = 200_000
SLACK = 1e-7


@dataclass(frozen=True)
class Share:
    """The seconds of work that jobs with these labels put on a pool, as they ran and at best."""

    labels: frozenset[str]
    pool: int
    actual: float
    best: float


@dataclass(frozen=True)
class _Choice:
    """A kind of job on a pool that may run it."""

    kind: int
    labels: frozenset[str]
    pool: int
    slowdown: float  # seconds on this pool for each second that it really took
    actual: float


class Area:
    """Minimise T, where every kind of job is shared out in full and no pool gets more than T for each runner."""

    def __init__(self, tasks: Sequence[Task], fleet: Fleet) -> None:
        kinds: dict[tuple[frozenset[str], tuple[tuple[int, float], ...]], dict[int, float]] = {}
        for task in tasks:
            if not task.hosted and task.seconds:
                work = kinds.setdefault((task.labels, _slowdowns(task, fleet)), defaultdict(float))
                work[fleet.pool_of[task.runner]] += task.seconds
        self._choices: list[_Choice] = []
        for kind, ((labels, measured), work) in enumerate(kinds.items()):
            slowdowns = dict(measured)
            for pool in fleet.eligible(labels):
                self._choices.append(_Choice(kind, labels, pool, slowdowns.get(pool, 1), work.get(pool, 0)))
            if len(self._choices) > MAX_CHOICES:
                raise UserError(f"this run has over {MAX_CHOICES:,} pairs of a kind of job and a pool, the limit")
        # The solver's tolerances are absolute, so it works in units of the largest kind's work.
        self._unit = max((sum(work.values()) for work in kinds.values()), default=1)
        self._work = [sum(work.values()) / self._unit for work in kinds.values()]
        self._sizes = [len(pool.runners) for pool in fleet.pools]

    def bound(self, extra: int | None = None) -> tuple[float, list[int]]:
        """The bound, with one more runner in the pool `extra`, and the pools that set it, tightest first."""
        if not self._choices:
            return 0, []
        sizes = list(self._sizes)
        if extra is not None:
            sizes[extra] += 1
        count = len(self._choices)
        solved = self._solve(self._choices, sizes, [0] * count + [1], [None] * (count + 1))
        prices = solved.ineqlin.marginals
        tight = sorted((pool for pool, price in enumerate(prices) if price < -SLACK), key=lambda p: (prices[p], p))
        return float(solved.fun * self._unit), tight

    def split(self, bound: float) -> list[Share]:
        """Of the splits that reach `bound`, the one that moves the least work."""
        if not self._choices:
            return []
        # Each choice stands twice: for the work that stays, which is free, and for the work that moves in.
        count = len(self._choices)
        limits = [*(choice.actual / self._unit for choice in self._choices), *[None] * count]
        costs = [0] * count + [1] * count + [0]
        solved = self._solve(self._choices * 2, self._sizes, costs, [*limits, bound / self._unit * (1 + SLACK)])
        totals: dict[tuple[frozenset[str], int], list[float]] = defaultdict(lambda: [0, 0])
        for choice, taken in zip(self._choices, solved.x[:count] + solved.x[count:-1], strict=True):
            total = totals[choice.labels, choice.pool]
            total[0] += choice.actual
            total[1] += max(0, float(taken)) * choice.slowdown * self._unit
        shares = (Share(*key, actual, round(best, 3)) for key, (actual, best) in totals.items())
        return sorted((s for s in shares if s.actual or s.best), key=lambda s: (label_text(s.labels), s.pool))

    def _solve(
        self, choices: list[_Choice], sizes: list[int], costs: list[int], limits: Sequence[float | None]
    ) -> OptimizeResult:
        """The variables are the work that each choice takes, then T."""
        count = len(choices)
        loads = [choice.slowdown for choice in choices] + [-size for size in sizes]
        pools = [choice.pool for choice in choices] + list(range(len(sizes)))
        solved = linprog(
            costs,
            A_ub=coo_array((loads, (pools, [*range(count), *[count] * len(sizes)]))),
            b_ub=np.zeros(len(sizes)),
            A_eq=coo_array(([1] * count, ([c.kind for c in choices], range(count))), (len(self._work), count + 1)),
            b_eq=self._work,
            bounds=[(0, limit) for limit in limits],
        )
        if not solved.success:
            raise UserError(f"cannot work out the area bound ({solved.message}); check the jobs' times")
        return solved


def _slowdowns(task: Task, fleet: Fleet) -> tuple[tuple[int, float], ...]:
    """How much longer the same job took on other pools. Where it never ran, it takes as long as it did."""
    times = defaultdict(list)
    for runner, seconds in task.elsewhere:
        if runner in fleet.pool_of and fleet.pool_of[runner] != fleet.pool_of[task.runner]:
            times[fleet.pool_of[runner]].append(seconds)
    return tuple((pool, fmean(times[pool]) / task.seconds) for pool in sorted(times))
