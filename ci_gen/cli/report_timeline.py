"""Show where the time of a run went, and what would make it finish sooner."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ci_gen.cli.output import add_output, emit
from ci_gen.runtime.core.console import OK, UserError, printable

if TYPE_CHECKING:
    from ci_gen.report.timeline.model import Run

NO_NEEDS = "No dependencies are known, so the critical path is the longest job; give them with --needs."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        nargs="?",
        help="records (the last ci-run's), or a run's jobs from `gh api`; - for stdin",
    )
    parser.add_argument(
        "--needs",
        action="append",
        default=[],
        type=_pair,
        metavar="LATER=EARLIER",
        help="jobs whose names start with LATER wait for those that start with EARLIER; repeatable",
    )
    parser.add_argument("--attempt", type=int, metavar="N", help="which attempt of a GitHub run to show (the last)")
    add_output(parser, [".html"])


def _pair(text: str) -> tuple[str, str]:
    later, _, earlier = (part.strip() for part in text.partition("="))
    if not later or not earlier:
        raise argparse.ArgumentTypeError(f"{text!r} should read LATER=EARLIER, as in test=build")
    return later, earlier


def run(args: argparse.Namespace) -> int:
    from ci_gen.report.timeline import analysis, data, html, terminal

    timeline = analysis.analyse(_load(args))
    plain = any(path.suffix.lower() == ".txt" for path in args.output)
    emit(
        args,
        {
            "text": lambda: terminal.render(timeline, plain),
            "json": lambda: data.render(timeline),
            "html": lambda: html.render(timeline),
        },
    )
    return OK


def _load(args: argparse.Namespace) -> "Run":
    from ci_gen.report.records import results_folder
    from ci_gen.report.timeline import needs, sources
    from ci_gen.report.timeline.model import Run

    source = Path("/dev/stdin" if args.source == "-" else args.source or results_folder())
    if any(path.exists() and path.samefile(source) for path in args.output):
        raise UserError(f"--output would overwrite the source {source}; choose another name")
    if source.is_dir():
        if args.attempt is not None:
            raise UserError("--attempt applies to GitHub's list of jobs; of records, each job's latest is shown")
        loaded = sources.from_records(source)
    else:
        loaded = sources.from_github(source, args.attempt)
    if not loaded.tasks:
        why = printable(" ".join(loaded.notes))
        raise UserError(f"no job in {source} ran to its end, so there is no timeline. {why}".strip())
    if not any(task.needs for task in loaded.tasks) and (manifest := needs.find_manifest(Path.cwd())):
        loaded = needs.from_manifest(loaded, manifest)
    if args.needs:
        return needs.from_prefixes(loaded, args.needs)
    return loaded if any(task.groups for task in loaded.tasks) else Run(loaded.tasks, (*loaded.notes, NO_NEEDS))
