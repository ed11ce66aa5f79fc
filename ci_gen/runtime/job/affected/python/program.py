"""The project's modules, read as they are needed, and the statements that a reference leads to."""

from __future__ import annotations

import fnmatch
import posixpath
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .computed import OWN_MODULE
from .known import STANDARD_LIBRARY, WRAPPING_LIBRARIES
from .statement import COPIES, DECLARES, FORWARDS, IMPORT, OBJECT, Statement
from .syntax import join

OUTSIDE = -1
_ITSELF = f"{OWN_MODULE}:"
# Each statement is a node. So is each of these, for a module.
WHOLE = "whole"  # all that it holds, submodules included
NAMESPACE_WRITERS = "writers"  # the code that binds names in it without writing them out
OVERRIDES = "overrides"  # what that code may wrap around the names that are written out
LOADER = "loader"  # the code of its `__getattr__`, but not what that can load
LOAD = "load"  # importing it succeeds
NAMESAKES = "namesakes"  # for a module and a name, what may be copied over that name


class Hit(NamedTuple):
    node: int
    name: str = ""  # as the statement binds it, or in full if OUTSIDE; empty for an import or a whole module
    rest: str = ""  # the attributes that follow


class Module:
    """Its key is its path without `.py`, or its folder if it is a package."""

    def __init__(self, key: str, path: str) -> None:
        self.key, self.path = key, path
        self.package = posixpath.dirname(path)
        self.nodes: list[int] = []
        self.bindings: dict[str, list[tuple[int, str]]] = {}  # by name: a statement, and what it imports if anything
        self.binds_by_name = False  # whether it may, as through globals()
        self.copiers: list[int] = []  # the statements that copy another module's names into it
        self.resolved: dict[str, list[Hit]] = {}


def key_of(path: str) -> str:
    stem = path.rpartition(".")[0]
    return stem[:-9] if stem.endswith("/__init__") or stem == "__init__" else stem


def inside(key: str, name: str) -> str:
    return f"{key}/{name}" if key else name


