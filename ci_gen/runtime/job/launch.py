"""The command behind every runner script: `net.sh debug=yes shlib=with`."""

from __future__ import annotations

import argparse
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..core import actions
from ..core import record as records
from ..core.cells import job_folder
from ..core.codec import decode
from ..core.console import FAILED, INTERRUPTED, OK, UserError
from ..core.manifest import HOME
from ..core.options import execute
from ..core.record import Machine, Record
from ..core.saved_plan import BRIEF_NAME, Brief
from . import cache, carried, progress, workflow
from .definition import Job
from .host import Stop
from .lookup import find_jobs
from .process import Supervisor
from .record import fresh_folder, new_record
from .run import PAUSED, JobRun, Site
from .spool import spooled_stdout


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(prog="ci-job", description="Run one job in this checkout.", allow_abbrev=False)
    add = result.add_argument
    add("suite", help="a suite or a job's id; a runner script gives its own")
    add("cell", nargs="*", metavar="AXIS=VALUE", help="the cell, by enough of its values, or as JSON")
    add("--results", metavar="DIR", help="where the record and logs go")
    add("--check", action="store_true", help="only say why this machine cannot run the job")
    add = result.add_argument_group("for workflows and ci-run").add_argument
    add("--root", metavar="DIR", help="the project, if not the one that holds this program")
    add("--home", metavar="DIR", help="where the manifest and the scripts are, if not in the project")
    add("--brief", metavar="FILE", help="what the plan tells the job")
    add(
        "--handover", metavar="DIR", help="where a split job's build is left or found; without it, both halves run here"
    )
    add("--begin", action="store_true", help="only start the record, before the first action")
    add("--steps", metavar="A-B", help="run only these steps, adding to the record")
    add("--end", action="store_true", help="only complete the record, after the last action")
    return result


def launch(args: argparse.Namespace, root: str) -> int:
    site = _site(args, root)
    jobs = find_jobs(site.home, args.suite, args.cell)
    if site.handover or args.check:
        jobs = jobs[-1:]
    supervisor = Supervisor()
    with spooled_stdout(lambda: supervisor.cancelled):
        try:
            for job in jobs:
                if args.check:
                    status = _check(site, workflow.without_workflow(job), supervisor)
                elif _in_parts(args):
                    status = _run(args, site, job, supervisor)
                else:
                    with _workspace(site, job) as folder:
                        status = _run(args, site._replace(root=folder), workflow.without_workflow(job), supervisor)
                if status != OK:
                    break
        finally:
            supervisor.close()
    return status


def _in_parts(args: argparse.Namespace) -> bool:
    """Does a workflow run the job, a few steps at a time?"""
    return bool(args.begin or args.end or args.steps)


