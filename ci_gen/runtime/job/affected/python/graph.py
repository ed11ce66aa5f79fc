"""Who depends on whom, from the tests down to each top-level statement that they may load."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from . import known
from .actions import DECORATOR, Actions, is_test
from .effects import AUTO_CLASSES, OPERATORS, PROCESS, Effects
from .fixtures import ANY_FIXTURE, DOCTEST_NAMES
from .program import LOAD, NAMESAKES, NAMESPACE_WRITERS, OUTSIDE, OVERRIDES, WHOLE, Hit, Module, Program
from .statement import (
    AUTOUSE,
    CLASS,
    COMPUTED,
    COPIES,
    FOR_DOCTESTS,
    FORWARDS,
    FUNCTION,
    GIT,
    IMPORT,
    OBJECT,
    VERSION,
    Statement,
)

TEST, PLUGIN, FIXTURE = "test", "plugin", "fixture"  # kinds of node
_HOOKS = ("pytest_", "collect_ignore")
_PACKAGE_SETUP = ("setup_module", "teardown_module", "setUpModule", "tearDownModule")


def is_conftest(path: str) -> bool:
    return posixpath.basename(path) == "conftest.py"


class Graph:
    def __init__(self, program: Program, tests: Sequence[str], plugins: Iterable[str], entries: Iterable[str]) -> None:
        self.program = program
        self.users: defaultdict[int, list[int]] = defaultdict(list)  # by node, those that depend on it
        self.process = program.node(PROCESS, "")
        self.unfollowed: dict[int, str] = {}  # by statement, what it does
        self.writes: dict[int, set[int]] = {}  # by statement, what it writes to at import time
        self.exact: set[int] = set()  # the writers to a registry whose every reader is known
        self.namespace_code: set[int] = set()  # runs at import time, and binds names that it does not write out
        self.imports: dict[int, list[tuple[str, bool]]] = {}  # by statement, the keys it loads, and whether surely
        self.conftests: dict[str, list[str]] = {}  # by test
        self.tests = {test: program.node(TEST, test) for test in tests}
        self._lazy_loads: defaultdict[int, list[int]] = defaultdict(list)
        self._offered: list[tuple[int, int]] = []  # a fixture, and the conftest file or plugin that has it
        self._listed: set[int] = set()
        self.plugins: list[int] = []  # those for every test
        self._outside: dict[str, str] = {}
        self._discovered: set[str | None] = set()
        self._linked = self._others_linked = 0

        for test in tests:
            self._link_test(test)
        for name in plugins:
            self._add_plugin(None, name)
        for name in entries:
            for key, _ in program.loaded_by(None, name):
                self.users[program.node(WHOLE, key)].append(self.process)
        self._link_all()
        self._link_namesakes()
        for fixture, plugin in self._offered:
            # Another library may ask for a fixture that the project does not, as anyio does for `anyio_backend`.
            if not any(
                user in program.statements for user in self.users[fixture] + self.users[self._fixture(ANY_FIXTURE)]
            ):
                self.users[fixture].append(plugin)

    def use_in_every_test(self, fixtures: Iterable[str]) -> None:
        for name in fixtures:
            self.users[self._fixture(name)] += self.tests.values()

    def _link_all(self) -> None:
        program = self.program
        while self._linked < len(program.opened) or self._others_linked < len(program.others_in_order):
            if self._linked < len(program.opened):
                self._linked += 1
                self._link_module(program.opened[self._linked - 1])
            else:
                self._others_linked += 1
                self._link_other(*program.others_in_order[self._others_linked - 1])

    def _link_namesakes(self) -> None:
        """The module that names are copied from may be any that has them."""
        program = self.program
        modules = [module for module in program.opened if module.path not in self.tests]
        for kind, key in program.others_in_order:  # grows
            if kind == NAMESAKES:
                node, (path, _, name) = program.node(kind, key), key.rpartition(":")
                for copier in program.modules[path].copiers:
                    self.users[copier].append(node)
                for module in modules:
                    if name in module.bindings or ("*" in module.bindings and program.definitions(module, name)):
                        self._depend(node, module, [name, "__all__"])
        self._link_all()

    def add_effects(self, bodies: Callable[[str], dict[str, Actions]]) -> None:
        effects = Effects(self.program, bodies, self._listed)
        registries = {self.program.node(AUTO_CLASSES, ""), self.program.node(OPERATORS, "")}
        for node, (module, statement) in list(self.program.statements.items()):
            if statement.calls or statement.writes or statement.bases:
                outcome = effects.of(node)
                if outcome.written:
                    self.writes[node] = outcome.written
                    self._link_writer(node, module, statement, outcome.written)
                    if self.process not in outcome.written and outcome.written & registries:
                        self.exact.add(node)
                if module.binds_by_name and self.program.node(NAMESPACE_WRITERS, module.key) in outcome.written:
                    self._link_overrides(module, {node, *outcome.ran}.intersection(module.nodes))
                if statement.kind not in (FUNCTION, CLASS):
                    outcome.imports.add((node, ""))
                for importer, name in outcome.imports:
                    for load in self._loads(importer, name):
                        self.users[load].append(self.program.node(LOAD, module.key))

    def _is_script(self, module: Module) -> bool:
        """A file outside any package that tests name by its path, and that nothing imports."""
        return not self.users.get(self.program.node(LOAD, module.key)) and not self.program.top_package(module.path)

    def _link_writer(self, node: int, module: Module, statement: Statement, written: set[int]) -> None:
        if self._is_script(module):  # only the tests that name it run it
            written = written.intersection(module.nodes)
        defines_test = statement.kind in (FUNCTION, CLASS) and is_test(statement.binds[0])
        if defines_test and self.process in written and module.path in self.tests:
            # Only pytest calls a test, so the others see no more of it than what runs as it is defined.
            self._depend(self.process, module, statement.eager)
            written = written - {self.process}
        self.users[node] += written

    def _loads(self, node: int, name: str) -> list[int]:
        if not name:
            return self._lazy_loads.get(node, [])
        module = self.program.statements[node][0]
        return [self.program.node(LOAD, key) for key, _ in self.program.loaded_by(module, name)]

    def _link_overrides(self, module: Module, writers: set[int]) -> None:
        """Code that binds names through globals() reads them all, but does not make each depend on the others."""
        overrides = self.program.node(OVERRIDES, module.key)
        self.namespace_code |= writers
        for writer in writers:
            if writer in self.unfollowed:
                self.users[writer].append(overrides)
            for reference in self.program.statements[writer][1].uses:
                for hit in self.program.resolve(module, reference):
                    if hit.node not in (OUTSIDE, self.program.node(WHOLE, module.key), overrides, *writers):
                        self.users[hit.node].append(overrides)

    def _depend(self, user: int, module: Module, references: Iterable[str]) -> None:
        for reference in references:
            for hit in self.program.resolve(module, reference):
                if hit.node != OUTSIDE:
                    self.users[hit.node].append(user)

    def _link_test(self, test: str) -> None:
        program, node = self.program, self.tests[test]
        module = program.open(test)
        self.users[program.node(LOAD, module.key)].append(node)
        for each in module.nodes:
            self.users[each].append(node)
            statement = program.statements[each][1]
            for _, reference, _ in statement.imports:  # pytest collects imported tests and fixtures too
                hits = program.resolve(module, reference.rstrip("*"))
                for hit in hits:
                    if hit.node != OUTSIDE and (hit.node not in program.wholes or reference.endswith("*")):
                        self.users[hit.node].append(node)
        self.conftests[test] = []
        folder = test
        while folder:
            folder = posixpath.dirname(folder)
            conftest = program.paths.get(posixpath.join(folder, "conftest"))
            if conftest:
                self.conftests[test].append(conftest)
                self.users[program.node(PLUGIN, conftest)].append(node)
            if folder in program.paths:
                package = program.open(program.paths[folder])
                self._depend(node, package, [name for name in _PACKAGE_SETUP if name in package.bindings])

    def _add_plugin(self, origin: Module | None, name: str) -> None:
        for key, _ in self.program.locate(origin, name):
            if key in self.program.paths:
                self.plugins.append(self.program.node(PLUGIN, self.program.paths[key]))
                self.users[self.plugins[-1]].append(self.process)

    def _link_other(self, kind: str, key: str) -> None:
        program, node = self.program, self.program.node(kind, key)
        if kind == PLUGIN:
            self._link_plugin(node, program.open(key))
        elif kind == LOAD:
            if key in program.paths:
                program.open(program.paths[key])
            if "/" in key:
                self.users[program.node(LOAD, posixpath.dirname(key))].append(node)
        elif kind == WHOLE:
            for child in program.children.get(key, ()):
                if not child.endswith(("/__main__", "/conftest", "/tests", "/setup")):
                    self.users[program.node(WHOLE, child)].append(node)
            self.users[program.node(NAMESPACE_WRITERS, key)].append(node)
            if key in program.paths:
                self._link_whole(node, program.open(program.paths[key]))

    def _link_whole(self, node: int, module: Module) -> None:
        for each in module.nodes:
            self.users[each].append(node)
            imports = self.program.statements[each][1].imports
            self._depend(
                node, module, [reference.rstrip("*") for name, reference, _ in imports if reference != f"{name}:"]
            )

    def _link_plugin(self, node: int, plugin: Module) -> None:
        """A conftest file or plugin gives hooks, fixtures that all tests get, and fixtures that they ask for."""
        program = self.program
        self.users[program.node(LOAD, plugin.key)].append(node)
        modules = [plugin]
        names: set[str] = set()
        for module in modules:  # grows
            names.update(module.bindings)
            for _, reference in module.bindings.get("*", ()):
                paths = [program.paths.get(key) for key, _ in program.locate(module, reference[:-2])]
                modules += [program.open(path) for path in paths if path and program.open(path) not in modules]
        for name in sorted(names - {"*"}):
            found = program.definitions(plugin, name)
            definitions = [statement for _, statement, _ in found]
            if name.startswith(_HOOKS):
                self._depend(node, plugin, [name])
                self._depend(self.process, plugin, [name])
            elif definitions and all(FOR_DOCTESTS in statement.marks for statement in definitions):
                self._depend(self._fixture(DOCTEST_NAMES), plugin, [name])
            elif any(self._may_serve_all(plugin, module, statement) for module, statement, _ in found):
                self._depend(node, plugin, [name])
            elif definitions:
                fixtures = {each for statement in definitions for each in statement.fixtures}
                self._offered += [(self._fixture(fixture), node) for fixture in fixtures - {ANY_FIXTURE}]
                for fixture in {name, *fixtures}:
                    self._depend(node if fixture == ANY_FIXTURE else self._fixture(fixture), plugin, [name])

    def _may_serve_all(self, plugin: Module, module: Module, statement: Statement) -> bool:
        """A fixture that a call or the project's own decorator makes can have any name, or be used automatically."""
        if AUTOUSE in statement.marks:
            return True
        if module is not plugin and "pytest" not in module.bindings and "fixture" not in module.bindings:
            return False
        if statement.kind == OBJECT:
            return bool(statement.calls)
        return any(self.program.definitions(module, called) for called, how in statement.calls if how == DECORATOR)

    def _fixture(self, name: str) -> int:
        is_new = (FIXTURE, name) not in self.program.others
        node = self.program.node(FIXTURE, name)
        if is_new and name != ANY_FIXTURE:
            self.users[node].append(self._fixture(ANY_FIXTURE))
        return node

    def _link_module(self, module: Module) -> None:
        program, users = self.program, self.users
        load = program.node(LOAD, module.key)
        is_test_code = module.path in self.tests or is_conftest(module.path)
        for node in module.nodes:
            statement = program.statements[node][1]
            if statement.imports:
                self._link_imports(node, module, statement, load)
            if statement.kind == IMPORT:
                continue
            for reference in statement.uses:
                for hit in program.resolve(module, reference):
                    if hit.node == OUTSIDE:
                        self._use_outside(node, hit.name)
                    else:
                        users[hit.node].append(node)
                        if hit.rest == "__subclasses__":
                            self._listed.add(hit.node)
                        elif hit.rest.startswith("__globals__"):
                            users[program.node(WHOLE, program.statements[hit.node][0].key)].append(node)
                        elif hit.node in program.forwarders and hit.name:
                            self._cannot_follow(node, "imports a module by a computed name")
            for reference, name in statement.named_calls:
                self._link_named_call(node, module, program.resolve(module, reference), name)
            for name in statement.loads:
                self._load_later(node, module, name)
            for string in statement.strings:
                self._link_string(node, module, string)
            if statement.marks or statement.asks or statement.fixtures or statement.binds[:1] == ("__getattr__",):
                self._link_marks(node, module, statement, is_test_code)
            if statement.loads and ("pytest_plugins" in statement.binds or "pytest_plugins" in statement.writes):
                for name in statement.loads:
                    self._add_plugin(module, name)
        if "__getattr__" in module.bindings:
            for node, reference in module.bindings["__getattr__"]:
                if reference or self.program.statements[node][1].kind != FUNCTION:  # made by a lazy loader
                    users[program.node(WHOLE, module.key)].append(node)

    def _link_imports(self, node: int, module: Module, statement: Statement, load: int) -> None:
        found = self.imports[node] = []
        for reference, name in [(reference, name) for _, reference, name in statement.imports if name]:
            keys = self.program.loaded_by(module, name.rstrip("*").rstrip(".") or name.rstrip("*"))
            is_sure = statement.kind == IMPORT and sum(is_usual for _, is_usual in keys) == 1
            for key, is_usual in keys:
                if not is_usual and statement.kind != IMPORT:  # an optional library, named like one of our files
                    continue
                found.append((key, is_sure and is_usual))
                self.users[self.program.node(LOAD, key)].append(load)
                path = self.program.paths.get(key)
                if path and "__getattr__" in self.program.open(path).bindings:
                    self._link_lazy_import(node, self.program.resolve(module, reference), load)

    def _link_lazy_import(self, node: int, hits: list[Hit], load: int) -> None:
        """Importing a lazy name runs the loader, and imports the module that has the name."""
        for hit in hits:
            if hit.name == "__getattr__":
                self.users[hit.node].append(load)
            elif hit.node in self.program.statements:
                key = self.program.statements[hit.node][0].key
                self.imports[node].append((key, False))
                self.users[self.program.node(LOAD, key)].append(load)

    def _load_later(self, node: int, module: Module, name: str) -> None:
        for key, _ in self.program.loaded_by(module, name):
            load = self.program.node(LOAD, key)
            self.users[load].append(node)
            self._lazy_loads[node].append(load)

    def _link_named_call(self, node: int, module: Module, hits: list[Hit], name: str) -> None:
        for hit in hits:
            if hit.node == OUTSIDE:
                self._use_outside(node, hit.name)
                continue
            self.users[hit.node].append(node)
            if hit.node in self.program.forwarders and hit.name:
                self._load_later(node, module, name)
                self._depend(node, module, [f"{name}:"])

    def _link_string(self, node: int, module: Module, string: str) -> None:
        program = self.program
        if not string.endswith(".py"):
            first, _, rest = string.replace(":", ".").rstrip(".").partition(".")
            if any(is_usual for _, is_usual in program.locate(None, first)):
                self._depend(node, module, [f"{first}:{rest}"])
                self._load_later(node, module, f"{first}.{rest}")
        elif "*" in string or string == ".py":
            if module.path in self.tests or _TEST_CODE.search(module.path):
                self._cannot_follow(node, "reads source files")
        else:
            name = posixpath.basename(string)
            for key in program.named.get(name[:-3], ()):
                self.users[program.node(WHOLE, key)].append(node)

    def _link_marks(self, node: int, module: Module, statement: Statement, is_test_code: bool) -> None:
        for name in set(statement.asks):
            self.users[self._fixture(name)].append(node)
        if known.PROCESS_FIXTURES.intersection(statement.asks) or (is_test_code and GIT in statement.marks):
            self._cannot_follow(node, "starts a process")
        if COPIES in statement.marks:
            self._may_load_package(node)
            top = self.program.top_package(module.path) or ""
            self.users[self.program.node(WHOLE, top)].append(self.program.node(WHOLE, module.key))
        if VERSION in statement.marks:
            packages = {self.program.top_package(path) for path in self.program.paths.values() if "__init__" in path}
            self._depend(node, module, [f"{posixpath.basename(key)}:__version__" for key in packages if key])
        if "__getattr__" in statement.binds and {COMPUTED, COPIES, FOR_DOCTESTS, FORWARDS}.intersection(
            statement.marks
        ):
            self.users[self.program.node(WHOLE, module.package)].append(node)
        elif COMPUTED in statement.marks or (FORWARDS in statement.marks and is_test_code):
            self._cannot_follow(node, "loads code that it does not name")

    def _use_outside(self, node: int, name: str) -> None:
        what = self._outside.get(name)
        if what is None:
            what = self._outside[name] = _classify(name)
        if what in (AUTO_CLASSES, OPERATORS):
            self.users[self.program.node(what, "")].append(node)
        elif what:
            self._cannot_follow(node, what)

    def _cannot_follow(self, node: int, what: str) -> None:
        self.unfollowed.setdefault(node, what)
        if what != "starts a process":
            self._may_load_package(node)

    def _may_load_package(self, node: int) -> None:
        """It may be finding plugins, so every module of its package may be loaded, and have its effects."""
        module = self.program.statements[node][0]
        top = self.program.top_package(module.path)
        if top and module.path not in self.tests:
            everything = self.program.node("package", top)
            self._lazy_loads[node].append(everything)
            if top not in self._discovered:
                self._discovered.add(top)
                for key in self.program.under(top):
                    if not _NOT_A_PLUGIN.search(key):
                        self.users[self.program.node(LOAD, key)].append(everything)

    def reached(self, starts: Iterable[int], stop: int | None = None) -> Mapping[int, int | None]:
        """The nodes that depend on the starts, nearest first, each with the node through which it does."""
        ways: dict[int, int | None] = dict.fromkeys(starts)
        queue = list(ways)
        for node in queue:  # grows
            for user in self.users.get(node, ()):
                if user not in ways and user != stop:
                    ways[user] = node
                    queue.append(user)
        return ways


_TEST_CODE = re.compile(r"(^|/)(test(s|ing)?/|conftest\.py$)")
_NOT_A_PLUGIN = re.compile(r"/(__main__|conftest|setup|tests?|test_\w*)(/|$)")


def _classify(name: str) -> str:
    if known.STARTS_PROCESS.match(name):
        return "starts a process"
    if known.LOADS_CODE.match(name):
        return "loads code that it does not name"
    if known.OPERATORS.match(name):
        return OPERATORS
    return AUTO_CLASSES if known.AUTO_BY_NAME.match(name) else ""
