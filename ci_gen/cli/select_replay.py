"""Run the specs over past changes: count the jobs and their time, and compare with other specs or workflows."""

import argparse

from ci_gen.runtime.core.console import OK, UserError
from ci_gen.runtime.core.options import add_format

_RULES = "FOLDER|REV[:FOLDER]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the changes").add_argument
    add("revisions", nargs="?", metavar="RANGE", help="a branch or a range such as v1.0..main (the default branch)")
    add("--by", choices=("pull-request", "landing", "commit"), help="what one change is (as the history suggests)")
    add("--since", type=date, metavar="DATE", help="only what landed on or after DATE, as in 2025-01-31")
    add("-n", dest="limit", type=positive, metavar="N", help="only the latest N (1,000 without a range or a date)")
    add("--changes", metavar="FILE", help='JSON Lines such as {"pr": 1, "paths": [...]}, not git; - for standard input')
    add = parser.add_argument_group("the rules").add_argument
    add("--specs", metavar=_RULES, help="the specs or workflows to replay (this project's specs)")
    add("--against", metavar=_RULES, help="specs to compare with, or workflows: .github/workflows")
    only = "count only this event's runs (the pull request's, and the push after its merge)"
    # SUPPRESS keeps what was given before the word `replay`.
    add("--event", choices=("pull_request", "push", "merge_group"), default=argparse.SUPPRESS, help=only)
    add("--drafts", type=positive, default=0, metavar="N", help="count N more runs of each pull request, as a draft")
    add("--label", action="append", default=argparse.SUPPRESS, help="as if each pull request had this label")
    add = parser.add_argument_group("runner time").add_argument
    add("--records", metavar="DIR", nargs="+", action="extend", default=[], help="results folders to take times from")
    add("--times", metavar="FILE", action="append", default=[], help="a YAML file that states the times of steps")
    add_format(parser, "markdown")


def date(text: str) -> str:
    """Checked here, because git reads any text as some date."""
    import datetime

    return datetime.date.fromisoformat(text).isoformat()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def run(args: argparse.Namespace) -> int:
    import json
    from pathlib import Path

    from ci_gen.adopt.replay import affected, history, listed, policy, runs, show, tally, times
    from ci_gen.runtime.select.command import names_change

    if names_change(args) or args.pr is not None:
        raise UserError("replay takes its changes from a range such as v1.0..main, or from --changes FILE")
    if args.draft or args.passed is not None:
        raise UserError("--draft and --passed are for one plan; replay takes --drafts N, and works out what is reused")
    if args.changes is not None and (args.revisions or args.by or args.since):
        raise UserError("--changes stands in for git, so it takes no range, --by or --since")
    if args.event in ("schedule", "workflow_dispatch"):
        raise UserError(f"a {args.event} event has no change to replay; try `ci-select --event {args.event}`")
    if "" in (args.revisions, args.specs, args.against):
        raise UserError("an empty argument names nothing; check the variable that it came from")
    if args.drafts and args.event not in (None, "pull_request"):
        raise UserError(f"only pull requests are drafts; leave out --drafts or --event {args.event}")
    root = policy.find_root(needs_specs=not args.specs)
    first = policy.read(args.specs, root) if args.specs else policy.own(root)
    other = policy.read(args.against, root) if args.against else None
    if args.changes is not None:
        past = listed.from_file(args.changes, args.limit)
    else:
        branch = first.manifest.project.default_branch
        past = history.from_git(root, args.revisions, branch, args.by, args.since, args.limit)
    timed = args.times or args.records
    prices = times.read([*map(Path, args.times)], [*map(Path, args.records)]) if timed else None

    options = runs.Options(args.event, args.label, args.drafts)
    with affected.shares_in(root) as shares:
        new = tally.replay(first, first, past.changes, options, prices, shares)
        old = tally.replay(other, first, past.changes, options, prices, shares) if other else None
    result = show.describe(past, new, old)
    print(json.dumps(result) if args.format == "json" else show.render(result, args.format))
    return OK
