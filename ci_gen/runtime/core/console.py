"""What every command shares: common options, the error boundary and exit codes."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterable
from types import ModuleType

from . import actions

OK, FAILED, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 0, 1, 2, 130, 141


class UserError(Exception):
    """Bad usage or input. The message names the cause and the remedy."""


class CheckFailed(UserError):
    """The input is valid, but fails a check."""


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


def guarded(program: str, run: Callable[[], int]) -> int:
    """Call `run`, turning expected failures into a message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = run()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except (UserError, OSError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        text = f"{program}: {message}"
        print(actions.command("error", text) if actions.in_actions() else text, file=sys.stderr)
        return FAILED if isinstance(error, CheckFailed) else BAD_INPUT


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the nearest known one, or the first few."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1)
    if close:
        return f"did you mean '{close[0]}'?"
    return f"choose from: {some(names, 12)}" if names else "none is defined"


def some(items: list[str], limit: int = 3) -> str:
    """`a, b, c and 4 more`."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Outside text on one line, with control characters shown as escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def markdown(text: str) -> str:
    """Outside text that stays text in Markdown, table cells included."""
    return "".join(f"&#{ord(c)};" if c in "\\`*_[]<>|&~#@$!" else c for c in printable(text))
