"""One `ci-run`: copy the project, plan, run, and leave the records."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_gen.generate import files, limits
from ci_gen.generate.manifest import compile_manifest, dumps
from ci_gen.run import choose, progress, tree
from ci_gen.run.backend import Backend
from ci_gen.run.driver import Driver
from ci_gen.run.local import Local
from ci_gen.run.workspace import Workspace
from ci_gen.runtime import record, show
from ci_gen.runtime.change import Change
from ci_gen.runtime.console import UserError, printable
from ci_gen.runtime.git import HOOK_VARIABLES, Unknown
from ci_gen.runtime.manifest import MANIFEST, Data
from ci_gen.runtime.plan import Job, Plan, Request, make_plan
from ci_gen.runtime.select import names_change, read_request
from ci_gen.spec.load import load
from ci_gen.spec.model import Project


@dataclass(frozen=True)
class Prepared:
    plan: Plan | None  # None when the last one is taken up again
    jobs: list[Job]
    refused: dict[str, str]  # by suite id, why it cannot run here
    backend: Backend


def prepare(args: argparse.Namespace, root: Path, space: Workspace) -> Prepared:
    project = load(root)
    manifest = compile_manifest(project)
    request = _request(args, root, manifest)
    tree.remove(space.work)
    try:
        copy = tree.snapshot(root, space.snapshot, args.head, space.results)
    except Unknown as error:
        raise UserError(f"the project could not be copied: {error}") from None
    if args.head:
        project = load(copy)
        manifest = compile_manifest(project)
    _install(copy, files.runnable(project) | {MANIFEST: dumps(manifest)})
    backend = _backend(args, space, copy.relative_to(space.snapshot), request.change.base)
    refused: dict[str, str] = {}
    asked: set[str] = set()
    if args.failed:
        jobs = _failed(manifest, space)
        _ask(backend, project, jobs, asked, refused)
        return Prepared(None, jobs, refused, backend)
    names, keep = choose.split_words(manifest, args.names)
    while True:  # a suite that cannot run here covers nothing, which may bring in more
        plan = make_plan(manifest, request._replace(names=[*request.names, *names]), refused)
        plan = choose.narrow(plan, keep) if keep else plan
        if not _ask(backend, project, plan.jobs, asked, refused):
            return Prepared(plan, plan.jobs, refused, backend)


def execute(prepared: Prepared, space: Workspace, plain: bool) -> bool:
    """Run the jobs; returns whether a signal cut the run short."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: signals.append(received))
    if prepared.plan:
        space.start(show.as_json(prepared.plan))
        print(printable(show.headline(prepared.plan)), file=sys.stderr)
    try:
        with progress.show(prepared.jobs, space, plain) as display:
            Driver(prepared.jobs, prepared.backend, space, display).run(prepared.refused, lambda: bool(signals))
    except BaseException:
        prepared.backend.cancel()
        raise
    return bool(signals)


def _request(args: argparse.Namespace, root: Path, manifest: Data) -> Request:
    if args.failed and (args.names or names_change(args)):
        raise UserError("--failed takes its jobs from the last run, so it goes without names or a change")
    if args.failed or (choose.split_words(manifest, args.names)[0] and not names_change(args)):
        return Request(Change(source="asked for by name"))
    return read_request(args, str(root), manifest["project"])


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


def _backend(args: argparse.Namespace, space: Workspace, prefix: Path, base: str | None) -> Backend:
    # The jobs must not talk to a runner, nor reach the checkout through what a git hook sets.
    env = {name: value for name, value in os.environ.items() if name not in ("GITHUB_ACTIONS", *HOOK_VARIABLES)}
    env |= {"CI_BASE": base} if base else {}
    return Local(space, prefix, env, args.jobs, args.keep, args.verbose)


def _failed(manifest: Data, space: Workspace) -> list[Job]:
    last = space.last_plan()
    if last is None:
        raise UserError(f"{space.results} holds no earlier run; leave out --failed")
    return choose.unfinished(
        manifest, last, lambda job: (record.load(str(space.folder(job))) or {}).get("state") == "passed"
    )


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