@contextmanager
def _workspace(site: Site, job: Job) -> Iterator[str]:
    """Steps that fill the workspace themselves get a new one, with a copy of the project where they expect it."""
    path = os.path.normpath(job.definition.checkout_path)
    if not job.definition.checkout_path or actions.in_actions() or workflow.missed(job):
        yield site.root
        return
    import shutil
    import tempfile

    if "${{" in path or path.split("/")[0] in ("", ".."):
        raise UserError(f"only a workflow can check {job.id} out to {path}; give the checkout a plain `path`")
    folder = os.path.realpath(tempfile.mkdtemp(prefix="ci-workspace-"))
    try:
        shutil.copytree(site.root, os.path.join(folder, path), symlinks=True, dirs_exist_ok=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # the steps may have left another user's files


def _site(args: argparse.Namespace, root: str) -> Site:
    temporary = os.environ.get("RUNNER_TEMP") if actions.in_actions() else None
    home = os.path.abspath(args.home or os.path.join(root, HOME))
    root = os.path.realpath(args.root or root)
    results = args.results or os.path.join(temporary or cache.project_folder(root), workflow.RESULTS)
    brief = args.brief or (temporary and os.path.join(temporary, workflow.PLAN, BRIEF_NAME))
    handover = args.handover and os.path.abspath(args.handover)
    return Site(root, home, os.path.abspath(results), handover, _read_brief(brief))


def _read_brief(path: str | None) -> Brief:
    """Without one, everything runs."""
    try:
        with open(path or "", "rb") as file:
            return decode(Brief, json.load(file))
    except (OSError, ValueError):
        return Brief(base=os.environ.get("CI_BASE", ""))


def _check(site: Site, job: Job, supervisor: Supervisor) -> int:
    run = JobRun(site, job, supervisor, carried.Carried())
    try:
        run.check()
    except Stop as stop:
        print(stop.reason)
        return FAILED if stop.state == "no-host" else INTERRUPTED
    finally:
        run.close()
    return OK


def _run(args: argparse.Namespace, site: Site, job: Job, supervisor: Supervisor) -> int:
    steps, folder = job.definition.steps, site.folder(job)
    positions = _positions(args, len(steps))
    in_parts = _in_parts(args)
    if actions.in_actions():
        workflow.announce(job)
    is_first = not args.end and all(step.action for step in steps[: positions.start - 1])
    earlier = None if is_first else records.load(folder)
    record = earlier or _start(site, job, in_parts)
    if not earlier and not is_first:
        record = record.ending("failed", "error", "its earlier steps did not run")
    record = workflow.note_actions(record) if in_parts else record
    is_awaiting = args.begin or any(step.state == "not-run" for step in _others(job, record, positions))
    last = args.end or not (in_parts and is_awaiting)

    kept = os.path.join(f"{site.results}-state", job_folder(job.id))
    run = JobRun(site, job, supervisor, carried.take_up(kept, job.definition.given) if in_parts else carried.Carried())
    try:
        record = run.run(record, positions, last)
    finally:
        run.close()
    if not last:
        carried.save(kept, run.left_for_later())
    if record.cause != "paused":
        if actions.in_actions():
            workflow.announce_end(job, record, folder)
        if not earlier or (earlier.state, earlier.reason) != (record.state, record.reason):
            progress.job_ended(record, folder)
    if args.steps and (steps[positions[0] - 1].conditional or steps[positions[0] - 1].may_fail):
        # The workflow takes this for the step's own outcome. `--end` gives the job's.
        return OK if record.steps[positions[0] - 1].state in ("passed", "skipped") else FAILED
    return exit_status(record)


def _positions(args: argparse.Namespace, total: int) -> range:
    if args.begin or args.end:
        return range(1, 1)
    if not args.steps:
        return range(1, total + 1)
    found = re.fullmatch(r"(\d{1,6})-(\d{1,6})", args.steps)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= total:
        raise UserError(f"--steps takes two step numbers, as in 1-{total}")
    return range(int(found[1]), int(found[2]) + 1)


def _others(job: Job, record: Record, positions: range) -> list[records.StepRecord]:
    """The steps that another process is yet to run or to hear of."""
    pairs = enumerate(zip(job.definition.steps, record.steps), 1)
    return [noted for position, (step, noted) in pairs if position >= positions.stop or step.action or step.conditional]


def _start(site: Site, job: Job, in_parts: bool) -> Record:
    fresh_folder(site.results, job.id)
    node = os.uname().nodename
    record = new_record(job)._replace(
        started=time.time(),
        machine=Machine(node, os.environ.get("RUNNER_NAME", node)),
        attempt=int(os.environ.get("GITHUB_RUN_ATTEMPT") or 1),
        inputs="" if job.definition.override else site.brief.inputs.get(job.id, ""),
    )
    return workflow.expect_actions(record).ending("not-run", "paused", PAUSED) if in_parts else record


def exit_status(record: Record) -> int:
    if record.state == "passed" or record.cause == "paused":
        return OK
    return INTERRUPTED if record.state == "cancelled" else FAILED


def main(root: str) -> int:
    return execute(parser(), lambda args: launch(args, root), intermixed=True)
