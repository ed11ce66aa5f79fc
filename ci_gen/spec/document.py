"""Read YAML so that every value keeps its place and its text as typed: `12.10` stays `12.10`."""

import json
import re
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from ci_gen.runtime.core.cells import MATRIX_VALUE
from ci_gen.runtime.core.manifest import SPECS
from ci_gen.spec.diagnostics import Place, Problem, Problems, SpecError

MAX_BYTES = 512 * 1024
MAX_DEPTH = 40
MAX_ENTRIES = 10_000  # of a list; in a mapping, keys and values each count
MAX_EXPANDED = 4 * MAX_BYTES  # with aliases expanded; each value counts as its text plus VALUE_SIZE
VALUE_SIZE = 16

QUOTE_IT = 'YAML gives a leading ! or * its own meaning: put the value in quotes, as in "!docs/**"'
_UNQUOTED = re.compile(r"""(?:^\s*-\s+|:\s+|[\[,]\s*)[!*]""")
_CONSTANTS = {"": None, "~": None} | {
    spell(word): value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spell in (str.lower, str.title, str.upper)
}
_FLAG_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Text(str):
    """A scalar. `plain` says that it had no quotes, so that YAML would read `3` or `true` as something else."""

    at: Place
    plain: bool


class Map(dict[Any, Any]):
    at: Place


class Seq(list[Any]):
    at: Place


def text(value: str, at: Place, plain: bool = False) -> Text:
    scalar = Text(value)
    scalar.at, scalar.plain = at, plain
    return scalar


def typed(value: Any) -> Any:
    """The value as GitHub and editors read it: by YAML 1.2's core schema."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    if not isinstance(value, Text):
        return value
    if value.plain:
        if value in _CONSTANTS:
            return _CONSTANTS[value]
        if re.fullmatch(r"[-+]?[0-9]{1,100}|0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}", value):
            return int(value, 0 if value[1:2].isalpha() else 10)
        if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", value):
            return float(value)
    return str(value)


def flag_or_text(value: Any) -> Any:
    """Nobody means `no` as a reason, a folder or a prefix."""
    return _FLAG_WORDS.get(str(value).lower(), typed(value))


def whole(value: Text | None) -> int | None:
    """A count, which may be written as 2.0."""
    return None if value is None else int(typed(value))


def place_of(value: str) -> Place:
    """Where text from a spec was written."""
    return value.at if isinstance(value, Text) else Place(SPECS)


def is_null(value: Any) -> bool:
    return isinstance(value, Text) and value.plain and _CONSTANTS.get(value, True) is None


def given(mapping: Any) -> dict[Any, Any]:
    """A mapping without its empty keys, which count as absent."""
    return {key: value for key, value in (mapping if isinstance(mapping, dict) else {}).items() if not is_null(value)}


def listed(value: Any) -> list[Any]:
    """A list without its empty entries; a single value counts as a list of one."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item is not None and not is_null(item)]


def words(value: Any, problems: Problems) -> tuple[str, ...]:
    """Command-line words: text is split as a shell would, and a list gives one word an entry."""
    if not isinstance(value, Text) or is_null(value):
        return tuple(listed(value))
    try:
        unspaced = MATRIX_VALUE.sub(r"${{matrix.\1}}", value)
        return tuple(text(word, value.at) for word in shlex.split(unspaced))
    except ValueError as error:
        problems.add(value.at, f"cannot split this into words: {str(error).lower()}", "write the words as a list")
        return ()


