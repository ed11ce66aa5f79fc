"""The command behind every runner script: `net.sh debug=yes shlib=with`."""

from __future__ import annotations

import argparse
import json
import os
import time

from ..core import actions
from ..core import manifest as manifests
from ..core.cells import arguments, job_folder
from ..core.console import FAILED, INTERRUPTED, OK, UserError, execute, some, suggest
from ..core.manifest import Data
from ..select.plan import Job
from . import cache, progress, record
from .process import Supervisor
from .run import UNFINISHED, JobRun, Stop, archive_path


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(prog="ci-job", description="Run one job in this checkout.", allow_abbrev=False)
    add = result.add_argument
    add("suite", help="a suite or a job's id; a runner script gives its own")
    add("cell", nargs="*", metavar="AXIS=VALUE", help="the cell, by enough of its values, or as JSON")
    add("--results", metavar="DIR", help="where the record and logs go")
    add(
        "--handover", metavar="DIR", help="where a split job's build is left or found; without it, both halves run here"
    )
    add("--steps", metavar="A-B", help="run only these steps, adding to the record; for workflows")
    add("--check", action="store_true", help="only say why this machine cannot run the job")
    add("--locate", action="store_true", help="only write the job's names to GITHUB_OUTPUT; for workflows")
    return result


def find_job(manifest: Data, name: str, words: list[str]) -> Job:
    suites = manifests.suites(manifest)
    suite = suites.get(name.partition(":")[0])
    if not suite or not suite["script"]:
        raise UserError(f"no suite with a script is named '{name}'; {suggest(name, suites)}")
    jobs = [Job(suite, number) for number in range(len(suite["cells"]))]
    if len(words) == 1 and words[0].startswith("{"):
        try:
            words = arguments(json.loads(words[0]))
        except (ValueError, RecursionError) as error:
            raise UserError(f"the cell is not valid JSON: {error}") from None
    found = (
        [job for job in jobs if job.id == name]
        if ":" in name
        else [j for j in jobs if set(words) <= set(arguments(j.cell))]
    )
    found = [job for job in found if set(words) == set(arguments(job.cell))] or found
    if len(found) != 1:
        cells = some([" ".join(arguments(job.cell)) or "no values" for job in found or jobs], 8).replace(", ", " | ")
        raise UserError(f"{'name one cell' if found else 'there is no such cell'} of {suite['id']}: {cells}")
    return found[0]


def launch(args: argparse.Namespace, root: str) -> int:
    manifest = manifests.read(root)
    job = find_job(manifest, args.suite, args.cell)
    temporary = os.environ.get("RUNNER_TEMP") if actions.in_actions() else None
    results = os.path.abspath(args.results or os.path.join(temporary or cache.project_folder(root), "ci-jobs"))
    handover = args.handover and os.path.abspath(args.handover)
    if actions.in_actions() and not args.check:
        names = {"name": job_folder(job.id), "logs": os.path.join(results, job_folder(job.id))}
        if handover:
            names.update(build=f"build-{job_folder(job.builder_id)}", archive=archive_path(handover, job))
        actions.append("GITHUB_OUTPUT", "\n".join(f"{key}={value}" for key, value in names.items()))
    if args.locate:
        return OK
    numbers = range(1, len(job.suite["steps"]) + 1)
    if args.steps and args.steps not in (f"{first}-{last}" for last in numbers for first in range(1, last + 1)):
        raise UserError(f"--steps takes two step numbers, as in 1-{numbers[-1]}")
    jobs = [job]
    if job.suite["receives"] and not handover and not args.check:
        jobs.insert(0, Job(manifests.suites(manifest)[job.suite["receives"]], job.number))
    supervisor = Supervisor()
    try:
        for half in jobs:
            run = JobRun(root, manifest, half, supervisor)
            try:
                status = _check(run) if args.check else _run(run, results, handover, args.steps)
            finally:
                run.close()
            if status != OK:
                break
        return status
    finally:
        supervisor.close()


def _check(run: JobRun) -> int:
    try:
        run.check(whole_suite=True)
    except Stop as stop:
        print(stop.args[1])
        return FAILED if stop.args[0] == "no-host" else INTERRUPTED
    return OK


def _run(run: JobRun, results: str, handover: str | None, span: str | None) -> int:
    job, steps = run.job, run.suite["steps"]
    first, last = map(int, span.split("-")) if span else (1, len(steps))
    if not any("uses" not in step for step in steps[: first - 1]):
        first = 1
    folder = os.path.join(results, job_folder(job.id))
    entry = record.load(folder) if first > 1 else None
    if entry is None:
        folder = record.fresh_folder(results, job)
        entry = record.new_record(job, *UNFINISHED)
        name = os.uname().nodename
        entry.update(
            started=time.time(), machine={"name": name, "runner": os.environ.get("RUNNER_NAME", name), "gpus": []}
        )
        if first > 1:
            entry.update(state="failed", reason="its earlier steps did not run")
    if os.environ.get("CI_JOB_STATUS", "success") != "success" and entry["state"] in ("not-run", "passed"):
        entry.update(state="failed", reason="an earlier step of the workflow did not pass")
    run.run(folder, entry, range(first, last + 1), handover)
    if (entry["state"], entry["reason"]) == UNFINISHED:
        return OK
    progress.job_ended(entry, folder)
    return {"passed": OK, "cancelled": INTERRUPTED}.get(entry["state"], FAILED)


def main(root: str) -> int:
    return execute(parser(), lambda args: launch(args, root), intermixed=True)
