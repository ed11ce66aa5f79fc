"""In Actions: which planned cells have a verdict from an earlier run. docs/security.md gives the reasoning."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from ..core.git import Git, Unknown
from ..core.remote import Remote
from .api import MALFORMED, Api
from .change import touches_ci
from .expected import SHARDS_STEP, WHOLE_STEP
from .inputs import Inputs
from .manifest import Manifest, Suite
from .plan import Job, Plan, Request
from .reuse import CellKey, Result, apply, by_cell, givers, rests_on_inputs
from .runs import Ended, Run, earlier_runs, jobs_of_run, selection_failed
from .titles import Titles

MAX_COMMITS = 10
FETCH_TIMEOUT_S = 30


class Tested(NamedTuple):
    """The commit of an earlier run, beside the one that is being judged."""

    parents: list[str]
    differences: Inputs


def reuse_from_runs(manifest: Manifest, request: Request, plan: Plan, root: str, api: Api) -> Plan:
    """On any doubt the plan stays as it is, with a note."""
    if not request.may_reuse or not any(_may_stand(manifest, request, plan, job.suite) for job in plan.jobs):
        return plan
    attempt = int(os.environ.get("GITHUB_RUN_ATTEMPT") or 1)
    try:
        # The select job runs again when all jobs are to, or because it failed itself.
        if attempt > 1 and not selection_failed(api, attempt - 1):
            return plan
        results = _results(manifest, request, plan, Git(root), api)
    except (Unknown, OSError, *MALFORMED) as error:
        why = str(error) if isinstance(error, Unknown) else f"an answer could not be read ({error!r})"
        return plan._replace(notes=[*plan.notes, f"no earlier pass is reused: {why}"])
    return apply(manifest, plan, results, keep_failures=request.origin.activity == "idle" and attempt == 1)


def _may_stand(manifest: Manifest, request: Request, plan: Plan, suite: Suite) -> bool:
    """Could any earlier verdict on the suite count?"""
    activity = request.origin.activity
    is_asked_now = activity == "change" or request.origin.label in ("all", suite.id.lower(), suite.component.lower())
    if suite.reuse == "never" or (suite.id in plan.asked and is_asked_now):
        return False
    return activity != "change" or rests_on_inputs(manifest, suite)


def _results(manifest: Manifest, request: Request, plan: Plan, git: Git, api: Api) -> dict[CellKey, Result]:
    commit, _ = git.head()
    if git.prefix() or commit != os.environ["GITHUB_SHA"]:
        raise Unknown("the checkout is not of the commit that the jobs will test")
    runs = earlier_runs(api, request, commit, manifest.project.reuse_days)
    if not runs:
        return {}
    commits = dict(_compare(manifest, git, commit, list(dict.fromkeys(run.commit for run in runs))[:MAX_COMMITS]))
    titles = Titles(manifest)
    cells = {
        key: jobs for key, jobs in by_cell(plan.jobs).items() if _may_stand(manifest, request, plan, jobs[0].suite)
    }
    suites = [manifest.suites[name] for name in dict.fromkeys(name for name, _ in cells)]
    newest: dict[CellKey, tuple[float, Result]] = {}
    for run in (run for run in runs if run.commit in commits):
        judge = _Judge(manifest, request, plan, run, commits[run.commit])
        alike = {suite.id for suite in suites if judge.tested_the_same(suite)}
        open_cells = [key for key in cells if key[0] in alike and (key not in newest or newest[key][0] < run.updated)]
        if not open_cells:
            continue
        ended = jobs_of_run(api, run)
        by_job: dict[str | None, list[Ended]] = {}
        for job in ended:
            by_job.setdefault(titles.job_id(job.name), []).append(job)
        marks = {mark for job in ended for mark in job.marks}
        for key in open_cells:
            found = [by_job.get(job.id, []) for job in cells[key]]
            passed = judge.verdict(cells[key], found, marks)
            at = max((job.at for jobs in found for job in jobs), default=0)
            if passed is not None and (key not in newest or newest[key][0] < at):
                newest[key] = at, Result(passed, run.url)
    return {key: result for key, (_, result) in newest.items()}


def _compare(manifest: Manifest, git: Git, commit: str, others: list[str]) -> Iterator[tuple[str, Tested]]:
    """Fetches only trees. A commit that GitHub no longer serves is passed over."""
    with contextlib.closing(Remote(git)) as remote:
        remote.git.timeout = FETCH_TIMEOUT_S
        with contextlib.suppress(Unknown):
            remote.get(*others)
        for other in others:
            with contextlib.suppress(Unknown):
                remote.get(other)
                yield other, Tested(remote.git.head(other)[1], Inputs(manifest, remote.git.diff(other, commit)))


def _is_plain(request: Request) -> bool:
    """Does the change alone decide which suites run all their tests?"""
    change = request.change
    is_known = not change.unknown and bool(change.before or not touches_ci(change.paths))
    return is_known and not request.retargeted and not {"all", "full"}.intersection(request.labels)


class _Judge:
    """What one earlier run says about the present plan."""

    def __init__(self, manifest: Manifest, request: Request, plan: Plan, run: Run, tested: Tested) -> None:
        self.manifest, self.origin, self.plan, self.run, self.tested = manifest, request.origin, plan, run, tested
        self.is_own = request.event == "pull_request" and run.pull_request == self.origin.pull_request
        is_tied = not run.pull_request or tested.parents[1:] == [run.head]
        # The jobs of a run share its artifacts, so in a fork's run none may have had other code.
        self.is_trusted = is_tied and not (run.from_fork and tested.differences.reach_any())
        self.has_same_base = self.is_own and tested.parents[:1] == [plan.base]
        # Then its plan left out no test that the present one runs.
        self.planned_the_same = self.has_same_base and not tested.differences.paths.all and _is_plain(request)

    def tested_the_same(self, suite: Suite) -> bool:
        differences = self.tested.differences
        if not self.is_trusted or differences.reach(suite):
            return False
        if suite.id not in self.plan.asked and rests_on_inputs(self.manifest, suite):
            return True
        return self.is_own and self.run.head == self.origin.head and not differences.paths.all

    def verdict(self, jobs: Sequence[Job], found: Sequence[Sequence[Ended]], marks: Set[str]) -> bool | None:
        """Did the cell pass or fail? `found` has what the run holds for each of its jobs."""
        suite, run = jobs[0].suite, self.run
        may_be_part = suite.partial and run.pull_request and WHOLE_STEP not in marks
        if may_be_part and not self.has_same_base:
            return None  # it was a verdict on another change
        if any(ended.failed for group in found for ended in group):
            return False
        for job, group in zip(jobs, found):
            is_complete = run.is_whole if job.stage.calls else len(group) == 1
            if not group or not is_complete or not all(ended.passed for ended in group):
                return None
        is_planned_alike = self.planned_the_same and suite.id not in self.plan.asked
        if may_be_part and not (suite.id in self.plan.narrowed or is_planned_alike):
            return None  # a pass that may have left tests out serves only a job that would leave out the same
        if suite.shards > 1 and SHARDS_STEP not in marks:
            return None
        if run.from_fork and not self.is_own and any(it.caches for it in [suite, *givers(self.manifest, suite)]):
            return None  # an earlier commit of the fork may have filled the pull request's cache
        return True
