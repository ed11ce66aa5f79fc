"""List what is not tested, and what in the specs looks like a slip."""

import argparse

from ci_gen.runtime.core.console import FAILED, OK, UserError
from ci_gen.runtime.core.options import add_format

KINDS = ("unclaimed", "dead-pattern", "ignored-pattern", "unused-host", "unused-template", "label", "include")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--skip", choices=KINDS, action="append", default=[], metavar="KIND", help=f"leave out: {', '.join(KINDS)}")
    add("--tracked", action="store_true", help="leave out files that were never added to git")
    add_format(parser, "mermaid")


def run(args: argparse.Namespace) -> int:
    from pathlib import Path

    from ci_gen.adopt.audit import findings, show
    from ci_gen.runtime.core.manifest import find_root
    from ci_gen.spec.coverage import project_files
    from ci_gen.spec.load import load
    from ci_gen.vcs.repository import NoRepository

    root = Path(find_root())
    project = load(root)
    try:
        files = project_files(root, args.tracked)
    except NoRepository as error:
        raise UserError(f"{error}; audit asks git for the project's files, so run `git init` first") from None
    found = findings.audit(root, project, files, args.skip)
    if args.format == "mermaid":
        print(show.as_mermaid(found, project))
        return OK
    print(show.as_json(found) if args.format == "json" else show.as_text(found, project, len(files.all)))
    return FAILED if found else OK
