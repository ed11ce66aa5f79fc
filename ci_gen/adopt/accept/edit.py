"""Add entries to a list in a YAML file. It only inserts text, so comments and layout stay as they are."""

import json
import re
from collections.abc import Sequence

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

_PLAIN = re.compile(r"(?!(?i:true|false|null)$)[A-Za-z_][A-Za-z0-9_./-]*")


def add_entries(source: str, keys: Sequence[str], entries: Sequence[str], inherited: Sequence[str] = ()) -> str:
    """`keys` lead to the list. One that has to be created starts with `inherited`, which it would otherwise hide."""
    node: Node | None = YAML(typ="safe", pure=True).compose(source)
    key, in_flow = None, False
    for depth, name in enumerate(keys):
        pairs = node.value if isinstance(node, MappingNode) else []
        found = next((pair for pair in pairs if pair[0].value == name), None)
        if not found:
            return _create(source, key, node, in_flow, keys[depth:], [*inherited, *entries])
        in_flow = bool(isinstance(node, MappingNode) and node.flow_style)
        key, node = found
    if isinstance(node, SequenceNode):
        return _extend(source, node, entries)
    if isinstance(node, ScalarNode) and not _is_null(node):
        return _replace(source, node.start_mark.index, node.end_mark.index, _flow((), [node.value, *entries]))
    return _create(source, key, node, in_flow, (), [*inherited, *entries])


def _extend(source: str, node: SequenceNode, entries: Sequence[str]) -> str:
    if not node.flow_style:
        return _after_line(source, node.value[-1].end_mark.index - 1, _block((), entries, node.start_mark.column))
    words = ", ".join(map(_quoted, entries))
    if not node.value:
        return _replace(source, node.end_mark.index - 1, node.end_mark.index - 1, words)
    end = node.value[-1].end_mark.index
    return _replace(source, end, end, f", {words}")


def _create(
    source: str, key: Node | None, node: Node | None, in_flow: bool, keys: Sequence[str], entries: Sequence[str]
) -> str:
    """`node`, the value of `key` or else the whole document, is empty or lacks the first of `keys`."""
    if isinstance(node, MappingNode) and node.flow_style:
        start = source.index("{", node.start_mark.index) + 1
        return _replace(source, start, start, _flow(keys, entries)[1:-1] + (", " if node.value else ""))
    column = node.value[0][0].start_mark.column if isinstance(node, MappingNode) else None
    if key is None:
        return _after_line(source, len(source) - 1, _block(keys, entries, column or 0))
    if isinstance(node, ScalarNode) and (in_flow or node.value):
        end = node.end_mark.index
        return _replace(source, key.end_mark.index, end, f": {_flow(keys, entries)}")
    return _after_line(source, key.end_mark.index, _block(keys, entries, column or key.start_mark.column + 2))


def _block(keys: Sequence[str], entries: Sequence[str], column: int) -> list[str]:
    lines = [f"{'  ' * depth}{_quoted(key)}:" for depth, key in enumerate(keys)]
    lines += [f"{'  ' * len(keys)}- {_quoted(entry)}" for entry in entries]
    return [" " * column + line for line in lines]


def _flow(keys: Sequence[str], entries: Sequence[str]) -> str:
    if keys:
        return f"{{{_quoted(keys[0])}: {_flow(keys[1:], entries)}}}"
    return f"[{', '.join(map(_quoted, entries))}]"


def _after_line(source: str, index: int, lines: list[str]) -> str:
    newline = "\r\n" if "\r\n" in source else "\n"
    if source and "\n" not in source[index:]:
        source += newline
    end = source.find("\n", max(index, 0)) + 1
    return _replace(source, end, end, "".join(line + newline for line in lines))


def _replace(source: str, start: int, end: int, text: str) -> str:
    return source[:start] + text + source[end:]


def _is_null(node: ScalarNode) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def _quoted(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=False)