class Program:
    def __init__(self, paths: Iterable[str], read: Callable[[str], list[Statement]]) -> None:
        self.read = read
        self.paths: dict[str, str] = {}  # by key
        self.children: dict[str, list[str]] = {}  # by folder, the keys in it
        self.named: dict[str, list[str]] = {}  # keys by their last part
        self.keys: set[str] = set()
        for path in paths:
            key = key_of(path)
            if key not in self.paths or "__init__" in path:
                self.paths[key] = path
            self._index(key)
        self.modules: dict[str, Module] = {}  # by path
        self.opened: list[Module] = []
        self.statements: dict[int, tuple[Module, Statement]] = {}
        self.others: dict[tuple[str, str], int] = {}
        self.others_in_order: list[tuple[str, str]] = []
        self.wholes: set[int] = set()
        self.forwarders: set[int] = set()  # the functions that import what their first argument names
        self.size = 0
        self._located: dict[str, list[tuple[str, bool]]] = {}
        self._members: dict[str, list[Hit]] = {}

    def _index(self, key: str) -> None:
        while key and key not in self.keys:
            self.keys.add(key)
            folder, _, name = key.rpartition("/")
            self.children.setdefault(folder, []).append(key)
            self.named.setdefault(name, []).append(key)
            key = folder

    def node(self, kind: str, key: str) -> int:
        """A node that is not a statement."""
        if (kind, key) not in self.others:
            self.others[kind, key] = self.size
            self.others_in_order.append((kind, key))
            if kind == WHOLE:
                self.wholes.add(self.size)
            self.size += 1
        return self.others[kind, key]

    def open(self, path: str) -> Module:
        module = self.modules.get(path)
        if module is None:
            module = self.modules[path] = Module(key_of(path), path)
            self.opened.append(module)
            bindings = module.bindings
            for node, statement in enumerate(self.read(path), self.size):
                module.nodes.append(node)
                self.statements[node] = module, statement
                if FORWARDS in statement.marks:
                    self.forwarders.add(node)
                if COPIES in statement.marks:
                    module.copiers.append(node)
                if _ITSELF in statement.uses:
                    module.binds_by_name = True
                for name in statement.binds:
                    bindings.setdefault(name, []).append((node, ""))
                for name, reference, _ in statement.imports:
                    bindings.setdefault(name, []).append((node, reference))
            self.size += len(module.nodes)
        return module

    def top_package(self, path: str) -> str | None:
        """The outermost folder above a path that has an `__init__.py`. One in `src/` is a common slip."""
        top = None
        while "/" in path:
            path = path.rpartition("/")[0]
            if (
                path in self.paths
                and "__init__" in self.paths[path]
                and not (top and posixpath.basename(path) == "src")
            ):
                top = path
        return top

    def under(self, key: str) -> list[str]:
        keys = [key]
        for each in keys:  # grows
            keys += self.children.get(each, ())
        return keys

    def locate(self, origin: Module | None, name: str) -> list[tuple[str, bool]]:
        """The keys that a module's name can mean, each with whether that needs no folder of a package on sys.path.

        The real sys.path is not known, so every folder counts as being on it.
        """
        if origin and name.startswith(OWN_MODULE):
            return self._matching(origin.key, name[len(OWN_MODULE) + 1 :], True)
        if origin and name.startswith("."):
            tail, folder = name.lstrip("."), origin.package
            for _ in range(len(name) - len(tail) - 1):
                folder = posixpath.dirname(folder)
            found = self._matching(folder, tail, True)
            if folder not in self.paths:  # a namespace package may have portions in other folders
                portions = [key for key in self.named.get(posixpath.basename(folder), ()) if key not in self.paths]
                found += [each for key in portions if key != folder for each in self._matching(key, tail, False)]
            return found
        if name not in self._located:
            first, _, tail = name.partition(".")
            starts = self.named.get(first, ())
            found = [each for key in starts for each in self._matching(key, tail, self._is_top(key))]
            if first in STANDARD_LIBRARY:  # a folder without `__init__.py` cannot hide one of these
                can_hide = any(key in self.paths and self._is_top(key) for key in starts)
                found = [each for each in found if each[1] and can_hide]
            elif first in WRAPPING_LIBRARIES:  # `package/transformers` is named after the library, and is not it
                found = [each for each in found if each[1]]
            self._located[name] = found
        return self._located[name]

    def _is_top(self, key: str) -> bool:
        top = self.top_package(key)
        return top is None or (posixpath.dirname(key) == top and posixpath.basename(top) == "src")

    def _matching(self, start: str, tail: str, is_usual: bool) -> list[tuple[str, bool]]:
        key = inside(start, tail.replace(".", "/")) if tail else start
        if "*" in tail:
            return [(each, is_usual) for each in fnmatch.filter(self.under(start), key)]
        return [(key, is_usual)] if key in self.keys or not key else []

    def loaded_by(self, origin: Module | None, name: str) -> list[tuple[str, bool]]:
        """Like `locate`, for a name whose last parts may be attributes, or modules that are not in the tree."""
        found = self.locate(origin, name)
        while not any(is_usual for _, is_usual in found) and "." in name and name.strip("."):
            start, _, _ = name.rpartition(".")
            name = start if start.strip(".") else start + "."
            found = found + self.locate(origin, name)
        return found

    def resolve(self, origin: Module, reference: str) -> list[Hit]:
        """The statements that a reference passes through and ends at."""
        is_absolute = ":" in reference and reference[0] not in ".<"
        memo = self._members if is_absolute else origin.resolved
        hits = memo.get(reference)
        if hits is None:
            hits = []
            bound = origin.bindings.get(reference)
            if (
                bound
                and len(bound) == 1
                and not bound[0][1]
                and "*" not in origin.bindings
                and not origin.binds_by_name
                and not origin.copiers
            ):
                hits.append(Hit(bound[0][0], reference))
            else:
                _Search(self, hits).reference(origin, reference)
            memo[reference] = hits
        return hits

    def definitions(self, origin: Module, reference: str) -> list[tuple[Module, Statement, Hit]]:
        hits = self.resolve(origin, reference)
        return [(*self.statements[hit.node], hit) for hit in hits if hit.name and hit.node != OUTSIDE]


