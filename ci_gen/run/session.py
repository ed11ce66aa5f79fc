"""One `ci-run`: copy the project, plan, run, and leave the records."""

import argparse
import contextlib
import json
import os
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci_gen.generate import files, limits
from ci_gen.generate.manifest import compile_manifest, dumps
from ci_gen.generate.scripts import has_expression
from ci_gen.run import choose, journal, parcel, progress, tree
from ci_gen.run.backend import Backend
from ci_gen.run.cluster import Cluster, Options
from ci_gen.run.driver import Driver
from ci_gen.run.journal import Journal
from ci_gen.run.local import Local
from ci_gen.run.signals import Signals
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.core.console import UserError, count, printable
from ci_gen.runtime.core.git import HOOK_VARIABLES, Git, Unknown
from ci_gen.runtime.core.manifest import MANIFEST, Data, digest_of
from ci_gen.runtime.job import record
from ci_gen.runtime.select import show
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.command import names_change, read_request
from ci_gen.runtime.select.plan import Job, Plan, Request, make_plan
from ci_gen.spec.load import load
from ci_gen.spec.model import Project


@dataclass(frozen=True)
class Prepared:
    plan: Plan | None  # None when the last one is taken up again
    jobs: list[Job]
    refused: dict[str, str]  # by suite id, why it cannot run here
    backend: Backend
    resumed: bool = False  # an earlier ci-run started it
    head: str | None = None  # the commit that is tested, if not the work tree


def prepare(args: argparse.Namespace, root: Path, space: Workspace, last: Workspace, signals: Signals) -> Prepared:
    """`last` has the last run's records. It is `space`, except in a dry run."""
    earlier = journal.read(space)
    if args.attach or args.cancel:
        if args.names or args.failed or args.dry_run or names_change(args):
            raise UserError("--attach and --cancel take the last run as it is, so they go without a choice of jobs")
        if not earlier:
            raise UserError(f"no run on a cluster is under way in {space.results}")
        return _resume(args, space, earlier, signals)
    if args.failed and (args.names or names_change(args)):
        raise UserError("--failed takes its jobs from the last run, so it goes without names or a change")
    project = load(root)
    manifest = compile_manifest(project)
    request = _request(args, root, manifest)
    head = (last.last_plan() or {}).get("head") if args.failed else _commit(root, args.head)
    tree.remove(space.snapshot if earlier else space.work)
    try:
        copy = tree.snapshot(root, space.snapshot, head, space.results)
    except Unknown as error:
        raise UserError(f"the project could not be copied: {error}") from None
    if head:
        project = load(copy)
        manifest = compile_manifest(project)
    _install(copy, files.runnable(project) | {MANIFEST: dumps(manifest)})
    prefix, base, fingerprint = copy.relative_to(space.snapshot), request.change.base, ""
    if args.backend != "local":
        asked = request._replace(change=request.change._replace(paths=sorted(request.change.paths), source=""))
        fingerprint = digest_of([args.backend, args.names, args.failed, asked, parcel.digest(space.snapshot)])
    if earlier and earlier.fingerprint == fingerprint:
        return _resume(args, space, earlier, signals)
    if earlier:
        raise UserError(
            f"{space.results} has an unfinished run of {count(len(earlier.jobs), 'job')} on {earlier.backend}, "
            "started from other files or options; collect it with `ci-run --attach`, remove it with "
            "`ci-run --cancel`, or choose another folder with --results"
        )
    backend: Backend
    if args.backend == "local":
        backend = Local(
            space, prefix, manifest["project"]["hosts"], _environment(base), args.jobs, args.keep, args.verbose
        )
    else:
        forward = [*args.env, *_from_workflow(project)]
        new = Journal(
            backend=args.backend,
            manifest=manifest,
            prefix=str(prefix),
            base=base,
            forward=forward,
            fingerprint=fingerprint,
        )
        backend = _cluster(args, space, new, signals)
    return replace(_choose(args, project, manifest, request, last, backend), head=head)


def execute(args: argparse.Namespace, prepared: Prepared, space: Workspace, signals: Signals) -> None:
    backend, jobs = prepared.backend, prepared.jobs
    cluster = backend if isinstance(backend, Cluster) else None
    signals.catch(hang_up=not cluster)  # a cluster's jobs outlive a dropped connection
    if prepared.plan:
        space.start(json.loads(show.as_json(prepared.plan)) | {"head": prepared.head})
        print(printable(show.headline(prepared.plan)), file=sys.stderr)
    elif not prepared.resumed:
        space.restart(jobs)
    for job in () if prepared.resumed else jobs:
        record.fresh_folder(str(space.results), job)
    if cluster and not prepared.resumed:
        cluster.open(space.snapshot)
        replace(cluster.journal, jobs=[job.id for job in jobs], refused=prepared.refused).save(space)
    if args.cancel:
        backend.cancel()
    command = ["ci-run", *(["--backend", cluster.journal.backend] if cluster else [])]
    command += ["--head", prepared.head[:12]] if prepared.head else []
    try:
        with progress.show(jobs, space, args.verbose) as display:
            Driver(choose.prerequisites(jobs), jobs, backend, space, display, command).run(prepared.refused, signals)
    except BaseException:
        if not cluster:
            backend.cancel()
        raise
    if cluster:
        cluster.close()


