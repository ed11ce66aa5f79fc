"""The `ci-select` command, both as installed and as copied into a repository."""

from __future__ import annotations

import argparse
import gc
import json
import os
import sys

from ..core import actions
from ..core.console import OK, CheckFailed, UserError, add_format, execute, new_parser, printable, some
from ..core.manifest import find_root
from ..core.record import BRIEF_NAME, PLAN_NAME
from . import show
from .change import Change, from_git
from .drift import read_checked
from .expected import TRY_AGAIN
from .manifest import Manifest, Project
from .plan import EVENTS, Plan, Request
from .planner import make_plan

MAX_ANNOTATIONS = 10  # all that GitHub shows of one kind
_FOR_API = ("GITHUB_API_URL", "GITHUB_TOKEN", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")


def parser() -> argparse.ArgumentParser:
    result = new_parser("ci-select", "Show which jobs a change runs, and why. By default the change is your branch.")
    add_change_options(result)
    result.add_argument("--draft", action="store_true", help="plan as for a draft pull request")
    result.add_argument("--passed", metavar="DIR", help="reuse the passes that this results folder holds")
    add_format(result, "markdown")
    return result


def add_change_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the change")
    add = group.add_argument
    add("--base", metavar="REF", help="compare from where the branch left REF (the default branch)")
    add("--head", metavar="REF", help="compare up to REF, without uncommitted work")
    add("--files", metavar="PATH", nargs="+", action="extend", help="take these files as changed; needs no git")
    add("--files-from", metavar="FILE", help="read changed files from FILE, one a line; - for standard input")
    add("--all", action="store_true", help="every cell of every suite that is not manual")
    add("--event", choices=EVENTS, help="plan as for this event (pull_request)")
    add("--label", action="append", default=[], help="plan as if the pull request had this label")
    add("--pr", metavar="N", type=int, help="take the cells that tiers give pull request N")


def names_change(args: argparse.Namespace) -> bool:
    return bool(args.all or any(option is not None for option in (args.base, args.head, args.files, args.files_from)))


def read_request(args: argparse.Namespace, root: str, project: Project) -> Request:
    """What the options ask for; in Actions, with no option that names the change, what the event asks for."""
    refs = [ref for ref in (args.base, args.head) if ref is not None]
    if sum(map(bool, (refs, args.files, args.files_from is not None, args.all))) > 1:
        raise UserError("name the change in one way: --base and --head, --files, --files-from or --all")
    if "" in [*refs, *(args.files or ())]:
        raise UserError("an empty argument names no change; check the variable that it came from")
    if actions.in_actions() and not names_change(args):
        from .event import from_event

        return from_event(root, project)
    if args.all:
        change = Change(everything="--all was given")
    elif args.files or args.files_from is not None:
        from . import files

        change = files.from_arguments(root, args.files) if args.files else files.from_list(root, args.files_from)
    elif args.event in ("schedule", "workflow_dispatch") and not refs:
        change = Change(everything=f"a {args.event} event has no diff")
    else:
        change = from_git(root, project.default_branch, args.base, args.head)
    labels = [label.lower().removeprefix(project.label_prefix.lower()).strip() for label in args.label]
    event, full = args.event or "pull_request", args.all and not args.event
    return Request(change, event, labels=labels, rotation=args.pr or 0, full=full, draft=getattr(args, "draft", False))


def select(args: argparse.Namespace, root: str, manifest: Manifest | None = None) -> int:
    """Print the plan. Unless given a manifest, use the generated one, which must be up to date."""
    gc.disable()  # a short process with no cycles to free
    manifest = manifest or read_checked(root, as_committed=actions.in_actions())
    plan = plan_for(args, root, manifest)
    sections = show.sections(plan) if args.format == "text" or actions.in_actions() else None
    if args.format == "json":
        text = show.as_json(plan)
    else:
        text = show.as_text(plan, sections) if args.format == "text" else show.as_markdown(plan, sections)
    if actions.in_actions():
        _publish(manifest, plan, show.as_markdown(plan, sections))
        # The runner obeys `##[` anywhere in a line, and file names are in the text.
        text = text.replace("##[", "#\\u0023[" if args.format == "json" else "## [")
    print(text)
    if plan.failed:  # it is this job that fails, so that GitHub's "Re-run failed jobs" plans anew
        failed = some([omitted.job.id for omitted in plan.failed])
        raise CheckFailed(f"{failed} failed on these inputs in {plan.failed[0].url}; {TRY_AGAIN}")
    gc.freeze()  # which also spares the collection at exit
    return OK


def plan_for(args: argparse.Namespace, root: str, manifest: Manifest) -> Plan:
    """What the options or the event select, less what has already passed."""
    request = read_request(args, root, manifest.project)
    plan = make_plan(manifest, request)
    if args.passed is not None:
        from .passed import reuse_from_folder

        return reuse_from_folder(manifest, request, plan, root, args.head, args.passed)
    if plan.jobs and actions.in_actions() and not names_change(args) and all(map(os.environ.get, _FOR_API)):
        return _with_earlier_runs(manifest, request, plan, root)
    return plan


def _with_earlier_runs(manifest: Manifest, request: Request, plan: Plan, root: str) -> Plan:
    from . import balance
    from .api import Api
    from .earlier import reuse_from_runs
    from .inputs import with_digests

    plan = reuse_from_runs(manifest, request, plan, root, Api())
    if any(job.shard for job in plan.jobs):
        plan = plan._replace(seconds=balance.fetch(Api()))
    return with_digests(manifest, plan, root, "HEAD")


def _publish(manifest: Manifest, plan: Plan, summary: str) -> None:
    from .outputs import outputs

    folder = os.environ.get("CI_PLAN_DIR")
    if folder:
        os.makedirs(folder, exist_ok=True)
        for name, text in ((PLAN_NAME, show.as_json(plan)), (BRIEF_NAME, json.dumps(plan.brief()._asdict()))):
            with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
                file.write(text)
        if plan.seconds:
            from . import balance

            balance.save(folder, plan.seconds)  # for the gate to add to
    actions.append("GITHUB_STEP_SUMMARY", summary)
    actions.append("GITHUB_OUTPUT", "\n".join(f"{name}={value}" for name, value in outputs(manifest, plan).items()))
    # On standard error, which the runner reads too, so that JSON stays JSON.
    for path in plan.unclaimed[:MAX_ANNOTATIONS] if manifest.project.unclaimed == "everything" else ():
        message = f"No component claims {printable(path)}, so everything runs. Add it to `paths` or to `ignore`."
        print(actions.command("warning", message, file=path), file=sys.stderr)
    for note in plan.notes:
        print(actions.command("warning", note), file=sys.stderr)


def main(root: str) -> int:
    return execute(parser(), lambda args: select(args, find_root() if "directory" in args else root))
