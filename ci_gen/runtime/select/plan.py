"""What is asked of the planner, and what it answers."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Literal, NamedTuple, Optional

from ..core.cells import BUILD, Cell, job_id, shard_numbers, with_shard
from ..core.saved_plan import Brief, Files, Planned, SavedPlan, Selected, Shard
from .change import Change
from .manifest import Stage, Suite

EVENTS = ("pull_request", "push", "merge_group", "schedule", "workflow_dispatch")
RELEASE_LABEL = "run"


class Origin(NamedTuple):
    """Where an event's code comes from, which is where to look for earlier runs."""

    pull_request: int = 0
    branch: str = ""  # the pull request's own, or an unfinished one that was pushed
    head: str = ""
    # On a pull request: new code or a new base, a label that asks for jobs, the end of a hold, or nothing of ours.
    activity: Literal["change", "ask", "release", "idle"] = "change"
    label: str = ""  # the one that was just added, in lower case and less its prefix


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
    retargeted: bool = False  # its base has just changed, and the test merge may be with the old one
    origin: Origin = Origin()

    @property
    def may_reuse(self) -> bool:
        """Schedules, manual runs, tags and all other events run for real."""
        is_tag = self.ref.startswith("refs/tags/")
        return self.event in ("pull_request", "push", "merge_group") and not self.full and not is_tag


class Job(NamedTuple):
    id: str
    suite: Suite
    stage: Stage
    number: int  # of its cell
    shard: int = 0

    @property
    def cell(self) -> Cell:
        return self.suite.cells[self.number]

    @property
    def suite_name(self) -> str:
        return self.suite.name + BUILD if self.stage.builds else self.suite.name

    def describe(self) -> Planned:
        suite, stage = self.suite, self.stage
        shard = Shard(self.shard, suite.shards) if self.shard else None
        where = stage.host, stage.labels
        planned = Planned(self.id, suite.component, self.suite_name, *where, self.cell, suite.advisory, shard)
        if not suite.script:
            return planned._replace(records="none")
        return planned._replace(records="cells") if stage.own_matrix else planned


def jobs_of(suite: Suite, numbers: Optional[Set[int]] = None) -> Iterator[Job]:
    """The jobs for these cells, or for all, with builds first."""
    for stage in suite.stages:
        name = suite.id + BUILD if stage.builds else suite.id
        shards = shard_numbers(1 if stage.builds else suite.shards)
        for number in range(len(suite.cells)) if stage.cells is None else stage.cells:
            if numbers is None or number in numbers:
                for shard in shards:
                    yield Job(job_id(name, with_shard(suite.cells[number], shard)), suite, stage, number, shard)


class Omitted(NamedTuple):
    """A job of a selected suite that does not run."""

    job: Job
    cause: Literal["tier", "unchanged", "covered", "offline", "draft", "label", "passed", "failed", "blocked"]
    detail: str  # the tier, the covering suite, why the host is offline, the label that releases it, or an earlier run

    @property
    def reason(self) -> str:
        return _REASONS[self.cause].format(self.detail).removesuffix(_NO_LABEL)

    @property
    def url(self) -> str:
        return self.detail if self.cause in ("passed", "failed") else ""

    def describe(self) -> Planned:
        return self.job.describe()._replace(reason=self.reason, url=self.url, cause=self.cause)


_NO_LABEL = " or has the label "
_REASONS = {
    "tier": "not in the {} tier",
    "unchanged": "its definition is unchanged",
    "covered": "covered by {}",
    "offline": "{}",
    "draft": "until the pull request is ready for review" + _NO_LABEL + "{}",
    "label": "until the pull request has the label {}",
    "passed": "passed on these inputs",
    "failed": "failed on these inputs",
    "blocked": "another job has failed on these inputs",
}


class Plan(NamedTuple):
    everything: Optional[str]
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
    base: Optional[str]
    asked: Set[str]  # suites that a name or a label asks for
    narrowed: Set[str]  # suites that may run only their affected tests
    reused: Sequence[Omitted] = ()
    inputs: Mapping[str, str] = {}  # by job, from `inputs.with_digests`
    seconds: Mapping[str, Mapping[str, float]] = {}  # by `step_key` and test, in earlier runs

    @property
    def failed(self) -> list[Omitted]:
        """The earlier failures that make this run red."""
        return [omitted for omitted in self.left_out if omitted.cause == "failed" and omitted.job.suite.blocks]

    @property
    def widens(self) -> bool:
        """Do jobs that could leave tests out run, and all of them in full?"""
        partial = {job.suite.id for job in self.jobs if job.suite.partial}
        return bool(partial) and partial.isdisjoint(self.narrowed)

    def saved(self) -> SavedPlan:
        return SavedPlan(
            jobs=tuple(job.describe() for job in self.jobs),
            everything=self.everything,
            components=tuple(Selected(name, tuple(reasons)) for name, reasons in self.reasons.items()),
            left_out=tuple(omitted.describe() for omitted in self.left_out),
            reused=tuple(omitted.describe() for omitted in self.reused),
            held=tuple(omitted.describe() for omitted in self.held),
            skipped=tuple(self.skipped),
            files=Files(tuple(self.changed), tuple(self.ignored), tuple(self.unclaimed)),
            notes=tuple(self.notes),
        )

    def brief(self) -> Brief:
        sharded = {job_id(job.suite.id, job.cell) for job in self.jobs if job.shard}
        seconds = {step: tests for step, tests in self.seconds.items() if step.rpartition(" ")[0] in sharded}
        brief = Brief(self.base or "", inputs=self.inputs, seconds=seconds)
        if self.everything or not self.changed:
            return brief
        narrowed = tuple(sorted(self.narrowed))
        return brief._replace(changed=tuple(self.changed), ignored=tuple(self.ignored), narrowed=narrowed)
