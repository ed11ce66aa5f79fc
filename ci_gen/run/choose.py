"""From names on the command line, or from the last run, to the jobs to run."""

from collections.abc import Callable, Sequence

from ci_gen.runtime.core import manifest as manifests
from ci_gen.runtime.core.cells import arguments
from ci_gen.runtime.core.console import UserError, some
from ci_gen.runtime.core.manifest import Data
from ci_gen.runtime.select.plan import Job, Plan, named_suites


def split_words(manifest: Data, words: Sequence[str]) -> tuple[list[str], Callable[[Job], bool] | None]:
    """The components and suites that the words name, and a test for their cells if the words narrow those.

    A word is `net`, `framework/nvidia`, `net:debug=yes,shlib=with` or, for all that are named, `debug=yes`.
    """
    values = {word for word in words if "=" in word.partition(":")[0]}
    tested = {suite["receives"]: name for name, suite in manifests.suites(manifest).items()}  # either half means both
    parts = (word.partition(":") for word in words if word not in values)
    wanted = [(tested.get(name, name), colon, cell) for name, colon, cell in parts]
    names = list(dict.fromkeys(name for name, _, _ in wanted))
    if not values and not any(cell for _, _, cell in wanted):
        return names, None
    choices = [({suite["id"] for suite in named_suites(manifest, name)}, cell) for name, _, cell in wanted]

    def fits(job: Job, suites: set[str], cell: str) -> bool:
        exact = job.id.partition(":")[2] == cell  # a value may hold a comma
        return job.suite["id"] in suites and (not cell or exact or set(cell.split(",")) <= set(arguments(job.cell)))

    every = every_job(manifest)
    for (suites, cell), (name, _, _) in zip(choices, wanted, strict=True):
        if not any(fits(job, suites, cell) and values <= set(arguments(job.cell)) for job in every):
            known = some([job.id for job in every if job.suite["id"] in suites], 8).replace(", ", " ")
            raise UserError(f"{name} has no such cell; it has {known}")
    return (
        names,
        lambda job: values <= set(arguments(job.cell)) and (not choices or any(fits(job, *c) for c in choices)),
    )


def every_job(manifest: Data) -> list[Job]:
    return [
        Job(suite, number) for suite in manifests.suites(manifest).values() for number in range(len(suite["cells"]))
    ]


def prerequisites(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    """By job id, those of `jobs` that it waits for."""
    by_id = {job.id: job for job in jobs}
    by_suite: dict[str, list[Job]] = {}
    for job in jobs:
        by_suite.setdefault(job.suite["id"], []).append(job)
    return {
        job.id: [by_id[job.builder_id]]
        if job.suite["receives"]
        else [other for need in job.suite["needs"] for other in by_suite.get(need, ())]
        for job in jobs
    }


def narrow(plan: Plan, keep: Callable[[Job], bool]) -> Plan:
    """Just these jobs, and what they wait for."""
    waits = prerequisites(plan.jobs)
    queue = [job for job in plan.jobs if not job.suite["hands_over"] and keep(job)]
    if not queue:
        raise UserError("no selected job has those values; see the cells with --dry-run")
    kept = {job.id for job in queue}
    for job in queue:
        queue += [other for other in waits[job.id] if other.id not in kept]
        kept.update(other.id for other in waits[job.id])
    components = {job.suite["component"] for job in queue}
    return plan._replace(
        jobs=[job for job in plan.jobs if job.id in kept],
        reasons={name: reasons for name, reasons in plan.reasons.items() if name in components},
        left_out=[(job, why) for job, why in plan.left_out if job.suite["component"] in components],
    )


def again(manifest: Data, last: Data, unpassed: list[str]) -> list[Job]:
    """The jobs with these ids. A split job is built again, as its sources may have changed."""
    every = {job.id: job for job in every_job(manifest)}
    gone = [job["id"] for job in last["jobs"] if job["id"] not in every]
    if gone:
        raise UserError(f"the specs no longer have {some(gone)}; run again without --failed")
    builds = {every[name].builder_id for name in unpassed if name in every}
    return [job for job in every.values() if job.builder_id in builds]
