"""What is asked of the planner, and what it answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from typing import Literal, NamedTuple

from ..core.cells import BUILD, Cell, job_id, shard_numbers, with_shard
from ..core.record import Brief, Files, Planned, SavedPlan, Selected, Shard
from .change import Change
from .manifest import Stage, Suite

EVENTS = ("pull_request", "push", "merge_group", "schedule", "workflow_dispatch")
RELEASE_LABEL = "run"


class Request(NamedTuple):
    change: Change
    event: str = "pull_request"
    names: Sequence[str] = ()  # components or suites to run in full
    labels: Sequence[str] = ()  # in lower case, less their prefix
    rotation: int = 0  # which set of cells a tier takes: the pull request's number
    full: bool = False  # no tiers, no covering, and no regard to events
    ref: str = ""  # what was pushed, or is merged into, as refs/heads/main; empty if unknown
    cron: str = ""
    draft: bool = False
    local: bool = False  # for ci-run: nothing is held, and a suite that is named runs even if its host is offline
    plain: bool = False  # specs and generated files are files like any other, as they are to hand-written workflows


class Job(NamedTuple):
    suite: Suite
    stage: Stage
    number: int  # of its cell
    shard: int = 0

    @property
    def cell(self) -> Cell:
        return self.suite.cells[self.number]

    @property
    def id(self) -> str:
        return job_id(self.suite.id + self._ending, with_shard(self.cell, self.shard))

    @property
    def suite_name(self) -> str:
        return self.suite.name + self._ending

    @property
    def _ending(self) -> str:
        return BUILD if self.stage.builds else ""

    def describe(self, reason: str = "", url: str = "") -> Planned:
        suite, stage = self.suite, self.stage
        shard = Shard(self.shard, suite.shards) if self.shard else None
        where = stage.host, stage.labels
        return Planned(self.id, suite.component, self.suite_name, *where, self.cell, suite.advisory, shard, reason, url)


def jobs_of(suite: Suite, numbers: Set[int] | None = None) -> Iterator[Job]:
    """The jobs for these cells, or for all, with builds first."""
    for stage in suite.stages:
        shards = shard_numbers(1 if stage.builds else suite.shards)
        for number in range(len(suite.cells)) if stage.cells is None else stage.cells:
            if numbers is None or number in numbers:
                for shard in shards:
                    yield Job(suite, stage, number, shard)


class Omitted(NamedTuple):
    """A job of a selected suite that does not run."""

    job: Job
    cause: Literal["tier", "unchanged", "covered", "offline", "draft", "label"]
    detail: str  # the tier, the covering suite, why the host is offline, or the label that releases it

    @property
    def reason(self) -> str:
        return _REASONS[self.cause].format(self.detail).removesuffix(_NO_LABEL)


_NO_LABEL = " or has the label "
_REASONS = {
    "tier": "not in the {} tier",
    "unchanged": "its definition is unchanged",
    "covered": "covered by {}",
    "offline": "{}",
    "draft": "until the pull request is ready for review" + _NO_LABEL + "{}",
    "label": "until the pull request has the label {}",
}


class Plan(NamedTuple):
    everything: str | None
    reasons: dict[str, list[str]]  # by selected component
    jobs: list[Job]
    left_out: list[Omitted]
    held: list[Omitted]
    skipped: list[str]  # components
    changed: list[str]
    ignored: list[str]
    unclaimed: list[str]
    source: str
    notes: list[str]
    base: str | None
    asked: Set[str]  # suites that a name or a label asks for
    narrowed: Set[str]  # suites that may run only their affected tests

    def saved(self) -> SavedPlan:
        return SavedPlan(
            jobs=tuple(job.describe() for job in self.jobs),
            everything=self.everything,
            components=tuple(Selected(name, tuple(reasons)) for name, reasons in self.reasons.items()),
            left_out=tuple(omitted.job.describe(omitted.reason) for omitted in self.left_out),
            held=tuple(omitted.job.describe(omitted.reason) for omitted in self.held),
            skipped=tuple(self.skipped),
            files=Files(tuple(self.changed), tuple(self.ignored), tuple(self.unclaimed)),
            notes=tuple(self.notes),
        )

    def brief(self) -> Brief:
        if self.everything or not self.changed:
            return Brief(self.base or "")
        return Brief(self.base or "", tuple(self.changed), tuple(self.ignored), tuple(sorted(self.narrowed)))
