"""What every command shares: the error boundary, exit codes and wording."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable

from . import actions

OK, FAILED, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 0, 1, 2, 130, 141


class UserError(Exception):
    """Bad usage or input. The message names the cause and the remedy."""


class CheckFailed(UserError):
    """The input is valid, but fails a check."""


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
