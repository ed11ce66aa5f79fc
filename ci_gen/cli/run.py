"""The `ci-run` command."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ci_gen.runtime.core.console import FAILED, INTERRUPTED, OK, UserError, count, printable, some
from ci_gen.runtime.core.manifest import find_root
from ci_gen.runtime.core.options import add_format, execute, new_parser
from ci_gen.runtime.core.saved_plan import Planned, SavedPlan
from ci_gen.runtime.job.cache import results_folder
from ci_gen.runtime.job.record import ONLY_IN_ACTIONS
from ci_gen.runtime.select import command as select
from ci_gen.runtime.select import show


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)


def _variable(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise argparse.ArgumentTypeError("give a variable's name; its value comes from the environment")
    return text


def parser() -> argparse.ArgumentParser:
    top = new_parser("ci-run", "Run the jobs that your change selects, or those named, each in a copy of your work.")
    add = top.add_argument
    add("names", nargs="*", metavar="COMPONENT", help="a component, component/suite or job id; AXIS=VALUE narrows")
    add("--backend", choices=("local", "htcondor", "slurm"), default="local", help="where the jobs run (local)")
    add(
        "-j",
        "--jobs",
        metavar="N",
        type=_positive,
        default=max(2, (os.cpu_count() or 1) // 2),
        help="local jobs at a time (half the CPUs)",
    )
    add("--results", metavar="DIR", type=Path, help="where records and logs go (under ~/.cache/ci-gen)")
    add("-n", "--dry-run", action="store_true", help="show what would run, and what cannot run here")
    add("--failed", action="store_true", help="run again only the jobs and tests that did not pass last time")
    add("--skip-no-host", action="store_true", help="leave no-host jobs out of the verdict")
    add("--keep", action="store_true", help="keep the jobs' work trees until the next run")
    add("-v", "--verbose", action="store_true", help="show the jobs' output as it comes")
    add = top.add_argument_group("on a cluster").add_argument
    add("--attach", action="store_true", help="take up the unfinished run, whatever has changed since it started")
    add("--cancel", action="store_true", help="remove the unfinished run's jobs, and collect those that ended")
    add(
        "--env", metavar="NAME", type=_variable, action="append", default=[], help="send this variable to HTCondor jobs"
    )
    add("--leg", action="store_true", help="run one job through its host's scheduler; for workflows")
    add("--handover", metavar="DIR", type=Path, help="with --leg, where a split job's build is left or found")
    add("--steps", metavar="A-B", default="", help="with --leg, the steps that lie between the job's actions")
    select.add_change_options(top)
    add_format(top)
    return top


def run(args: argparse.Namespace) -> int:
    root = Path(find_root())
    if args.leg:
        from ci_gen.run import submit

        return submit.run(root, args.names, args.handover, args.steps, args.env)
    if args.handover or args.steps:
        raise UserError("--handover and --steps go with --leg")
    folder = args.results or Path(results_folder())
    return (_dry_run if args.dry_run else _run)(args, root, folder)


def _run(args: argparse.Namespace, root: Path, folder: Path) -> int:
    from ci_gen.run import earlier, session, tree
    from ci_gen.run.signals import Signals
    from ci_gen.run.workspace import open_workspace

    signals = Signals()
    with open_workspace(folder) as space:
        try:
            prepared = session.prepare(args, root, space, space, signals)
            session.execute(args, prepared, space, signals)
        finally:
            if not args.keep and not space.journal.exists():
                tree.discard(space.work)
        earlier.learn_seconds(prepared.work.jobs, root, space)
        plan = space.last_plan() or SavedPlan(())
    planned = {job.id for job in prepared.work.jobs}
    passed = _report(args, space.results, planned)
    for note in _not_tested(plan, len(planned)):
        print(printable(note), file=sys.stderr)
    print(f"Records and logs: {space.results}", file=sys.stderr)
    if args.keep:
        print(f"Work trees: {space.work}", file=sys.stderr)
    return INTERRUPTED if signals() else OK if passed else FAILED


def _report(args: argparse.Namespace, folder: Path, planned: set[str]) -> bool:
    """Print the results of these jobs, and say whether they pass."""
    if not planned and args.format == "text":  # without loading the report's libraries
        print("Nothing to run: the plan has no jobs")
        return True
    from ci_gen.report import records
    from ci_gen.report.results import data, terminal

    # The folder may hold other files, and passes on older code, which are no part of the verdict.
    results = records.load(folder)
    if results.shard_faults:  # a shard that ran again may no longer fit those that had passed
        planned = planned | {job.id for job in results.jobs if job.record.shard}
    results = replace(results, jobs=tuple(job for job in results.jobs if job.id in planned))
    print((data if args.format == "json" else terminal).render(results, args.skip_no_host).rstrip("\n"))
    return results.passed(args.skip_no_host)


def _not_tested(plan: SavedPlan, ran: int) -> Iterator[str]:
    if passed := len(plan.jobs) - ran:
        yield f"Not run again: {count(passed, 'job')} that passed on the files as they were then"
    offline: dict[str, list[str]] = {}
    for job in plan.left_out:
        if job.cause == "offline":
            offline.setdefault(job.reason, []).append(job.id)
    for reason, names in offline.items():
        yield f"Not tested: {some(names, 10)} ({reason}); name a suite to run it here"


def _dry_run(args: argparse.Namespace, root: Path, folder: Path) -> int:
    from ci_gen.run import session, tree
    from ci_gen.run.signals import Signals
    from ci_gen.run.workspace import open_workspace

    with tempfile.TemporaryDirectory() as scratch, open_workspace(Path(scratch)) as space:
        prepared = session.prepare(args, root, space, replace(space, results=folder), Signals())
        tree.remove(space.work)
    work = prepared.work
    if args.format == "json":
        print(json.dumps({"jobs": [_foreseen(job, work.refused.get(job.id)) for job in prepared.planned]}))
        return OK
    print(show.as_text(prepared.plan) if prepared.plan else "\n".join(printable(job.id) for job in work.jobs))
    refusals = {(job.definition.id, work.refused[job.id]) for job in work.jobs if job.id in work.refused}
    for suite, why in sorted(refusals):
        print(printable(f"no-host: {suite}: {why}"))
    for suite, path in dict.fromkeys((job.definition.id, job.definition.override) for job in work.jobs):
        if path:
            print(printable(f"overridden: {suite}: {path}"))
    skipped = ((job.definition.id, step.name) for job in work.jobs for step in job.definition.steps if step.action)
    for suite, step in dict.fromkeys(skipped):
        print(printable(f"skipped: {suite}: {step}: {ONLY_IN_ACTIONS}"))
    return OK


def _foreseen(job: Planned, refusal: str | None) -> dict[str, object]:
    outcome = {"state": "no-host" if refusal else "not-run", "reason": refusal or "this is a dry run"}
    return show.as_object(job) | outcome


def main() -> int:
    return execute(parser(), run, intermixed=True)