def _choose(
    args: argparse.Namespace, project: Project, manifest: Data, request: Request, last: Workspace, backend: Backend
) -> Prepared:
    refused: dict[str, str] = {}
    asked: set[str] = set()
    if args.failed:
        jobs = _failed(manifest, last)
        _ask(backend, project, jobs, asked, refused)
        return Prepared(None, jobs, refused, backend)
    names, keep = choose.split_words(manifest, args.names)
    while True:  # a suite that cannot run here covers nothing, which may bring in more
        plan = make_plan(manifest, request._replace(names=[*request.names, *names]), refused)
        plan = choose.narrow(plan, keep) if keep else plan
        if not _ask(backend, project, plan.jobs, asked, refused):
            return Prepared(plan, plan.jobs, refused, backend)


def _resume(args: argparse.Namespace, space: Workspace, earlier: Journal, signals: Signals) -> Prepared:
    cluster = _cluster(args, space, earlier, signals)
    if not cluster.scheduler.shares_files and earlier.login != os.uname().nodename:
        raise UserError(f"the run in {space.results} is in the queue of {earlier.login}; log in there")
    every = {job.id: job for job in choose.every_job(earlier.manifest)}
    note = ", which test the files as they were when it started" * args.attach
    print(f"Reattaching to the {count(len(earlier.jobs), 'job')} of {earlier.name}{note}", file=sys.stderr)
    return Prepared(None, [every[name] for name in earlier.jobs], earlier.refused, cluster, resumed=True)


def _request(args: argparse.Namespace, root: Path, manifest: Data) -> Request:
    """With names, --head alone only says which files to test."""
    change = names_change(argparse.Namespace(**vars(args) | {"head": None}))
    if args.failed or (choose.split_words(manifest, args.names)[0] and not change):
        return Request(Change(source="asked for by name"))
    return read_request(args, str(root), manifest["project"])


def _commit(root: Path, ref: str | None) -> str | None:
    if ref is None:
        return None
    with contextlib.suppress(Unknown):
        if commit := Git(str(root)).commit(ref):
            return commit
    raise UserError(f"--head {ref}: no such commit; check the name, or fetch it")


def _install(copy: Path, generated: dict[str, str]) -> None:
    """Jobs follow the specs as they are, whether or not ci-gen has run since."""
    for name, content in generated.items():
        path = copy / name
        if not path.parent.resolve().is_relative_to(copy):
            raise UserError(f"{Path(name).parent} is a link out of the project; make it a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(0o777 if content.startswith("#!") else 0o666)
        path.write_bytes(content.encode())


def _environment(base: str | None) -> dict[str, str]:
    # The jobs must not talk to a runner, nor reach the checkout through what a git hook sets.
    env = {name: value for name, value in os.environ.items() if name not in ("GITHUB_ACTIONS", *HOOK_VARIABLES)}
    env["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])  # ci-report, for benchmarks
    return env | ({"CI_BASE": base} if base else {})


def _from_workflow(project: Project) -> list[str]:
    """The variables that a workflow would set, such as secrets. Under ci-run they come from its own environment."""
    envs = (env for suite in project.suites for env in (suite.environment.env, *(step.env for step in suite.steps)))
    return sorted({name for env in envs for name, value in env.items() if has_expression(value)})


def _cluster(args: argparse.Namespace, space: Workspace, notes: Journal, signals: Signals) -> Cluster:
    def relay(line: bytes) -> None:
        sys.stderr.buffer.write(line)
        sys.stderr.buffer.flush()

    options = Options(handover=space.handover, keep=args.keep, relay=relay if args.verbose else None)
    return Cluster(space, notes, _environment(notes.base), signals, options)


def _failed(manifest: Data, space: Workspace) -> list[Job]:
    last = space.last_plan()
    if last is None:
        raise UserError(f"{space.results} holds no earlier run; leave out --failed")
    return choose.again(manifest, last, space.unpassed())


def _ask(backend: Backend, project: Project, jobs: Sequence[Job], asked: set[str], refused: dict[str, str]) -> bool:
    """Add to `refused` the suites that cannot run here; returns whether there were any."""
    new = {job.suite["id"]: job for job in reversed(jobs) if job.suite["id"] not in asked}
    asked.update(new)
    suites = [suite for suite in project.suites if suite.id in new]
    limits.check_steps(suites)
    found = {suite.id: "it is a whole GitHub job, which only Actions can run" for suite in suites if suite.native}
    answers = backend.refusals([job for name, job in new.items() if name not in found])
    found |= {name: answers[job.id] for name, job in new.items() if job.id in answers}
    for job in new.values():  # a split job needs both of its hosts
        halves = [job.suite["id"], *filter(None, [job.suite["receives"]])]
        if why := next((found[half] for half in halves if half in found), None):
            found |= dict.fromkeys(halves, why)
    refused |= found
    return bool(found)
