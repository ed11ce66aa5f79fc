"""The runs that one past change would have started, each with its plan."""

from dataclasses import dataclass

from ci_gen.adopt.replay.history import Past
from ci_gen.adopt.replay.policy import Policy
from ci_gen.generate.workflows import triggers
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.inputs import Inputs
from ci_gen.runtime.select.plan import RELEASE_LABEL, Job, Plan, Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.runtime.select.reuse import Result, apply, by_cell, rests_on_inputs


@dataclass(frozen=True)
class Options:
    event: str | None  # None: the pull request, and the push that merges it if the rules run on pushes
    labels: list[str]
    drafts: int  # runs of each pull request while it is a draft


@dataclass(frozen=True)
class Runs:
    plan: Plan  # for the event; by default, of the pull request when it is ready
    jobs: dict[str, list[Job]]  # by event, and `draft`
    reused: list[Job]
    held: list[Job]
    perhaps_reused: list[Job]  # they count as run, since the pull request's last commit is not known


def runs_of(policy: Policy, change: Past, rotation: int, ref: str, options: Options) -> Runs:
    manifest = policy.manifest
    event = options.event or manifest.project.usual_event
    prefix = manifest.project.label_prefix.lower()
    own = [label for label in change.labels if prefix and label.lower().startswith(prefix)]
    labels = [label.lower().removeprefix(prefix).strip() for label in (*options.labels, *own)]
    request = Request(Change(change.paths), event, labels=labels, rotation=rotation, ref=ref, plain=policy.hand_written)
    plan = make_plan(manifest, request)
    if plan.held:  # it was merged, so it was released
        plan = make_plan(manifest, request._replace(labels=[*labels, RELEASE_LABEL]))
    jobs, reused, held, perhaps_reused = {event: plan.jobs}, [], [], []
    if options.drafts:
        draft = make_plan(manifest, request._replace(draft=True))
        jobs["draft"] = draft.jobs * options.drafts
        held = [omitted.job for omitted in draft.held] * options.drafts
    if event == "pull_request" and not options.event and "push" in triggers(policy.project, {}, []):
        push = make_plan(manifest, request._replace(event="push", labels=()))
        after = _reuse(policy, push, plan, change.since_head or ())
        spared = [omitted.job for omitted in after.reused]
        if change.since_head is None:
            jobs["push"], perhaps_reused = push.jobs, spared
        else:
            jobs["push"], reused = after.jobs, spared
    return Runs(plan, jobs, reused, held, perhaps_reused)


def _reuse(policy: Policy, push: Plan, pull_request: Plan, differing: tuple[str, ...]) -> Plan:
    """As if all of the pull request's jobs had passed."""
    manifest = policy.manifest
    if policy.hand_written or policy.project.standalone:
        return push
    differences = Inputs(manifest, differing)
    suites = {job.suite.id: job.suite for job in pull_request.jobs}.values()
    alike = {s.id for s in suites if rests_on_inputs(manifest, s) and not s.partial and not differences.reach(s)}
    return apply(manifest, push, {key: Result(True, "") for key in by_cell(pull_request.jobs) if key[0] in alike})
