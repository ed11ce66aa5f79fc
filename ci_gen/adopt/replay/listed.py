"""Read past changes from JSON Lines: `{"pr": 12, "paths": ["src/a.c"]}` on each line."""

import json
import posixpath
import re
import sys
from collections.abc import Iterator
from typing import Any

from ci_gen.adopt.replay.history import History, Past
from ci_gen.runtime.core.console import UserError, printable

MAX_MIB = 256
_EXAMPLE = '{"pr": 12, "paths": ["src/a.c"]}'
# Between values: commas, comments, Markdown fences, and the byte order marks of files that were joined.
_BETWEEN = re.compile(r"(?:[\s,\ufeff]+|(?:#|//|```).*)*+")


def from_file(source: str, limit: int | None) -> History:
    with open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as file:
        data = file.read((MAX_MIB << 20) + 1)
    name = "standard input" if source == "-" else printable(source)
    if len(data) > MAX_MIB << 20:
        raise UserError(f"{name} is over {MAX_MIB} MiB; replay it in parts")
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}:{line}: the file is not UTF-8 text; save it as UTF-8") from None
    changes = []
    for place, value in _values(text, name):
        try:
            changes.append(_change(value, place))
        except ValueError as error:
            raise UserError(f"{name}, {place}: {printable(str(error))}") from None
    if not changes:
        raise UserError(f"{name} holds no change; write one a line, as in {_EXAMPLE}")
    noun = "change" if any(change.pr is None for change in changes) else "pull request"
    return History(changes[-limit:] if limit else changes, noun, name, [])


def _values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """JSON values one after another, however they are laid out. A list of objects, as `gh` prints, is its items."""
    decoder, line, counted, end = json.JSONDecoder(parse_constant=lambda _: None), 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and gap.end() < len(text):
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            within = "" if error.lineno == line else f", in the value from line {line}"
            comma = text[: error.pos + 1].replace(" ", "").replace("\n", "").endswith((",]", ",}"))
            comma = comma or "trailing comma" in error.msg  # Python 3.13 points at the comma instead
            cause = "a comma before a closing bracket" if comma else error.msg.removesuffix(" at")
            place = f"{name}:{error.lineno}:{error.colno}"
            raise UserError(f"{place}: not JSON ({cause}{within}); write {_EXAMPLE}") from None
        except (RecursionError, ValueError):
            raise UserError(f"{name}:{line}: a value is too long or nested too deeply; write {_EXAMPLE}") from None
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield from ((f"line {line}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _change(value: Any, place: str) -> Past:
    entry = value if isinstance(value, dict) else {"paths": value}
    paths = entry.get("paths", entry.get("files"))
    if not isinstance(paths, list):
        raise ValueError(f'there is no list of "paths"; write {_EXAMPLE}')
    number = entry.get("pr", entry.get("number"))
    digits = re.fullmatch(r"\s*#?([0-9]{1,9})(\.0)?\s*", str(number))
    if number not in (None, "") and not digits:
        raise ValueError(f"{json.dumps(number)[:40]} is not a pull request's number; write {_EXAMPLE}")
    pr, labels = int(digits[1]) if digits else None, entry.get("labels") or []
    if not isinstance(labels, list):
        raise ValueError('"labels" is not a list; write ["ci:full"]')
    since_head = entry.get("since_head")
    if not isinstance(since_head, list | None):
        raise ValueError('"since_head" is not a list of paths; write [] if the pull request landed as it was tested')
    return Past(
        since_head=None if since_head is None else tuple(_path(_text(path, "path")) for path in since_head),
        name=place if pr is None else f"#{pr}",
        paths=tuple(_path(_text(path, "path")) for path in paths),
        pr=pr,
        title=str(entry.get("title") or ""),
        labels=tuple(_text(label, "name") for label in labels),
    )


def _text(item: Any, key: str) -> str:
    value = item.get(key) if isinstance(item, dict) else item
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{json.dumps(item)[:60]} is not a {key}; write text in quotes")
    return value.strip()


def _path(text: str) -> str:
    path = posixpath.normpath(text)
    if re.search(r"[\\\t\b\f\r]", path) or (path + "/").startswith(("/", "../", "./")):
        raise ValueError(f"'{text[:200]}' is not a path as git gives it; write it from the project root, with /")
    return path + "/" * text.endswith("/")
