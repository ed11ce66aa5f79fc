"""`ci-select --tests`: the tests that a plan's jobs would run, each with its way from a changed file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ci_gen.run.source import Jobs
from ci_gen.runtime import __version__
from ci_gen.runtime.core.saved_plan import Brief
from ci_gen.runtime.job import cache
from ci_gen.runtime.job.affected import find
from ci_gen.runtime.job.affected.find import Affected
from ci_gen.runtime.job.definition import Job, Step
from ci_gen.runtime.select.plan import Plan


@dataclass(frozen=True)
class JobTests:
    suite: str
    steps: tuple[tuple[str, Affected], ...]  # each that has `tests`, by name

    @property
    def due(self) -> list[str] | None:
        """None for all."""
        parts = [found.due for _, found in self.steps]
        if not parts or None in parts:
            return None
        return sorted({name for part in parts for name in part or ()})


def preview(root: Path, plan: Plan, jobs: Jobs) -> dict[str, JobTests]:
    """By job id."""
    finder = _Finder(str(root), plan)
    return {job.id: finder.tests_of(jobs.runnable(job)) for job in plan.jobs}


class _Finder:
    def __init__(self, root: str, plan: Plan) -> None:
        self._root, self._plan = root, plan
        self._brief = Brief(plan.base or "", tuple(plan.changed), tuple(plan.ignored))
        self._found: dict[tuple[str, ...], Affected] = {}  # cells mostly ask the same

    def tests_of(self, job: Job) -> JobTests:
        steps = (step for step in job.definition.steps if step.tests and step.runs_in(job.cell))
        return JobTests(job.definition.suite, tuple((step.name, self._affected(job, step)) for step in steps))

    def _affected(self, job: Job, step: Step) -> Affected:
        source = step.tests
        if not source or not source.affected:
            return find.everything("the step does not say `affected: true`")
        if job.definition.suite not in self._plan.narrowed or not self._plan.changed:
            return find.everything(self._plan.everything or "only a pull request's own changes narrow a suite")
        if source.kind == "list":
            return find.everything("its `list` chooses, once the job runs")
        words = find.plain_words(source.arguments, os.path.join(self._root, step.working_directory), job.cell)
        if words is None:
            return find.everything(find.UNTOLD)
        key = source.kind, step.working_directory, *words
        if key not in self._found:
            self._found[key] = find.find(
                source.kind, self._root, step.working_directory, words, self._brief, find.run_here, _cache_folder()
            )
        return self._found[key]


def _cache_folder() -> str:
    return os.path.join(cache.home(), "affected", __version__)


def as_lines(tests: dict[str, JobTests]) -> Iterator[str]:
    shown: list[tuple[str, str, Affected]] = []
    for job in tests.values():
        shown += [(job.suite, *step) for step in job.steps if (job.suite, *step) not in shown]
    if not shown:
        yield from ("", "No selected job has a step with `tests`.")
    for suite, step, found in shown:
        yield ""
        if found.due is None:
            yield f"{suite}, {step}: all tests, because {found.reach.everything}"
            continue
        yield f"{suite}, {step}: {len(found.due) or 'none'} of {len(found.known):,} affected"
        for name, chain in sorted(found.reach.chains.items()):
            yield from (f"  {name}", f"    {' -> '.join(chain)}")
        always = found.reach.always
        for why, names in groupby(sorted(always, key=lambda name: (always[name], name)), always.get):
            yield f"  for any change, because {why}:"
            yield from (f"    {name}" for name in names)
