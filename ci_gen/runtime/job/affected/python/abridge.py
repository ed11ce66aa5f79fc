"""Shorten a file before it is parsed. Most of it is function bodies, of which only the names and strings matter."""

from __future__ import annotations

import itertools
import keyword
import re

NAMES_CODE = re.compile(r"[A-Za-z_]\w*([.:][A-Za-z_]\w*)+\.?$|[\w/*.-]*\.py$")

_STRING = "|".join(
    rf"{quote * 3}[^{quote}\\]*(?:(?:\\.|{quote}(?!{quote * 2}))[^{quote}\\]*)*{quote * 3}"
    rf"|{quote}[^{quote}\\\n]*(?:\\.[^{quote}\\\n]*)*{quote}"
    for quote in "\"'"
)
_BODY = rf"""(?:[^'"#\n\\]+|\n(?=(?P=indent)[ \t]|[ \t]*[#\n])|{_STRING}|#[^\n]*|\\\n)*"""
_SIGNATURE = r"""(?:[^'"#\\:]|:(?!\n)|"[^"\\\n]*"(?!")|'[^'\\\n]*'(?!'))*"""
_HEADER = rf"\n(?P<indent>[ \t]*)(?:async )?def (?P<name>\w+)\({_SIGNATURE}:(?=\n)"
_FUNCTION = re.compile(rf"(?P<header>{_HEADER})(?P<body>{_BODY})|{_STRING}|#[^\n]*", re.DOTALL)
_NAME = r"(?<![\w.])[^\W\d][\w.]*"
_TOKEN = re.compile(rf"""{_NAME}(?:\((?:"[\w.-]+"|'[\w.-]+')(?=[,)])|{_STRING})?|{_STRING}|#[^\n]*""", re.DOTALL)
_WORD = re.compile(r"[^\W\d]\w*")
# A body with one of these is parsed in full, since more than its names matter.
_NEEDS_SYNTAX = ["import", "global", "exec", "eval", "module", "subprocess", "system", "popen", "attr", "object"]
_NEEDS_SYNTAX += ["fixture", "def test", "__subclasses__", "doctest"]


def abridged(source: bytes) -> str | None:
    """The same statements on the same lines, with a plain body as one line that mentions all that it did."""
    try:
        code = "\n" + source.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        return None
    if "import *" in code or "import*" in code or "globals" in code or "\r" in code or "\f" in code:
        return None
    kept, bodies, end = [], [], 0
    binding: list[str] = []  # the text in which the module's own names may be bound
    for match in _FUNCTION.finditer(code):
        body = match["body"]
        if (
            body
            and code[match.end() : match.end() + 1] in ("\n", "")
            and not any(map(body.__contains__, _NEEDS_SYNTAX))
        ):
            kept.append(code[end : match.start("body")])
            bodies.append(body)
            binding += code[end : match.start()], match["name"]
            end = match.end()
    last = code[end:]
    scope = set(_WORD.findall(" ".join([*binding, last]))) - set(keyword.kwlist)
    parts = [part for start, body in zip(kept, bodies) for part in (start, _mentions(body, scope))]
    return "".join([*parts, last])[1:]


def _mentions(body: str, scope: set[str]) -> str:
    tokens = set(_TOKEN.findall(body))
    found = list(tokens & scope)
    for token in itertools.filterfalse(str.isidentifier, tokens):
        if token[-1] not in "\"'" or token[0] == "#":
            if token.partition(".")[0] in scope:
                found.append(token.rstrip("."))
            continue
        start = token[: token.index(token[-1])]
        content = token[len(start) :].strip("\"'")
        if start.endswith("("):
            if start[:-1].partition(".")[0] in scope:
                found.append(token + ")")
        elif "{" in content and ("f" in start.lower() or "t" in start.lower()):
            names = re.findall(_NAME, content[content.index("{") : content.rfind("}") + 1])
            found += [name.rstrip(".") for name in names if name.partition(".")[0] in scope]
            content = content[: content.index("{")] if not content.endswith(".py") else ".py"
        if "." in content or ":" in content:
            if content[0] == "." and content[1:2].isalpha() and content != ".py":
                return body  # it may continue the string before it
            if NAMES_CODE.match(content):
                found.append(repr(content))
    return f" [{', '.join(found)}]" + "\n" * body.count("\n")
