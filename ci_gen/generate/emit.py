"""Write YAML that GitHub and people read as it was meant."""

import io
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.tag import Tag

from ci_gen.spec.document import Text, is_null

_TAG = Tag(suffix="?")  # never written, as every scalar is implicit
_AMBIGUOUS = re.compile(r"(?i)|[-+]?\.?[0-9].*|y|n|yes|no|on|off|true|false|null|~|<<|=|[-+]?\.(inf|nan)", re.DOTALL)


class Inline(dict[str, Any]):
    """A mapping to write on one line."""


class Column(list[str]):
    """A list to write with one item a line, however short."""


def as_text(value: Any) -> Any:
    """A spec's value as text, whatever YAML would make of it. Without this, it is written as it was typed."""
    if isinstance(value, dict):
        return Inline({str(key): as_text(item) for key, item in value.items()})
    return [as_text(item) for item in value] if isinstance(value, list | tuple) else str(value)


def dump(value: Any) -> str:
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width = 1 << 30
    yaml.indent(mapping=2, sequence=4, offset=2)
    opening = [events.StreamStartEvent(), events.DocumentStartEvent()]
    yaml.emit([*opening, *_events(value), events.DocumentEndEvent(), events.StreamEndEvent()], stream)
    return stream.getvalue()


def _events(value: Any, key: bool = False, flow: bool = False) -> Iterator[events.Event]:
    if isinstance(value, dict):
        is_short = isinstance(value, Inline) and not any(
            "\n" in item for item in value.values() if isinstance(item, str)
        )
        flow = flow or is_short
        yield events.MappingStartEvent(None, None, True, flow_style=flow)
        for name, item in value.items():
            yield from _events(name, key=True)
            yield from _events(item, flow=flow)
        yield events.MappingEndEvent()
    elif isinstance(value, list | tuple):
        short = all(isinstance(item, str) for item in value) and sum(len(item) + 2 for item in value) < 80
        short = short and not isinstance(value, Column)
        yield events.SequenceStartEvent(None, None, True, flow_style=short)
        for item in value:
            yield from _events(item, flow=flow or short)
        yield events.SequenceEndEvent()
    elif is_null(value) and flow:  # where nothing at all would be written as empty text
        yield events.ScalarEvent(None, _TAG, (True, True), "null")
    elif isinstance(value, str):
        yield events.ScalarEvent(None, _TAG, (True, True), str(value), style=_style(value, key))
    else:
        yield events.ScalarEvent(None, _TAG, (True, True), "" if value is None else str(value).lower())


def _style(value: str, key: bool) -> str | None:
    """None leaves it to the emitter, which quotes what the syntax needs."""
    if not value.replace("\n", "").isprintable():
        return '"'
    if "\n" in value:
        return '"' if value[0].isspace() or value.endswith("\n\n") else "|"
    if value.startswith(":") or ("?" in value and "${{" not in value):  # some parsers trip on these inside [ ] or { }
        return '"'
    if (isinstance(value, Text) and value.plain) or (key and value == "on"):
        return None
    return '"' if _AMBIGUOUS.fullmatch(value) or value[0] in "!*" else None
