"""From names on the command line, or from the last run, to the jobs to run."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from ci_gen.runtime.core.cells import BUILD, arguments, with_shard
from ci_gen.runtime.core.console import UserError, some
from ci_gen.runtime.select.manifest import Manifest
from ci_gen.runtime.select.plan import Job, Plan, jobs_of
from ci_gen.runtime.select.planner import named_suites


class Words(NamedTuple):
    """A word is `net`, `framework/nvidia`, `net:debug=yes,shlib=with` or, for all that are named, `debug=yes`."""

    named: list[tuple[str, str]]  # a component or suite, and the cell, if one is given
    values: set[str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.named))

    @property
    def narrows(self) -> bool:
        return bool(self.values) or any(cell for _, cell in self.named)


def read_words(manifest: Manifest, words: Sequence[str]) -> Words:
    values = {word for word in words if "=" in word.partition(":")[0]}
    named = []
    for word in words:
        name, _, cell = word.partition(":")
        tested = manifest.suites.get(name.removesuffix(BUILD))
        if tested and tested.stages[0].builds:  # either half means both
            name = tested.id
        if word not in values:
            named.append((name, cell))
    return Words(named, values)


def wanted_by(manifest: Manifest, words: Words) -> Callable[[Job], bool]:
    """A test for the jobs that the words ask for."""
    if not words.named:
        return lambda job: words.values <= _values(job)
    wanted = set()
    for name, cell in words.named:
        jobs = [job for suite in named_suites(manifest, name) for job in jobs_of(suite) if not job.stage.builds]
        fitting = [job.id for job in jobs if _is_in(job, cell) and words.values <= _values(job)]
        if not fitting:
            raise UserError(f"{name} has no such cell; it has {some([job.id for job in jobs], 8).replace(', ', ' ')}")
        wanted.update(fitting)
    return lambda job: job.id in wanted


def _values(job: Job) -> set[str]:
    return set(arguments(with_shard(job.cell, job.shard)))


def _is_in(job: Job, cell: str) -> bool:
    is_exact = cell in (job.id.partition(":")[2], ",".join(arguments(job.cell)))  # a value may hold a comma
    return not cell or is_exact or set(cell.split(",")) <= _values(job)


def prerequisites(manifest: Manifest, jobs: Sequence[Job]) -> dict[str, list[Job]]:
    """By job id, those of `jobs` that it waits for."""
    builds = {(job.suite.id, job.number): job for job in jobs if job.stage.builds}
    tests: dict[str, list[Job]] = {}
    for job in jobs:
        if not job.stage.builds:
            tests.setdefault(job.suite.id, []).append(job)
    waits = {}
    for job in jobs:
        build = None if job.stage.builds else builds.get((job.suite.id, job.number))
        awaited = [other for suite in manifest.awaited(job.suite) for other in tests.get(suite.id, ())]
        waits[job.id] = [build] if build else awaited
    return waits


def narrow(manifest: Manifest, plan: Plan, keep: Callable[[Job], bool], besides: Iterable[Job] = ()) -> Plan:
    """Just these jobs and what they wait for, `besides` those that run in any case."""
    waits = prerequisites(manifest, plan.jobs)
    queue = [job for job in plan.jobs if not job.stage.builds and keep(job)]
    if not queue:
        raise UserError("no selected job has those values; see the cells with --dry-run")
    kept = {job.id for job in queue}
    for job in queue:
        queue += [other for other in waits[job.id] if other.id not in kept]
        kept.update(other.id for other in waits[job.id])
    kept.update(job.id for job in besides)
    jobs = [job for name in plan.reasons for job in _jobs_of(manifest, name) if job.id in kept]
    components = {job.suite.component for job in jobs}
    return plan._replace(
        jobs=jobs,
        reasons={name: reasons for name, reasons in plan.reasons.items() if name in components},
        left_out=[out for out in plan.left_out if out.job.suite.component in components and out.job.id not in kept],
    )


def _jobs_of(manifest: Manifest, component: str) -> list[Job]:
    return [job for suite in manifest.components[component].suites for job in jobs_of(suite)]


def again(
    manifest: Manifest, last: Iterable[str], unpassed: Collection[str], alone: Callable[[Job], bool]
) -> list[Job]:
    """The jobs with the `unpassed` ids. A split job is built again, as its sources may have changed.

    A shard brings all of its cell's, unless it can run `alone`.
    """
    every = {job.id: job for name in manifest.components for job in _jobs_of(manifest, name)}
    if gone := [name for name in last if name not in every]:
        raise UserError(f"the specs no longer have {some(gone)}; run again without --failed")
    cells = {(job.suite.id, job.number) for name, job in every.items() if name in unpassed}
    shards = (job for name, job in every.items() if name in unpassed and job.shard)
    whole = {(job.suite.id, job.number) for job in shards if not alone(job)}
    return [
        job
        for name, job in every.items()
        if (job.suite.id, job.number) in (cells if name in unpassed or not job.shard else whole)
    ]
