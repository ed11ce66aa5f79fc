"""Plan each past change, and add up the jobs and their time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ci_gen.adopt.replay.history import Past
from ci_gen.adopt.replay.policy import Policy
from ci_gen.adopt.replay.runs import Options, runs_of
from ci_gen.adopt.replay.times import Times
from ci_gen.runtime.core.console import count, some
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.plan import Job, Plan, Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.spec.model import Host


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
    notes: list[str]


def replay(policy: Policy, first: Policy, changes: list[Past], options: Options, times: Times | None) -> Replay:
    """`first` is the policy that this one is compared with, or itself. It names the hosts and the branch."""
    manifest, hosts = policy.manifest, host_names(policy, first)
    ref = f"refs/heads/{first.project.default_branch}"
    past = [
        runs_of(policy, change, number if change.pr is None else change.pr, ref, options)
        for number, change in enumerate(changes)
    ]
    plans = [runs.plan for runs in past]
    everything = make_plan(manifest, Request(Change(everything="a schedule"), "schedule")).jobs
    by_change = [[job for group in runs.jobs.values() for job in group] for runs in past]
    jobs = [job for group in by_change for job in group]
    reused, held = [job for runs in past for job in runs.reused], [job for runs in past for job in runs.held]
    distinct = {job.id: job for job in (*jobs, *everything, *held)}
    prices = {key: times.of(job, policy.steps(job)) for key, job in distinct.items()} if times else {}

    def cost(group: Sequence[Job]) -> Cost:
        known = [p for job in group if isinstance(p := prices.get(job.id, ""), int | float)]
        return Cost(len(group), sum(known) if times and len(known) == len(group) else None)

    def by(key: Callable[[Job], str], group: Iterable[Job]) -> dict[str, Cost]:
        groups = defaultdict(list)
        for job in group:
            groups[key(job)].append(job)
        return {name: cost(groups[name]) for name in sorted(groups, key=lambda name: (-len(groups[name]), name))}

    notes = [*policy.notes, *dict.fromkeys(note for plan in plans for note in plan.notes)]
    untimed = (prices.get(job.id) for job in jobs)
    if missing := [reason for reason, _ in Counter(r for r in untimed if isinstance(r, str)).most_common()]:
        notes.append(f"No time is known for {some(missing)}; add records, or state it with --times.")
    if times and times.free_hand_over and any(job.stage.builds for job in jobs):
        notes.append("Handing over a build is taken as free; state the steps `send` and `receive` with --times.")
    if perhaps := sum(len(runs.perhaps_reused) for runs in past):
        notes.append(
            f"Up to {count(perhaps, 'job')} after merges would be reused, but count as run: the last commits of their "
            "pull requests are not known. `git fetch origin 'refs/pull/*/head:refs/pull/*/head'` brings them."
        )
    return Replay(
        policy=policy,
        plans=plans,
        costs=[cost(group) for group in by_change],
        total=cost(jobs),
        hosts=by(lambda job: hosts[job.stage.host], jobs),
        components=by(lambda job: job.suite.component, jobs),
        runs={kind: cost([job for runs in past for job in runs.jobs[kind]]) for kind in past[0].jobs},
        reused=cost(reused),
        held=cost(held),
        full_run=by(lambda job: hosts[job.stage.host], everything),
        notes=notes,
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
