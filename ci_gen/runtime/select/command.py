"""The `ci-select` command, both as installed and as copied into a repository."""

from __future__ import annotations

import argparse
import gc

from ..core import actions
from ..core.console import UserError
from ..core.manifest import find_root
from ..core.options import add_format, execute, new_parser
from . import files
from .change import Change
from .drift import read_checked
from .manifest import Manifest, Project
from .plan import EVENTS, Plan, Request
from .planner import make_plan
from .workflow import report, with_earlier_runs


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
    add("--event", choices=EVENTS, help="plan as for this event (pull_request; push if the project has none)")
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
        change = files.from_arguments(root, args.files) if args.files else files.from_list(root, args.files_from)
    elif args.event in ("schedule", "workflow_dispatch") and not refs:
        change = Change(everything=f"a {args.event} event has no diff")
    else:
        change = files.from_git(root, project.default_branch, args.base, args.head)
    labels = [label.lower().removeprefix(project.label_prefix.lower()).strip() for label in args.label]
    event, full = args.event or project.usual_event, args.all and not args.event
    return Request(change, event, labels=labels, rotation=args.pr or 0, full=full, draft=getattr(args, "draft", False))


def select(args: argparse.Namespace, root: str, manifest: Manifest | None = None) -> int:
    """Print the plan. Unless given a manifest, use the generated one, which must be up to date."""
    gc.disable()  # a short process with no cycles to free
    manifest = manifest or read_checked(root, as_committed=actions.in_actions())
    return report(manifest, plan_for(args, root, manifest), args.format)


def plan_for(args: argparse.Namespace, root: str, manifest: Manifest) -> Plan:
    """What the options or the event select, less what has already passed."""
    request = read_request(args, root, manifest.project)
    plan = make_plan(manifest, request)
    if args.passed is not None:
        from .passed import reuse_from_folder

        return reuse_from_folder(manifest, request, plan, root, args.head, args.passed)
    if actions.in_actions() and not names_change(args):
        return with_earlier_runs(manifest, request, plan, root)
    return plan


def main(root: str) -> int:
    return execute(parser(), lambda args: select(args, find_root() if "directory" in args else root))
