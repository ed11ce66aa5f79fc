"""Plan each past change, and add up the jobs and their time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ci_gen.adopt.replay.affected import Share, Shares, obstacles
from ci_gen.adopt.replay.history import Past
from ci_gen.adopt.replay.policy import Policy
from ci_gen.adopt.replay.runs import Options, Runs, runs_of
from ci_gen.adopt.replay.times import Times
from ci_gen.runtime.core.console import count, some
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.plan import Job, Plan, Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.spec.model import Host, Step


@dataclass(frozen=True)
class Cost:
    jobs: int = 0
    seconds: float | None = None  # None unless every job has a time


@dataclass(frozen=True)
class Replay:
    policy: Policy
    plans: list[Plan]
    costs: list[Cost]  # by change
    total: Cost
    hosts: dict[str, Cost]
    components: dict[str, Cost]
    runs: dict[str, Cost]  # by event, and `draft`
    reused: Cost
    held: Cost
    full_run: dict[str, Cost]  # by host: one scheduled run of everything
    tests: dict[str, Share]  # by narrowed step, over all pull requests
    notes: list[str]


class _Priced(NamedTuple):
    job: Job
    seconds: float | str  # or what is missing to tell


class _Pricer:
    """Prices jobs, and counts the affected tests on the way."""

    def __init__(self, policy: Policy, times: Times | None, shares: Shares) -> None:
        self._policy, self._times, self._shares = policy, times, shares
        self._whole: dict[str, _Priced] = {}
        self._narrowed_steps: dict[str, list[Step]] = {}
        self.counted: dict[str, dict[Past, Share | str]] = defaultdict(dict)  # by suite and step

    def whole(self, job: Job) -> _Priced:
        if job.id not in self._whole:
            steps = self._policy.steps(job)
            self._whole[job.id] = _Priced(job, self._times.of(job, [s.name for s in steps]) if self._times else "")
            self._narrowed_steps[job.id] = [step for step in steps if step.tests and step.tests.affected]
        return self._whole[job.id]

    def for_pull_request(self, job: Job, change: Past, plan: Plan) -> _Priced:
        """A narrowed step costs the same share of its time as of its tests."""
        seconds = self.whole(job).seconds
        for step in self._narrowed_steps[job.id]:
            counted = self.counted[f"{job.suite.id}, {step.name}"]
            if change not in counted:  # the suite's first cell stands for all
                counted[change] = self._shares.of(job, step, change, plan)
            share = counted[change]
            if self._times and isinstance(share, Share) and not isinstance(seconds, str):
                seconds -= self._times.of_step(job, step.name) * (1 - share.due / share.total)
        return _Priced(job, seconds)


def replay(
    policy: Policy, first: Policy, changes: list[Past], options: Options, times: Times | None, shares: Shares
) -> Replay:
    """`first` is the policy that this one is compared with, or itself. It names the hosts and the branch."""
    hosts, ref = host_names(policy, first), f"refs/heads/{first.project.default_branch}"
    pricer = _Pricer(policy, times, shares)
    past, by_change, by_kind = [], [], defaultdict[str, list[_Priced]](list)
    for number, change in enumerate(changes):
        runs = runs_of(policy, change, number if change.pr is None else change.pr, ref, options)
        own = []
        for kind, planned in runs.jobs.items():
            if kind in ("pull_request", "draft"):
                priced = [pricer.for_pull_request(job, change, runs.plan) for job in planned]
            else:
                priced = [pricer.whole(job) for job in planned]
            own += priced
            by_kind[kind] += priced
        past.append(runs)
        by_change.append(own)
    jobs = [priced for own in by_change for priced in own]
    everything = make_plan(policy.manifest, Request(Change(everything="a schedule"), "schedule")).jobs

    def cost(group: Sequence[_Priced]) -> Cost:
        known = [priced.seconds for priced in group if not isinstance(priced.seconds, str)]
        return Cost(len(group), sum(known) if times and len(known) == len(group) else None)

    def by(key: Callable[[Job], str], group: Iterable[_Priced]) -> dict[str, Cost]:
        groups = defaultdict(list)
        for priced in group:
            groups[key(priced.job)].append(priced)
        return {name: cost(groups[name]) for name in sorted(groups, key=lambda name: (-len(groups[name]), name))}

    return Replay(
        policy=policy,
        plans=[runs.plan for runs in past],
        costs=[cost(own) for own in by_change],
        total=cost(jobs),
        hosts=by(lambda job: hosts[job.stage.host], jobs),
        components=by(lambda job: job.suite.component, jobs),
        runs={kind: cost(group) for kind, group in by_kind.items()},
        reused=cost([pricer.whole(job) for runs in past for job in runs.reused]),
        held=cost([pricer.whole(job) for runs in past for job in runs.held]),
        full_run=by(lambda job: hosts[job.stage.host], map(pricer.whole, everything)),
        tests={step: _added_up(counted.values()) for step, counted in pricer.counted.items()},
        notes=[*policy.notes, *_notes(past, jobs, times), *_uncounted(pricer.counted)],
    )


def _added_up(counted: Iterable[Share | str]) -> Share:
    shares = [share for share in counted if isinstance(share, Share)]
    return Share(sum(share.due for share in shares), sum(share.total for share in shares))


def _uncounted(by_step: dict[str, dict[Past, Share | str]]) -> Iterator[str]:
    for step, counted in by_step.items():
        if reasons := [share for share in counted.values() if isinstance(share, str)]:
            yield f"{step}: priced with all its tests for {count(len(reasons), 'change')}, because {reasons[-1]}."
        yield from obstacles(step, counted.values())


def _notes(past: list[Runs], jobs: list[_Priced], times: Times | None) -> Iterator[str]:
    yield from dict.fromkeys(note for runs in past for note in runs.plan.notes)
    untimed = Counter(priced.seconds for priced in jobs if isinstance(priced.seconds, str))
    if times and untimed:
        missing = [reason for reason, _ in untimed.most_common()]
        yield f"No time is known for {some(missing)}; add records, or state it with --times."
    if times and times.free_hand_over and any(priced.job.stage.builds for priced in jobs):
        yield "Handing over a build is taken as free; state the steps `send` and `receive` with --times."
    if perhaps := sum(len(runs.perhaps_reused) for runs in past):
        yield (
            f"Up to {count(perhaps, 'job')} after merges would be reused, but count as run: the last commits of their "
            "pull requests are not known. `git fetch origin 'refs/pull/*/head:refs/pull/*/head'` brings them."
        )


def host_names(policy: Policy, first: Policy) -> dict[str, str]:
    """By host, its name; or, so that two policies can be compared, what `first` calls the same labels."""

    def labels(host: Host) -> frozenset[str]:
        return frozenset(label.lower() for label in host.labels)

    known = {} if policy is first else {labels(host): host.name for host in first.project.hosts_in_use}
    return {
        host.name: known.get(labels(host), host.name) if host.labels else "(computed runs-on)"
        for host in policy.project.hosts_in_use
    }
