"""The `ci-report` command."""

import argparse

from ci_gen.cli import report_bench, report_results, report_timeline
from ci_gen.runtime.console import add_commands, execute, new_parser


def parser() -> argparse.ArgumentParser:
    top = new_parser("ci-report", "Explain what jobs did.")
    add_commands(top, {"results": report_results, "bench": report_bench, "timeline": report_timeline}, required=True)
    return top


def main() -> int:
    return execute(parser(), lambda args: args.run(args))
