"""One `ci-run`: plan, copy the project, run, and leave the records."""

from __future__ import annotations

import argparse
import json
import os
import sys
import sysconfig
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ci_gen.run import earlier, journal, progress, tree
from ci_gen.run.driver import Driver, Work
from ci_gen.run.journal import Journal
from ci_gen.run.local import Local
from ci_gen.run.overrides import Overridden
from ci_gen.run.planning import Planner, read_local_request
from ci_gen.run.signals import Signals
from ci_gen.run.snapshot import Snapshot
from ci_gen.run.source import Jobs, open_project
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.core.codec import encode
from ci_gen.runtime.core.console import UserError, count, printable
from ci_gen.runtime.core.git import HOOK_VARIABLES
from ci_gen.runtime.core.manifest import digest_of
from ci_gen.runtime.core.saved_plan import Brief, Planned
from ci_gen.runtime.job.lookup import find_jobs
from ci_gen.runtime.job.record import fresh_folder
from ci_gen.runtime.select import show
from ci_gen.runtime.select.command import names_change
from ci_gen.runtime.select.inputs import with_digests
from ci_gen.runtime.select.plan import Plan, Request
from ci_gen.spec.places import override_path
from ci_gen.vcs.repository import GitError, find_commit, open_repository

if TYPE_CHECKING:
    from ci_gen.run.cluster import Cluster


@dataclass(frozen=True, kw_only=True)
class Prepared:
    work: Work
    backend: Local | Cluster
    plan: Plan | None = None  # None when the last one is taken up again
    planned: tuple[Planned, ...] = ()
    brief: Brief | None = None
    snapshot: Snapshot | None = None  # None if an earlier ci-run started the jobs


def prepare(args: argparse.Namespace, root: Path, space: Workspace, last: Workspace, signals: Signals) -> Prepared:
    """`last` has the last run's records. It is `space`, except in a dry run."""
    unfinished = journal.read(space)
    _check_options(args)
    if args.attach or args.cancel:
        if not unfinished:
            raise UserError(f"no run on a cluster is under way in {space.results}")
        return _resume(args, space, unfinished, signals)
    manifest, source = open_project(root)
    request = read_local_request(args, root, manifest)
    last_plan = last.last_plan() if args.failed else None
    snapshot = Snapshot(root, space, last_plan.head if last_plan else _commit(root, args.head))
    tree.discard(space.snapshot if unfinished else space.work)
    if snapshot.head:
        manifest, source = open_project(snapshot.project())
        snapshot.root = snapshot.project()
    fingerprint = "" if args.backend == "local" or args.dry_run else _fingerprint(args, request, snapshot, space)
    if unfinished and unfinished.fingerprint == fingerprint:
        return _resume(args, space, unfinished, signals)
    if unfinished:
        raise UserError(
            f"{space.results} has an unfinished run of {count(len(unfinished.waits), 'job')} on {unfinished.backend}, "
            "started from other files or options; collect it with `ci-run --attach`, remove it with "
            "`ci-run --cancel`, or choose another folder with --results"
        )
    backend: Local | Cluster = Local(space, snapshot, _environment(), args.jobs, args.keep, args.verbose)
    if args.backend != "local":
        backend = _cluster(args, space, Journal(backend=args.backend, prefix="", fingerprint=fingerprint), signals)
    override = override_path(root)
    if override.exists():
        source = Overridden(source, snapshot.root, override, manifest)
    planner = Planner(manifest, Jobs(source), backend, space, override)
    if args.failed:
        jobs = planner.failed(last)
        plan, work = None, planner.work(jobs)
        brief = Brief(only=earlier.tests_to_repeat(work.jobs, last))
    else:
        plan, work = planner.plan(request, args.names)
        if not args.dry_run and not override.exists():  # only a pass of the specs as they are may be reused
            plan = with_digests(manifest, plan, str(root), snapshot.head)
        jobs, brief = plan.jobs, plan.brief()
    brief = brief._replace(seconds=earlier.shard_seconds(work.jobs, root, space))
    planned = tuple(job.describe() for job in jobs)
    return Prepared(work=work, backend=backend, plan=plan, planned=planned, brief=brief, snapshot=snapshot)


