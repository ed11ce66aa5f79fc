"""The `ci-report` command."""

import argparse

from ci_gen.cli import report_bench, report_results, report_timeline
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.options import add_commands, add_format, execute, new_parser

EXTRA = {"caliperreader": "caliper-reader", "matplotlib": "matplotlib", "numpy": "numpy", "scipy": "scipy"}


def parser() -> argparse.ArgumentParser:
    top = new_parser("ci-report", "Explain what jobs did.")
    add_format(top)
    add_commands(top, {"results": report_results, "bench": report_bench, "timeline": report_timeline}, required=True)
    return top


def run(args: argparse.Namespace) -> int:
    try:
        return int(args.run(args))
    except ModuleNotFoundError as error:
        package = EXTRA.get((error.name or "").partition(".")[0])
        if not package:
            raise
        raise UserError(f"this needs {package}; install ci-gen with its 'report' extra, as in '.[report]'") from None


def main() -> int:
    return execute(parser(), run)