def read(path: Path, name: str) -> Any:
    """The document in a file as Map, Seq and Text. `name` is the file's name in messages."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise _refuse(Place(name), f"the file is over {MAX_BYTES // 1024} KiB", "split it, or use a template")
    try:  # YAML and JSON tell their encodings alike
        return parse(data.decode(json.detect_encoding(data)), name)
    except UnicodeDecodeError as error:
        at = Place(name, data.count(b"\n", 0, error.start) + 1)
        raise _refuse(at, "the file is not UTF-8 text", "save it as UTF-8") from None


def parse(source: str, name: str) -> Any:
    source = re.sub(r"\r\n?", "\n", source)
    builder = _Builder(name, source)
    try:
        with warnings.catch_warnings(action="ignore"):
            return builder.document(YAML(typ="safe", pure=True).parse(source))
    except MarkedYAMLError as error:
        at = builder.place(error.problem_mark or error.context_mark)
        opened = builder.place(error.context_mark or error.problem_mark)
        remedy = "check the indentation, quotes and brackets here" + (
            f" and from line {opened.line}" if opened.line != at.line else ""
        )
        if "\t" in at.source:
            remedy = "use spaces, not tabs"
        elif any("\xa0" in line for line in builder.lines[max(0, at.line - 2) : at.line]):
            remedy = "this line or the one before has a no-break space, as pasted text may; type a plain space"
        elif any(line.startswith("```") for line in (at.source, opened.source)):
            remedy = "remove the Markdown fence"
        elif unquoted := [(place, hit) for place in (at, opened) if (hit := _UNQUOTED.search(place.source))]:
            at, remedy = replace(unquoted[0][0], column=unquoted[0][1].end()), QUOTE_IT
        elif "mapping values" in str(error.problem):
            remedy += "; a value that holds ': ' needs quotes"
        raise _refuse(at, f"invalid YAML: {error.problem}", remedy) from None
    except ReaderError as error:
        at = Place(name, source.count("\n", 0, error.position) + 1)
        raise _refuse(at, "the file holds a control character", "remove it, and save the file as UTF-8") from None
    except (AssertionError, ValueError, OverflowError) as error:  # ruamel.yaml on `%YAML 1.3` or "\UFFFFFFFF"
        raise _refuse(Place(name), f"invalid YAML: {error}", "check its % directives and \\ escapes") from None


def _refuse(at: Place, message: str, remedy: str) -> SpecError:
    return SpecError([Problem(at, message, remedy)])


class _Builder:
    """Builds values from parser events, which lets it stop as soon as a limit is passed."""

    def __init__(self, name: str, source: str) -> None:
        self.name, self.lines = name, source.split("\n")
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, expanded size, height
        self.size = self.deepest = 0
        self.problems: list[Problem] = []

    def place(self, mark: Any) -> Place:
        line = min(mark.line, len(self.lines) - 1)
        return Place(self.name, line + 1, mark.column + 1, self.lines[line])

    def document(self, stream: Iterator[Any]) -> Any:
        values = [self.value(next(stream), stream, 0) for e in stream if isinstance(e, events.DocumentStartEvent)]
        values = [value for value in values if not is_null(value)]
        if len(values) > 1:
            self.problems.append(Problem(values[1].at, "a second YAML document", "remove the --- or split the file"))
        if self.problems:
            raise SpecError(self.problems)
        return values[0] if values else text("", Place(self.name), plain=True)

    def value(self, event: Any, stream: Iterator[Any], depth: int) -> Any:
        at = self.place(event.start_mark)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                self.problems.append(Problem(at, f"no anchor is named '{event.anchor}'", QUOTE_IT))
                return text("", at)
            value, size, height = self.anchors[event.anchor]
            self.grow(at, size, depth + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.problems.append(Problem(at, f"unquoted '{event.tag}' is a YAML tag, not text", QUOTE_IT))
        size, deepest, self.deepest = self.size, self.deepest, depth
        self.grow(at, VALUE_SIZE + len(getattr(event, "value", "")), depth)
        if isinstance(event, events.ScalarEvent):
            if re.search("[\0\ud800-\udfff]", event.value):
                self.problems.append(Problem(at, "this escape is not a character", "type the character itself"))
            value = text(event.value, at, plain=not event.style and event.tag is None)
        else:
            items = []
            while not isinstance(inner := next(stream), events.CollectionEndEvent):
                items.append(self.value(inner, stream, depth + 1))
                if len(items) > MAX_ENTRIES:
                    raise _refuse(at, f"over {MAX_ENTRIES:,} entries in one place", "split them up")
            value = Seq(items) if isinstance(event, events.SequenceStartEvent) else self.mapping(items)
            value.at = at
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return value

    def grow(self, at: Place, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise _refuse(at, f"nested more than {MAX_DEPTH} levels deep", "flatten it")
        if self.size > MAX_EXPANDED:
            raise _refuse(at, f"with its aliases the file expands past {MAX_EXPANDED >> 20} MiB", "use a template")

    def mapping(self, items: list[Any]) -> Map:
        own, merged = Map(), Map()
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key, Text):
                self.problems.append(Problem(key.at, "a key must be text", "quote a value that starts with { or ["))
            elif key == "<<" and key.plain and all(isinstance(item, Map) for item in listed(value)):
                for item in reversed(listed(value)):
                    merged.update(item)
            elif key in own:
                self.problems.append(Problem(key.at, f"'{key}' is given twice", "merge the two, or remove one"))
            else:
                own[key] = value
        return Map(merged | own)
