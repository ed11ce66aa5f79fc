"""Show what passed and what failed, from a folder of job records."""

import argparse
from pathlib import Path

from ci_gen.cli.output import add_output, emit
from ci_gen.runtime.core.console import FAILED, OK, UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", metavar="DIR", type=Path, nargs="?", help="records, or a run's artifacts (the last ci-run's)"
    )
    parser.add_argument("--skip-no-host", action="store_true", help="leave no-host jobs out of the verdict")
    add_output(parser, [".md", ".xml", ".html"])


def run(args: argparse.Namespace) -> int:
    from ci_gen.report import records
    from ci_gen.report.results import data, html, junit, markdown, terminal

    if len({path.resolve().parent for path in args.output if path.suffix.lower() == ".html"}) > 1:
        raise UserError("a page's links are relative to its folder; write each page with a command of its own")
    results, skip = records.load(args.results or Path(records.results_folder())), args.skip_no_host
    files = {path.suffix.lower(): path for path in args.output}
    emit(
        args,
        {
            "text": lambda: terminal.render(results, skip, plain=".txt" in files),
            "json": lambda: data.render(results, skip),
            "markdown": lambda: markdown.render(results, skip),
            "junit": lambda: junit.render(results, skip),
            "html": lambda: html.render(results, skip, base=files.get(".html", Path()).parent),
        },
    )
    return OK if results.passed(skip) else FAILED
