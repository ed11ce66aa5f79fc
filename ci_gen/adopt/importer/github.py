"""What GitHub makes of a workflow, worked out from its documentation alone.

The proof holds the planner and the generator against this, so it shares no code with them.
"""

import itertools
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pathspec import PathSpec, RegexPattern
from pathspec.pattern import RegexMatchResult
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

from ci_gen.spec.model import Data

_PIECE = re.compile(r"(?:^|(?<=/))\*\*/|\*\*+|\*|(?:\\.|\[[\w.-]+\]|.)[?+]?", re.DOTALL)
_STARS = {"**/": "(?:.*/)?", "*": "[^/]*"}
_FEW_WILDCARDS = 3
_MATCHED = RegexMatchResult(re.match("", ""))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Event:
    name: str
    ref: str = ""  # what was pushed, or the base of a pull request or merge group
    cron: str = ""

    def __str__(self) -> str:
        kind, _, short = self.ref.removeprefix("refs/").partition("/")
        where = f"of the tag {short}" if kind == "tags" else f"to {short}" if short else self.cron
        return f"{self.name} {where}".strip()

    @property
    def has_diff(self) -> bool:
        return self.ref.startswith("refs/heads/")


class _Constructor(SafeConstructor):
    """YAML 1.2's core schema, which has no dates, no `=` and no numbers such as 1_000."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        kind = node.tag.rpartition(":")[2]
        if kind in ("timestamp", "value") or (kind in ("int", "float") and re.search("_|^[-+]?0b", node.value)):
            return node.value
        return super().construct_object(node, deep)


def load(source: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    with warnings.catch_warnings(action="ignore"):  # about an anchor that is used twice
        return yaml.load(source)


def as_list(value: Any) -> list[Any]:
    items = value if isinstance(value, list) else [value]
    return [str(item).lower() if isinstance(item, bool) else item for item in items if item is not None]


def triggers(workflow: Data) -> Data:
    on = workflow["on"]
    return (
        {name: filters or {} for name, filters in on.items()} if isinstance(on, dict) else {e: {} for e in as_list(on)}
    )


class _Pattern(RegexPattern):
    """A filter pattern, taken as it is written: unlike a spec's, it is neither tidied nor refused."""

    def __init__(self, pattern: str) -> None:
        super().__init__(pattern)
        # Text that every match holds: what is left between wildcards, sets, escapes and repeated characters.
        pieces = _PIECE.findall(pattern.removeprefix("!"))
        plain = "".join(piece if len(piece) == 1 else "*" for piece in pieces)
        self.literal = max(plain.split("*"), key=len)
        self._pieces = pieces
        self._may_backtrack = sum(piece[-1] in "*?+" or piece == "**/" for piece in pieces) > _FEW_WILDCARDS

    def match_file(self, file: Any) -> Any:
        if not self._may_backtrack:
            return super().match_file(file)
        # Piece by piece, since one regular expression could take exponential time.
        reached = {0}
        for piece in self._pieces:
            reached = {end for start in reached for end in _ends(piece, file, start)}
        return _MATCHED if len(file) in reached else None

    @classmethod
    def pattern_to_regex(cls, pattern: Any) -> tuple[Any, bool]:
        body = pattern.removeprefix("!")
        regex = "".join(_translate(piece).pattern for piece in _PIECE.findall(body))
        return rf"(?s)\A{regex}\Z", body == pattern


@cache
def _translate(piece: str) -> re.Pattern[str]:
    if piece.startswith("*"):
        return re.compile(_STARS.get(piece, ".*"), re.DOTALL)
    atom, repeat = (piece[:-1], piece[-1]) if re.fullmatch(r"(\\.|\[.*\]|[^\\])[?+]", piece) else (piece, "")
    try:
        return re.compile((atom if re.fullmatch(r"\[.+\]", atom) else re.escape(atom[-1])) + repeat)
    except re.error:  # a range such as [z-a]
        return re.compile(re.escape(piece))


def _ends(piece: str, name: str, start: int) -> list[int]:
    """Every position at which the piece can end, if it begins at `start`."""
    regex = _translate(piece)
    longest = regex.match(name, start)
    if not longest:
        return []
    return [end for end in range(start, longest.end() + 1) if regex.fullmatch(name, start, end)]


class Filter:
    """Applies `paths`, `branches` or `tags`, and their `-ignore` forms, to a set of names."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(names)
        self._matched: dict[tuple[str, ...], frozenset[str]] = {}

    def passing(self, filters: Data, key: str) -> frozenset[str]:
        if as_list(filters.get(key)):
            return self._included(filters[key])
        return self.names - self._included(filters.get(f"{key}-ignore"))

    def _included(self, patterns: Any) -> frozenset[str]:
        lines = tuple(map(str, as_list(patterns)))
        if lines not in self._matched:
            parsed = [_Pattern(line) for line in lines]
            literals = {pattern.literal for pattern in parsed if pattern.include}
            candidates = {name for literal in literals for name in self.names if literal in name}
            self._matched[lines] = frozenset(PathSpec(parsed, backend="simple").match_files(candidates))
        return self._matched[lines]


def starts(on: Data, event: Event) -> bool:
    """Does the event start the workflow, path filters aside?"""
    if event.name not in on:
        return False
    filters = on[event.name]
    if event.cron:
        return any(" ".join(str(entry["cron"]).split()) == event.cron for entry in filters)
    if not event.ref:
        return True
    named = {key.removesuffix("-ignore") for key, value in filters.items() if as_list(value)} & {"branches", "tags"}
    kind, name = "branches" if event.has_diff else "tags", event.ref.split("/", 2)[2]
    return not named or (kind in named and bool(Filter([name]).passing(filters, kind)))


def activities(on: Data) -> set[str]:
    """What must happen to a pull request to start the workflow."""
    if "pull_request" not in on:
        return set()
    return set(as_list(on["pull_request"].get("types")) or ("opened", "synchronize", "reopened"))


def examples(pattern: str) -> set[str]:
    """A few branch or tag names that the pattern matches."""
    body = re.sub(r"\[(.)[^]]*\]|\\(.)|[?+]", lambda found: found[1] or found[2] or "", pattern.removeprefix("!"))
    return {re.sub(r"\*+", "x", body), re.sub(r"\*+", "x", re.sub(r"\*\*+", "x/y", body))}


def is_plain(matrix: Any) -> bool:
    """Are its axes and rules written out, so that `combinations` can take it?"""
    if not matrix or not isinstance(matrix, dict) or not all(isinstance(values, list) for values in matrix.values()):
        return False
    return all(rule and isinstance(rule, dict) for key in ("include", "exclude") for rule in matrix.get(key, ()))


def combinations(matrix: Data) -> list[Data]:
    axes = {key: values for key, values in matrix.items() if key not in ("include", "exclude")}
    product = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())] if axes else []
    originals = [cell for cell in product if not any(_within(rule, cell) for rule in matrix.get("exclude") or ())]
    cells, added = [dict(cell) for cell in originals], []
    for rule in matrix.get("include") or ():
        fixed = {key: value for key, value in rule.items() if key in axes}
        fitting = [cell for cell, original in zip(cells, originals, strict=True) if _within(fixed, original)]
        for cell in fitting:
            cell.update({key: value for key, value in rule.items() if key not in axes})
        added += [] if fitting else [dict(rule)]
    return cells + added


def _within(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _within(value, whole[key]) for key, value in part.items())
    return bool(part == whole)
