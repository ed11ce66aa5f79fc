"""The `ci-report` command."""

import argparse

from ci_gen.cli import report_bench, report_results, report_timeline
from ci_gen.runtime.console import add_directory, execute, new_parser

COMMANDS = {"results": report_results, "bench": report_bench, "timeline": report_timeline}


def parser() -> argparse.ArgumentParser:
    top = new_parser("ci-report", "Explain what jobs did.")
    commands = top.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        add_directory(command)
        module.add_arguments(command)
    return top


def main() -> int:
    return execute(parser(), lambda args: COMMANDS[args.command].run(args))
