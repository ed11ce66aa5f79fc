"""Which tests import a module. A change can break the import of a module from which a test takes no name."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping

from .graph import Graph
from .program import LOAD, Module, key_of


def closure(starts: Iterable[str], edges: Mapping[str, list[str]], known: set[str]) -> list[str]:
    """The keys that the starts lead to and that are not yet known. They become known."""
    found = [key for key in dict.fromkeys(starts) if key not in known]
    known.update(found)
    for key in found:  # grows
        for following in edges.get(key, ()):
            if following not in known:
                known.add(following)
                found.append(following)
    return found


class Importers:
    def __init__(self, graph: Graph, changed: set[int], removed: set[int]) -> None:
        self.graph, self.program, self.changed, self.removed = graph, graph.program, changed, removed
        # By key, the modules that it imports: surely; surely and as before; and perhaps.
        self.surely: defaultdict[str, list[str]] = defaultdict(list)
        self.steadily: defaultdict[str, list[str]] = defaultdict(list)
        self.perhaps: defaultdict[str, list[str]] = defaultdict(list)
        self.skips: dict[str, tuple[str, ...]] = {}  # by test, the statements that may skip it unimported
        for module in self.program.opened:
            self._add(module)
        self.importers: defaultdict[str, list[str]] = defaultdict(list)
        for key, imported in self.surely.items():
            for each in imported:
                self.importers[each].append(key)
        self.tests = {key_of(test): test for test in graph.tests}
        self.imported_before: set[str] = set()
        closure(self.tests, self.steadily, self.imported_before)
        self.imported_now: set[str] = set()
        closure(self.tests, self.surely, self.imported_now)
        self.tried: set[str] = set()
        self.counted: set[str] = set()

    def _add(self, module: Module) -> None:
        key = module.key
        above = [key_of(conftest) for conftest in self.graph.conftests.get(module.path, ())]
        package = posixpath.dirname(key)
        while package and package not in self.program.paths:
            package = posixpath.dirname(package)
        if package:
            above.append(package)
        surely, steadily, perhaps = self.surely[key], self.steadily[key], self.perhaps[key]
        surely += above
        steadily += above
        perhaps += above
        skips: tuple[str, ...] = ()
        for node in module.nodes:
            statement = self.program.statements[node][1]
            if statement.skips:
                skips += (statement.skips,)
            for imported, is_sure in self.graph.imports.get(node, ()):
                perhaps.append(imported)
                if is_sure and node not in self.removed:
                    surely.append(imported)
                    if node not in self.changed:
                        steadily.append(imported)
        self.skips[module.path] = skips

    def _skips_of(self, test: str) -> tuple[str, ...]:
        return tuple(each for path in (test, *self.graph.conftests[test]) for each in self.skips[path])

    def _imports_of(self, nodes: Iterable[int]) -> list[str]:
        return [key for node in nodes for key, _ in self.graph.imports.get(node, ())]

    def loaded_only_through(self, module: Module, nodes: list[int]) -> list[Module]:
        """The modules that the tests may import only because of these statements of a module."""
        anyway = set(self.imported_before)
        closure([module.key], self.steadily, anyway)
        return self._modules(closure(self._imports_of(nodes), self.perhaps, anyway))

    def no_longer_loaded(self, nodes: list[int]) -> list[Module]:
        removed = [
            key for node in nodes if node in self.removed for key, sure in self.graph.imports.get(node, ()) if sure
        ]
        return self._modules(closure(removed, self.surely, set(self.imported_now))) if removed else []

    def _modules(self, keys: list[str]) -> list[Module]:
        return [self.program.modules[self.program.paths[key]] for key in keys if key in self.program.paths]

    def _has_new_cycle(self, module: Module) -> bool:
        """Whether an import in a cycle succeeds depends on where the cycle is entered."""
        packages = set()
        key = module.key
        while "/" in key:
            key = posixpath.dirname(key)
            packages.add(key)
        if packages and module.key in closure(packages, self.surely, set()):  # always entered from the package
            return False
        imported = self._imports_of(node for node in module.nodes if node in self.changed)
        direct = [key for key in imported if key != module.key and not key.startswith(module.key + "/")]
        return module.key in closure(direct, self.perhaps, packages)

    def to_try(self, module: Module, chosen: set[str], is_changed: bool) -> list[str]:
        """The tests to add to the chosen ones, so that one of them fails if importing the module does."""
        fresh = [test for test in chosen - self.counted if test in self.graph.tests and not self._skips_of(test)]
        closure(map(key_of, fresh), self.surely, self.tried)
        self.counted |= chosen
        in_cycle = is_changed and self._has_new_cycle(module)
        if module.key in self.tried and not in_cycle:
            return []
        sure = [self.tests[key] for key in closure([module.key], self.importers, set()) if key in self.tests]
        by_skips: dict[tuple[str, ...], str] = {}
        for test in sorted(sure, key=lambda test: test not in chosen):
            by_skips.setdefault(self._skips_of(test), test)
        if in_cycle:
            needed = sure + self._may_import(module)
        elif () in by_skips:
            needed = [by_skips[()]]
        else:
            needed = [*by_skips.values(), *(test for test in self._may_import(module) if test not in set(sure))]
        return [test for test in dict.fromkeys(needed) if test not in chosen]

    def _may_import(self, module: Module) -> list[str]:
        """Using a module's names imports it too, if the import is lazy."""
        program, graph = self.program, self.graph
        ways = graph.reached([program.node(LOAD, module.key)], stop=graph.process)
        loading = [other for other in program.opened if program.node(LOAD, other.key) in ways]
        ways = graph.reached([*ways, *(node for other in loading for node in other.nodes)], stop=graph.process)
        if any(node in ways for node in graph.plugins):
            return list(graph.tests)
        return [test for test, node in graph.tests.items() if node in ways]
