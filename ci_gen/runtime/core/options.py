"""The options that every command has."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from types import ModuleType

from .console import guarded


def new_parser(prog: str, description: str) -> argparse.ArgumentParser:
    from .. import __version__  # only the selecting half has it, so that a new number alone runs no job

    parser = argparse.ArgumentParser(
        prog=prog,
        description=description,
        epilog="Exit status: 0 fine, 1 a check or a job failed, 2 bad usage or input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    add_directory(parser)
    return parser


def add_directory(parser: argparse.ArgumentParser) -> None:
    # SUPPRESS lets -C stand before or after a subcommand.
    parser.add_argument("-C", dest="directory", metavar="DIR", default=argparse.SUPPRESS, help="run as if in DIR")


def add_commands(parser: argparse.ArgumentParser, modules: dict[str, ModuleType], required: bool = False) -> None:
    """Subcommands: modules with a docstring, `add_arguments(parser)` and `run(args)`, which `args.run` names."""
    commands = parser.add_subparsers(metavar="COMMAND", required=required)
    for name, module in modules.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, epilog=parser.epilog)
        add_directory(command)
        module.add_arguments(command)
        command.set_defaults(run=module.run)


def add_format(parser: argparse.ArgumentParser, *more: str) -> None:
    """It can stand before or after a subcommand, so its default is set once all is parsed."""
    formats = ("text", "json", *more)
    parser.add_argument("--format", choices=formats, default=argparse.SUPPRESS, help="output format (text)")


def execute(parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace], int], intermixed: bool = False) -> int:
    """Parse the command line, and call `run` as `guarded` does."""

    def parse_and_run() -> int:
        args = parser.parse_intermixed_args() if intermixed else parser.parse_args()
        vars(args).setdefault("format", "text")
        os.chdir(getattr(args, "directory", "."))
        return run(args)

    return guarded(parser.prog, parse_and_run)
