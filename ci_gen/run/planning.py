"""Decide what one `ci-run` does: the jobs that are asked for, and which of them cannot run here."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ci_gen.run import choose, earlier
from ci_gen.run.backend import Backend
from ci_gen.run.driver import Work
from ci_gen.run.overrides import with_advice
from ci_gen.run.source import Jobs
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.job import definition
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.command import names_change, read_request
from ci_gen.runtime.select.manifest import Manifest
from ci_gen.runtime.select.plan import Job, Plan, Request
from ci_gen.runtime.select.planner import make_plan


def read_local_request(args: argparse.Namespace, root: Path, manifest: Manifest) -> Request:
    """With names, --head alone only says which files to test."""
    change = names_change(argparse.Namespace(**vars(args) | {"head": None}))
    if args.failed or (choose.read_words(manifest, args.names).named and not change):
        return Request(Change(source="asked for by name"), local=True)
    return read_request(args, str(root), manifest.project)._replace(local=True)


class Planner:
    def __init__(self, manifest: Manifest, jobs: Jobs, backend: Backend, space: Workspace, override: Path) -> None:
        self.manifest, self.jobs, self.backend, self.space, self.override = manifest, jobs, backend, space, override
        self._answers: dict[str, str] = {}  # by what a job needs, why it cannot have that here

    def plan(self, request: Request, words: Sequence[str]) -> tuple[Plan, Work]:
        absent: set[str] = set()
        while True:  # a suite that cannot run here covers nothing, which may bring in more
            plan = self._narrowed_plan(request, choose.read_words(self.manifest, words), absent)
            work = self.work(plan.jobs)
            refused = {job.suite.id for job in plan.jobs if job.id in work.refused}
            if refused <= absent:
                return plan, work
            absent |= refused

    def _narrowed_plan(self, request: Request, words: choose.Words, absent: set[str]) -> Plan:
        plan = make_plan(self.manifest, request._replace(names=[*request.names, *words.names]), absent)
        if not words.narrows:
            return plan
        for_the_change = make_plan(self.manifest, request, absent).jobs if words.named else []
        return choose.narrow(self.manifest, plan, choose.wanted_by(self.manifest, words), for_the_change)

    def failed(self, last: Workspace) -> list[Job]:
        plan = last.last_plan()
        if plan is None:
            raise UserError(f"{last.results} holds no earlier run; leave out --failed")

        def alone(job: Job) -> bool:
            return earlier.may_repeat_alone(self.jobs.runnable(job), last)

        return choose.again(self.manifest, [job.id for job in plan.jobs], set(last.unpassed()), alone)

    def work(self, planned: Sequence[Job]) -> Work:
        jobs = [self.jobs.runnable(job) for job in planned]
        waits = choose.prerequisites(self.manifest, planned)
        return Work(
            jobs=jobs,
            waits={name: [other.id for other in others] for name, others in waits.items()},
            covers={job.id: list(job.suite.covers) for job in planned if job.suite.covers},
            refused=self._refusals(jobs),
        )

    def _refusals(self, jobs: Sequence[definition.Job]) -> dict[str, str]:
        needs = {job.id: _needs(job) for job in jobs}
        new = {needs[job.id]: job for job in reversed(jobs) if needs[job.id] not in self._answers}
        if new:
            self.jobs.write(self.space.home)
            answers = self.backend.refusals([job for job in new.values() if job.definition.scripts])
            for need, job in new.items():
                why = answers.get(job.id, "") if job.definition.scripts else _NO_SCRIPT
                self._answers[need] = with_advice(why, job.definition, self.override)
        refused = {name: why for name, need in needs.items() if (why := self._answers[need])}
        # A split job needs both hosts.
        builds = {job.builder_id: f"for its other half: {refused[job.id]}" for job in jobs if job.id in refused}
        return {job.id: refused.get(job.id) or builds[job.builder_id] for job in jobs if job.builder_id in builds}


_NO_SCRIPT = "it is a whole GitHub job, which only Actions can run"


def _needs(job: definition.Job) -> str:
    """The same for the cells of a suite that ask the same of a machine."""
    own = job.definition
    return repr((own.id, own.host, own.resources, own.timeout_minutes, own.image, own.modules, own.scheduler_options))
