"""From the statements that changed to the tests that must run."""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from .. import Reach
from . import actions, known
from .graph import PLUGIN, Graph, is_conftest
from .importing import Importers
from .keyed import KeyedImports, narrow_by_key
from .program import LOAD, LOADER, OUTSIDE, Module, Program, key_of
from .settings import entry_points, fixtures_for_all, plugins
from .sources import Everything, Sources
from .statement import IMPORT, Statement
from .tree import TEST_FILE, File, Store, Tree, in_memory

_NOT_SOURCE = re.compile(r"(^|/)test(s|ing|data)?/|/setup\.py$")  # such a file may be data, or part of the build


class Analysis:
    def __init__(self, tree: Tree, old: Mapping[str, File | None], tests: Sequence[str], cache: Store) -> None:
        self.old, self.tests = old, dict.fromkeys(tests)
        self.deleted = [path for path in old if path not in tree]  # only test files
        self.tree = {**tree, **dict.fromkeys(self.deleted, in_memory(b""))}
        self.sources = Sources(self.tree, old, self.tests, cache)
        self.program = Program((path for path in self.tree if path.endswith((".py", ".pyx"))), self.sources.statements)

    def run(self, arguments: Sequence[str]) -> Reach:
        program = self.program
        followed = [test for test in self.tests if test.endswith(".py") and test in self.tree]
        graph = self.graph = Graph(program, followed, plugins(self.tree, arguments), entry_points(self.tree))
        graph.use_in_every_test(fixtures_for_all(self.tree, arguments))
        loaded = set(program.modules)
        for path in self.old:
            self._check_place(path, loaded)
        graph.add_effects(functools.lru_cache(None)(self.sources.bodies))
        for module in list(program.opened):
            if module.path not in self.old and any("*" in name for name in _loads(program, module)):
                narrow_by_key(graph, module, KeyedImports(self.tree[module.path][1]()))
        modules = [program.modules[path] for path in self.old if path in loaded]
        changed = {
            module.path: [module.nodes[place] for place in self.sources.differing[module.path]] for module in modules
        }
        importers = Importers(graph, {node for nodes in changed.values() for node in nodes}, self._removed(modules))
        loaders = {node: self._loader_code(key) for (kind, key), node in list(program.others.items()) if kind == LOADER}
        starts = {}
        for module in modules:
            self._check_effects(module, changed[module.path])
            seeds = self._starts(module, changed[module.path])
            seeds += self._through_imports(module, changed[module.path], importers)
            seeds += [loader for loader, code in loaders.items() if not code.isdisjoint(changed[module.path])]
            starts.update(dict.fromkeys(seeds, module.path))

        always = dict.fromkeys([test for test in self.tests if test not in graph.tests], "it is not a Python module")
        always.update(self._always())
        ways = graph.reached(starts)
        if graph.process in ways:
            path, place = self._chain(ways, graph.process, starts)[0], self._place(ways[graph.process])
            raise Everything(f"{path} changed, and {place} can make that matter to any test")
        chains = {test: self._chain(ways, node, starts, test) for test, node in graph.tests.items() if node in ways}
        for path, node in self._imported_anew(modules, ways):
            chain = self._chain(ways, node, starts) if node in ways else (path,)
            for test in importers.to_try(program.modules[path], {*chains, *always}, path in changed):
                chains[test] = chain if chain[-1] == test else (*chain, test)
        return Reach(chains=chains, always={test: why for test, why in always.items() if test not in chains})

    def _loader_code(self, key: str) -> set[int]:
        """A module's `__getattr__`, and the statements that it names, directly or not."""
        program = self.program
        found = [node for node, _ in program.modules[program.paths[key]].bindings["__getattr__"]]
        seen = set(found)
        for node in found:  # grows
            module, statement = program.statements[node]
            references = [*statement.uses, *(called for called, _ in statement.named_calls)]
            references += [reference for _, reference, _ in statement.imports]
            for hit in [hit for reference in references for hit in program.resolve(module, reference)]:
                if hit.node in program.statements and hit.node not in seen:
                    seen.add(hit.node)
                    found.append(hit.node)
        return seen

    def _removed(self, modules: list[Module]) -> set[int]:
        return {node for module in modules for node in module.nodes[self.sources.kept[module.path] :]}

    def _check_place(self, path: str, loaded: set[str]) -> None:
        program = self.program
        if posixpath.basename(path) == "__init__.py" and not self.old[path]:
            paths = [program.paths.get(key) for key in program.under(key_of(path))]
            if any(each and (each not in self.old or self.old[each]) for each in paths):
                raise Everything(f"{path} is new, which changes how the files beside it are imported")
        if path in self.deleted and path in loaded:
            raise Everything(f"{path} was deleted")
        beside = [f"{key}.py" for key in program.under(posixpath.dirname(path))] if is_conftest(path) else [path]
        is_test_code = any(map(TEST_FILE.search, beside))
        if path in loaded or (is_test_code and path not in self.deleted):  # the latter is another suite's
            return
        top = program.top_package(path)
        in_package = top and program.paths[top] in loaded and not _NOT_SOURCE.search(path)
        if not in_package and not is_test_code:
            raise Everything(f"{path} changed, and no test imports it")
        statements = self.sources.statements(path)
        if any(statements[place].writes or _may_register(statements[place]) for place in self.sources.differing[path]):
            raise Everything(f"{path} changed, and has effects when it is imported")

    def _check_effects(self, module: Module, changed: list[int]) -> None:
        program = self.program
        # A new body of a registered function is like a new body of one that it calls: the registry's users reach it.
        only_bodies = {module.nodes[place] for place in self.sources.only_bodies[module.path]}
        for node in changed:
            statement = program.statements[node][1]
            if (self._acts_elsewhere(node) and node not in only_bodies) or node in self.graph.namespace_code:
                raise Everything(f"{self._place(node)} changed, and has effects when it is imported")
            if statement.kind == IMPORT and self._is_bare_import(module, node, statement):
                raise Everything(f"{self._place(node)} changed, and may import a library for its effects")

    def _through_imports(self, module: Module, changed: list[int], importers: Importers) -> list[int]:
        """What may come or go with the imports that changed: effects, and modules that others use without importing."""
        others = importers.loaded_only_through(module, changed)
        nodes = [node for other in others for node in other.nodes if node in self.graph.writes]
        for node in filter(self._acts_elsewhere, nodes):
            raise Everything(f"{module.path} changed its imports, and {self._place(node)} has effects")
        dropped = importers.no_longer_loaded(changed)
        return nodes + [node for other in dropped for node in other.nodes]

    def _acts_elsewhere(self, node: int) -> bool:
        module = self.program.statements[node][0]
        return node not in self.graph.exact and not self.graph.writes.get(node, set()).issubset(module.nodes)

    def _is_bare_import(self, module: Module, node: int, statement: Statement) -> bool:
        """`import x` of another library, where nothing uses `x`."""
        if any(user in self.program.statements for user in self.graph.users.get(node, ())):
            return False
        return any(
            reference.endswith(":")
            and name not in known.WRAPPING_LIBRARIES
            and any(hit.node == OUTSIDE for hit in self.program.resolve(module, reference))
            for _, reference, name in statement.imports
        )

    def _starts(self, module: Module, changed: list[int]) -> list[int]:
        graph, program = self.graph, self.program
        starts = list(changed)
        if module.path in graph.tests:
            starts.append(graph.tests[module.path])
        if module.path in graph.tests and not self.old[module.path]:  # pytest can refuse two files of one name
            namesakes = [f"{key}.py" for key in program.named[posixpath.basename(module.key)]]
            starts += [graph.tests[path] for path in namesakes if path in graph.tests]
        if is_conftest(module.path):
            starts.append(program.node(PLUGIN, module.path))
        if "__getattr__" in module.bindings and module.path.endswith("__init__.py"):
            lazy = graph.reached(changed)
            if any(node in lazy for node, _ in module.bindings["__getattr__"]):
                starts.append(program.node(LOAD, module.key))
        ways = graph.reached(starts)
        if graph.process not in ways and not any(node in ways for node in graph.tests.values()):
            # No test names what changed, so take those that name anything else in the file.
            starts += [node for node in module.nodes if node not in graph.writes]
        return starts

    def _always(self) -> dict[str, str]:
        graph = self.graph
        ways = graph.reached(graph.unfollowed)

        def why(node: int) -> str:
            while (previous := ways[node]) is not None:
                node = previous
            return f"{self._place(node)} {graph.unfollowed[node]}"

        if graph.process in ways:
            raise Everything(f"{why(graph.process)}, which can matter to any test")
        return {test: why(node) for test, node in graph.tests.items() if node in ways}

    def _imported_anew(self, changed: list[Module], ways: Mapping[int, int | None]) -> Iterable[tuple[str, int]]:
        """The modules that may now fail to import, each with a statement that tells why."""
        program = self.program
        found = {module.path: OUTSIDE for module in changed}
        lost = {
            node
            for module in changed
            for bindings in module.bindings.values()
            if all(node in module.nodes[self.sources.kept[module.path] :] for node, _ in bindings)
            for node, _ in bindings
        }
        for node in ways:
            module, statement = program.statements.get(node, (None, None))
            if module and statement and module.path not in found:
                hits = [hit for reference in statement.eager for hit in program.resolve(module, reference)]
                if any(hit.node in ways for hit in hits) or node in self.graph.writes:
                    found[module.path] = node
        # An import can name what is gone, and `import *` does so through `__all__`.
        for module in changed:
            exports = [node for node, _ in module.bindings.get("__all__", ())]
            lost.update([node for node in exports if node in ways or not lost.isdisjoint(module.nodes)])
        for node in self.graph.imports if lost else ():
            module, statement = program.statements[node]
            for _, reference, _ in statement.imports:
                for hit in program.resolve(module, reference.replace("*", "__all__")):
                    if hit.node in lost:
                        found.setdefault(module.path, hit.node)
        return found.items()

    def _place(self, node: int | None) -> str:
        if node not in self.program.statements:
            return "a pytest plugin or entry point"
        module, statement = self.program.statements[node]
        return f"{module.path}:{statement.line}"

    def _chain(
        self, ways: Mapping[int, int | None], end: int, starts: Mapping[int, str], *last: str
    ) -> tuple[str, ...]:
        paths = list(last)
        node = end
        while (previous := ways[node]) is not None:
            if node in self.program.statements:
                paths.append(self.program.statements[node][0].path)
            node = previous
        if node in self.program.statements:
            paths.append(self.program.statements[node][0].path)
        paths.append(starts[node])
        return tuple(path for path, _ in itertools.groupby(reversed(paths)))


def _loads(program: Program, module: Module) -> list[str]:
    return [name for node in module.nodes for name in program.statements[node][1].loads]


def _may_register(statement: Statement) -> bool:
    calls = [(called, how) for called, how in statement.calls if not known.ONLY_REPORTS.search(called)]
    return any(how == actions.DROPPED or known.CHANGES_STATE.search(called) for called, how in calls)