class _Search:
    """One look-up. Each method adds hits, and tells whether the project has the name."""

    def __init__(self, program: Program, hits: list[Hit]) -> None:
        self.program, self.hits = program, hits
        self.seen: set[tuple[str, str]] = set()

    def reference(self, origin: Module, reference: str) -> bool:
        module, colon, name = reference.partition(":")
        if not colon:
            return self._in_module(origin, reference, is_attribute=False)
        is_found = False
        for key, is_usual in self.program.locate(origin, module):
            is_real = bool(name) or key in self.program.paths
            if self._member(key, name) and is_usual and is_real:
                is_found = True
        if not is_found:
            self.hits.append(Hit(OUTSIDE, f"{module}.{name}" if name else module))
        return is_found

    def _member(self, key: str, name: str) -> bool:
        first = name.partition(".")[0]
        if first in ("", "__dict__", "__path__", "__name__") or (
            first == "__file__" and key not in self.program.children
        ):
            self.hits.append(Hit(self.program.node(WHOLE, key)))
            return True
        path = self.program.paths.get(key)
        if path is None or (key, name) in self.seen:  # a namespace package, or `from . import submodule`
            return self._submodule(key, name)
        self.seen.add((key, name))
        return self._in_module(self.program.open(path), name, is_attribute=True)

    def _submodule(self, key: str, name: str) -> bool:
        first, _, rest = name.partition(".")
        return inside(key, first) in self.program.keys and self._member(inside(key, first), rest)

    def _in_module(self, module: Module, name: str, is_attribute: bool) -> bool:
        first, _, rest = name.partition(".")
        is_found = False
        is_declared = False  # whether the module tells type checkers where in the project the name comes from
        for node, reference in module.bindings.get(first, ()):
            is_found = True
            if reference:
                self.hits.append(Hit(node))
                if self.reference(module, join(reference, rest)):
                    is_declared |= DECLARES in self.program.statements[node][1].marks
            else:
                self.hits.append(Hit(node, first, rest))
        for node, reference in module.bindings.get("*", ()):
            is_found |= self._through_star(module, node, reference[:-1], name)
        is_submodule = bool(rest or not is_found) and self._submodule(module.key, name)
        is_found |= is_submodule
        if not is_found:
            self.hits.append(Hit(self.program.node(NAMESPACE_WRITERS, module.key)))
        elif not is_submodule and module.binds_by_name and not first.startswith("__"):
            self.hits.append(Hit(self.program.node(OVERRIDES, module.key)))
        if module.copiers and not is_submodule and not first.startswith("__"):
            self.hits.append(Hit(self.program.node(NAMESAKES, f"{module.path}:{first}")))
        if is_attribute and "__getattr__" in module.bindings:
            self._through_loader(module, first, is_declared)
            return True
        return is_found

    def _through_loader(self, module: Module, name: str, is_declared: bool) -> None:
        is_plain = self._is_plain(module, name)
        loaders = [self.program.statements[node][1] for node, _ in module.bindings["__getattr__"]]
        # An object that stands in for the module is asked even for the names that the module binds.
        if any(each.kind == OBJECT for each in loaders) or (is_declared and not is_plain):
            self.hits.append(Hit(self.program.node(LOADER, module.key)))
        if not is_plain and not is_declared and inside(module.key, name) not in self.program.keys:
            self._in_module(module, "__getattr__", is_attribute=False)

    def _is_plain(self, module: Module, name: str) -> bool:
        """Whether a name is surely bound. An import under `if TYPE_CHECKING` does not bind it."""
        bindings = module.bindings.get(name, ())
        return any(not reference or self.program.statements[node][1].kind == IMPORT for node, reference in bindings)

    def _through_star(self, module: Module, node: int, source: str, name: str) -> bool:
        if (f"*{node}{source}", name) in self.seen:
            return False
        self.seen.add((f"*{node}{source}", name))
        is_found = self.reference(module, source + name)
        if is_found:
            start = len(self.hits)
            self.reference(module, source + "__all__")
            self.hits[start:] = [hit for hit in self.hits[start:] if hit.node != OUTSIDE]  # it need not have one
        if is_found or not self.program.locate(module, source[:-1]):
            self.hits.append(Hit(node))
        return is_found
