"""The `ci-gen` command."""

import argparse
import json
import sys
from pathlib import Path

from ci_gen.cli import gen_accept, gen_audit, gen_completion, gen_import, gen_init, gen_schema
from ci_gen.runtime.core.console import FAILED, OK, UserError, count, some
from ci_gen.runtime.core.manifest import REGENERATE, find_root
from ci_gen.runtime.core.options import add_commands, add_format, execute, new_parser


def parser() -> argparse.ArgumentParser:
    top = new_parser("ci-gen", "Write GitHub Actions workflows and runner scripts from component_specs/.")
    top.add_argument("--check", action="store_true", help="write nothing; print the diff, and exit 1 if there is one")
    add_format(top)
    top.set_defaults(run=write_files)
    add_commands(
        top,
        {
            "init": gen_init,
            "import": gen_import,
            "audit": gen_audit,
            "accept": gen_accept,
            "schema": gen_schema,
            "completion": gen_completion,
        },
    )
    return top


def write_files(args: argparse.Namespace) -> int:
    from ci_gen.generate import files, write
    from ci_gen.spec import coverage
    from ci_gen.spec.load import load

    root = Path(find_root())
    project = load(root)
    edits = write.pending(root, files.generate(project))
    for warning in coverage.warnings(root, project):
        print(warning.render("warning"), end="\n\n", file=sys.stderr)
    if not args.check:
        write.apply(root, edits)
    if args.format == "json":
        print(json.dumps({"files": [{"path": edit.path, "change": edit.verb} for edit in edits]}))
    elif args.check and edits:
        print(*(edit.diff() for edit in edits), f"{count(len(edits), 'file')} out of date; {REGENERATE}", sep="")
    else:
        for verb in ("created", "updated", "removed"):
            # Workflows first, as they are what people look for.
            paths = sorted(
                (edit.path for edit in edits if edit.verb == verb), key=lambda path: "/workflows/" not in path
            )
            if paths:
                print(f"{verb.capitalize()} {some(paths)}")
        jobs = count(sum(suite.job_count for suite in project.suites), "job")
        print(
            f"Up to date: {count(len(project.components), 'component')}, {count(len(project.suites), 'suite')}, {jobs}"
        )
    return FAILED if args.check and edits else OK


def run(args: argparse.Namespace) -> int:
    if args.check and args.run not in (write_files, gen_import.run):
        raise UserError("--check goes with `ci-gen` alone, or with `import`")
    return int(args.run(args))


def main() -> int:
    return execute(parser(), run)
