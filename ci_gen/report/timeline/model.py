"""A run as the timeline sees it, whatever its source."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

# How far the clocks of two machines may differ, in seconds.
SKEW = 5


@dataclass(frozen=True, eq=False)
class Task:
    """One job that ran. Times are seconds since the epoch."""

    name: str
    state: str
    runner: str
    labels: frozenset[str]
    start: float
    end: float
    queued: float | None = None
    hosted: bool = False  # GitHub's own runners are not scarce, so they stay out of the pools
    # A task waits for whole groups, which keeps "all after all" linear in size.
    groups: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    elsewhere: tuple[tuple[str, float], ...] = ()  # the runner and seconds of its other passing attempts

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def wait(self) -> float | None:
        """GitHub often dates a job's creation after its start, which is no wait."""
        return None if self.queued is None else max(0, self.start - self.queued)

    def follows(self, end: float) -> bool:
        """Whether it started after `end`, as far as clocks can tell."""
        return end - self.start <= min(SKEW, self.seconds / 10) + 1e-6


@dataclass(frozen=True)
class Run:
    tasks: tuple[Task, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pool:
    """Self-hosted runners with the same labels."""

    labels: frozenset[str]
    runners: tuple[str, ...]


def label_text(labels: frozenset[str]) -> str:
    return ", ".join(sorted(labels - {"self-hosted"} or labels)) or "no labels"


class Fleet:
    """The self-hosted runners. No source lists a runner's labels, so it has those of all the jobs that it ran."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        labels: dict[str, frozenset[str]] = defaultdict(frozenset)
        for task in tasks:
            if not task.hosted:
                labels[task.runner] |= task.labels
        members = defaultdict(list)
        for runner in sorted(labels):
            members[labels[runner]].append(runner)
        self.pools = [Pool(key, tuple(members[key])) for key in sorted(members, key=label_text)]
        self.pool_of = {runner: index for index, pool in enumerate(self.pools) for runner in pool.runners}
        self._having: dict[str, set[int]] = defaultdict(set)
        for index, pool in enumerate(self.pools):
            for label in pool.labels:
                self._having[label].add(index)

    def eligible(self, labels: frozenset[str]) -> list[int]:
        """The pools that have all these labels."""
        rarest = min((self._having[label] for label in labels), key=len, default=range(len(self.pools)))
        return sorted(index for index in rarest if labels <= self.pools[index].labels)