def execute(args: argparse.Namespace, prepared: Prepared, space: Workspace, signals: Signals) -> None:
    backend, work, snapshot = prepared.backend, prepared.work, prepared.snapshot
    cluster = None if isinstance(backend, Local) else backend
    due = len(work.jobs) - len(work.refused)
    if snapshot and (due or cluster):
        snapshot.project()
        snapshot.for_one_job = due == 1
    signals.catch(hang_up=not cluster)  # a cluster's jobs outlive a dropped connection
    if snapshot:
        _start(prepared, space, snapshot)
    if snapshot and cluster:
        _open(cluster, work, snapshot, args.env)
    if args.cancel:
        backend.cancel()
    command = ["ci-run", *(["--backend", cluster.journal.backend] if cluster else [])]
    command += ["--head", snapshot.head[:12]] if snapshot and snapshot.head else []
    try:
        with progress.show(work.jobs, space, args.verbose) as display:
            Driver(work, backend, space, display, command).run(signals)
    except BaseException:
        if not cluster:
            backend.cancel()
        raise
    if cluster:
        cluster.close()


def _check_options(args: argparse.Namespace) -> None:
    if (args.attach or args.cancel) and (args.names or args.failed or args.dry_run or names_change(args)):
        raise UserError("--attach and --cancel take the last run as it is, so they go without a choice of jobs")
    if args.failed and (args.names or names_change(args)):
        raise UserError("--failed takes its jobs from the last run, so it goes without names or a change")


def _start(prepared: Prepared, space: Workspace, snapshot: Snapshot) -> None:
    if prepared.plan:
        space.start(prepared.plan.saved()._replace(head=snapshot.head))
        print(printable(show.headline(prepared.plan)), file=sys.stderr)
    else:
        space.restart(prepared.planned)
    for job in prepared.work.jobs:
        fresh_folder(str(space.results), job.id)
    space.home.mkdir(parents=True, exist_ok=True)
    space.brief.write_text(json.dumps(encode(prepared.brief)))


def _open(cluster: Cluster, work: Work, snapshot: Snapshot, named: list[str]) -> None:
    """The variables that a workflow would set, such as secrets, here come from our own environment."""
    given = {name for job in work.jobs for name in job.definition.given}
    given |= {name for job in work.jobs for step in job.definition.steps for name in step.given}
    cluster.journal = replace(
        cluster.journal,
        prefix=str(snapshot.prefix()),
        forward=[*named, *sorted(given)],
        waits={name: list(others) for name, others in work.waits.items()},
        covers={name: list(suites) for name, suites in work.covers.items()},
        refused=dict(work.refused),
    )
    cluster.open(cluster.space.snapshot)
    cluster.journal.save(cluster.space)


def _resume(args: argparse.Namespace, space: Workspace, unfinished: Journal, signals: Signals) -> Prepared:
    cluster = _cluster(args, space, unfinished, signals)
    if not cluster.scheduler.shares_files and unfinished.login != os.uname().nodename:
        raise UserError(f"the run in {space.results} is in the queue of {unfinished.login}; log in there")
    note = ", which test the files as they were when it started" if args.attach else ""
    print(f"Reattaching to the {count(len(unfinished.waits), 'job')} of {unfinished.name}{note}", file=sys.stderr)
    jobs = [find_jobs(str(space.home), name, [], scripted=False)[-1] for name in unfinished.waits]
    return Prepared(work=Work(jobs, unfinished.waits, unfinished.covers, unfinished.refused), backend=cluster)


def _fingerprint(args: argparse.Namespace, request: Request, snapshot: Snapshot, space: Workspace) -> str:
    """Of the files and of what is asked, to tell whether an unfinished run is this one."""
    from ci_gen.run import archive

    snapshot.project()
    asked = request._replace(change=request.change._replace(paths=sorted(request.change.paths), source="", before=None))
    return digest_of([args.backend, args.names, args.failed, asked, archive.digest(space.snapshot)])


def _commit(root: Path, ref: str | None) -> str | None:
    if ref is None:
        return None
    try:
        with open_repository(root) as repo:
            commit = find_commit(repo, ref)
    except GitError:
        commit = None
    if not commit:
        raise UserError(f"--head {ref}: no such commit; check the name, or fetch it")
    return commit


def _environment() -> dict[str, str]:
    # The jobs must not talk to a runner, nor reach the checkout through what a git hook sets.
    env = {name: value for name, value in os.environ.items() if name not in ("GITHUB_ACTIONS", *HOOK_VARIABLES)}
    env["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])  # ci-report, for benchmarks
    return env


def _cluster(args: argparse.Namespace, space: Workspace, notes: Journal, signals: Signals) -> Cluster:
    from ci_gen.run.cluster import Cluster, Options

    def relay(line: bytes) -> None:
        sys.stderr.buffer.write(line)
        sys.stderr.buffer.flush()

    options = Options(handover=space.handover, keep=args.keep, relay=relay if args.verbose else None)
    return Cluster(space, notes, _environment(), signals, options)
