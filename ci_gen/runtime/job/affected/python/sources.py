"""Each file's statements, through the cache, and which of them changed."""

from __future__ import annotations

import ast
import difflib
import functools
import re
import sys
from collections.abc import Callable, Container, Mapping

from . import actions, summary
from .statement import Statement
from .syntax import Scan, parse
from .tree import File, Store, Tree

_UNPARSED = "{} has syntax that ci-gen's Python, " + ".".join(map(str, sys.version_info[:2])) + ", cannot parse"
_PYX_IMPORT = re.compile(r"^[ \t]*(from[ \t]+[\w.]+[ \t]+)?c?import[ \t]+(\([^)]*\)|[^\n;]*)", re.MULTILINE)


class Everything(Exception):
    """Every test must run; the message says why."""


class Sources:
    """A changed file is read as its statements and then those that it lost, so that both are followed."""

    def __init__(self, tree: Tree, old: Mapping[str, File | None], tests: Container[str], cache: Store) -> None:
        self.tree, self.old, self.tests, self.cache = tree, old, tests, cache
        self.differing: dict[str, list[int]] = {}  # by changed file, the places of its added and removed statements
        self.only_bodies: dict[str, set[int]] = {}  # those of them that differ only inside their functions
        self.kept: dict[str, int] = {}  # by changed file, how many statements it has now

    def statements(self, path: str) -> list[Statement]:
        statements = self._read(path, self.tree[path], summary.summarise)
        if path in self.tests:
            statements += self._read(path, self.tree[path], summary.as_test)
        if path in self.old:
            self._add_old(path, statements)
        return statements

    def _read(self, path: str, file: File, reader: Callable[[bytes], list[Statement] | None]) -> list[Statement]:
        def make() -> list[tuple[object, ...]] | None:
            found = reader(_as_python(file[1]()) if path.endswith(".pyx") else file[1]())
            return None if found is None else [tuple(statement) for statement in found]

        rows = self.cache.get(f"{reader.__name__} {file[0]}", make)
        if rows is None:
            raise Everything(_UNPARSED.format(path))
        return list(map(Statement._make, rows))

    def _add_old(self, path: str, statements: list[Statement]) -> None:
        old = self.old[path]
        earlier = self._read(path, old, summary.summarise) if old else []
        old_nodes, nodes = _nodes(path, old) if old else [], _nodes(path, self.tree[path])
        dumps = list(map(ast.dump, old_nodes)), list(map(ast.dump, nodes))
        self.kept[path] = len(statements)
        differing = self.differing[path] = []
        only_bodies = self.only_bodies[path] = set()
        for tag, old_start, old_end, start, end in difflib.SequenceMatcher(None, *dumps, autojunk=False).get_opcodes():
            if tag == "equal":
                for place, before in enumerate(earlier[old_start:old_end], start):
                    statements[place] = _with_uses_of(before, statements[place])
            else:
                outlines = [_outline(node) for node in nodes[start:end] + old_nodes[old_start:old_end]]
                steady = set(outlines[: end - start]) & set(outlines[end - start :])
                places = [*range(start, end), *range(len(statements), len(statements) + old_end - old_start)]
                differing += places
                only_bodies.update(place for place, outline in zip(places, outlines) if outline in steady)
                statements += earlier[old_start:old_end]

    def bodies(self, path: str) -> dict[str, actions.Actions]:
        found: dict[str, actions.Actions] = {}
        for file in filter(None, (self.tree[path], self.old.get(path))):
            for name, (calls, writes) in self.cache.get(f"bodies {file[0]}", functools.partial(_bodies, file)).items():
                other = found.get(name, ((), ()))
                found[name] = other[0] + calls, other[1] + writes
        return found


def _bodies(file: File) -> dict[str, actions.Actions]:
    return actions.bodies(file[1]())


def _with_uses_of(before: Statement, now: Statement) -> Statement:
    """A statement that did not change may use a name that its file no longer binds."""
    return now._replace(
        uses=tuple({*now.uses, *before.uses}),
        eager=tuple({*now.eager, *before.eager}),
        named_calls=tuple({*now.named_calls, *before.named_calls}),
    )


def _nodes(path: str, file: File) -> list[ast.stmt]:
    module = parse(file[1]())
    if module is None:
        raise Everything(_UNPARSED.format(path))
    return summary.top_level(module)


def _outline(node: ast.stmt) -> str:
    """The part of a statement that runs at import time. This empties its functions."""
    for function in Scan([node]).functions:
        function.body = []
    return ast.dump(node)


def _as_python(cython: bytes) -> bytes:
    """A Cython module, as one in which every name uses all that it imports."""
    lines = [
        match.group().strip().replace("cimport", "import") for match in _PYX_IMPORT.finditer(cython.decode("latin-1"))
    ]
    imports = [node for line in lines if (module := parse(line)) for node in module.body]
    names = [(each.asname or each.name) for node in imports for each in getattr(node, "names", ()) if each.name != "*"]
    body = [ast.unparse(node) for node in imports] + [f"return [{', '.join(names)}]"]
    return "\n ".join(["def __getattr__(name):", *body]).encode()
