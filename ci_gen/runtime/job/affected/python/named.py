"""The code that a statement takes by name at run time, as through `import_module`, `eval` or a command line."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from . import known
from .computed import IMPORTERS, OWN_MODULE, Values, argument
from .fixtures import ANY_FIXTURE
from .statement import COMPUTED, COPIES, FORWARDS, GIT, HOOKED, VERSION
from .syntax import FUNCTIONS, Function, Scan, dotted, parameters, text

_NOTABLE = IMPORTERS | {
    "exec",
    "eval",
    "globals",
    "locals",
    "vars",
    "import_plugin",
    "getfixturevalue",
    "__subclasses__",
    "get",
}
_NOTABLE |= {
    "getmodule",
    "iter_modules",
    "run",
    "call",
    "check_call",
    "check_output",
    "Popen",
    "getoutput",
    "system",
    "popen",
}


class Scope(NamedTuple):
    """The top level of a file."""

    scans: list[Scan]
    names: set[str]
    imported: list[str]  # those of the names that imports bind


class NamedCode:
    """The calls of one statement, and what those that take code by name can load."""

    def __init__(self, file: Scope, node: ast.stmt, now: Scan, later: Scan) -> None:
        self.file, self.node, self.now, self.later = file, node, now, later
        self.called: set[str] = set()
        self.named_calls: set[tuple[str, str]] = set()
        self.uses: set[str] = set()
        self.loads: list[str] = []
        self.aliases: dict[str, list[str]] = {}  # the local variables that hold a module found by name
        self.followed: set[str | None] = set()  # those names
        self.asks: list[str] = []
        self.marks: set[str] = {COPIES} if self._copies_names() else set()
        for called, call in now.calls + later.calls:
            last = called.rpartition(".")[2]
            if last in _NOTABLE and self._is_followed(called, last, call):
                continue
            name = text(call.args[0]) if call.args else None
            if called and name and name.replace(".", "_").replace("-", "_").isidentifier():
                self.named_calls.add((called, name))
            else:
                self.called.add(called)
        self.called.discard("")
        for key in now.module_keys + later.module_keys:
            self._find_loaded(key)

    def _values(self) -> Values:
        functions: list[Function] = self.now.functions + self.later.functions
        return Values([self.later, *self.file.scans], [name for function in functions for name in parameters(function)])

    def _copies_names(self) -> bool:
        """Whether a function's one use of `globals` and of its one import is `globals()[x] = getattr(module, x)`."""
        if not any(called == "globals" for called, _ in self.later.calls):
            return False
        imports = [call for called, call in self.later.calls if called.rpartition(".")[2] in IMPORTERS]
        module = self._variable_for(imports[0]) if len(imports) == 1 else ""
        rest, copies = re.subn(rf"globals\(\)\[(\w+)\] = getattr\({module}, \1\)", "", ast.unparse(self.node))
        rest = re.sub(rf"\b{module}( = |\.__all__|, '__all__')|dir\({module}\)", "", rest)
        return copies > 0 and not re.search(rf"\b({module}\b|globals\()", rest)

    def _is_followed(self, called: str, last: str, call: ast.Call) -> bool:
        if called == "globals" and COPIES in self.marks:
            return True
        if last in IMPORTERS:
            self._import(call)
            return called.partition(".")[0] in ("importlib", "pytest", last)
        if called == "exec" or last == "import_plugin":
            self.marks.add(COMPUTED)
        elif called == "eval":
            self.uses.update([f"{OWN_MODULE}:"], self.file.imported)
        elif called == "globals" or (
            called in ("locals", "vars") and not call.args and (called, call) in self.now.calls
        ):
            self.uses.add(f"{OWN_MODULE}:")
        elif called == "sys.modules.get" and call.args:
            self._find_loaded(call.args[0], call)
        elif last == "getmodule":
            self._module_in_hand()
        elif last == "getfixturevalue":
            self.asks.append(text(argument(call, 0, "argname")) or ANY_FIXTURE)
        elif called.startswith(("subprocess.", "os.")) and last != "get":
            started = self._values().programs(argument(call, 0, "args"))
            if any("git" in each for each in started):
                self.marks.add(GIT)
            return all(map(known.TOOLS.match, started))
        elif called == "pkgutil.iter_modules" and dotted(argument(call, 0, "path") or call).endswith("__path__"):
            if "__path__" in self.now.names | self.later.names:  # another package's is a use of all of it already
                self.uses.add(".:")
            return True
        elif last == "__subclasses__" and called.partition(".")[0] not in self.file.names:
            self.marks.add(HOOKED if self.now.classes and called == "cls.__subclasses__" else COMPUTED)
        return False

    def _import(self, call: ast.Call) -> None:
        modules = self._values().imported_by(call)
        if COPIES in self.marks:
            self.loads += modules or ()
        elif modules is not None:
            self.loads += modules
            self._use_modules(modules, call)
            if dotted(call.func) == "__import__" and len(call.args) + len(call.keywords) == 1:
                self.uses.update(f"{module.partition('.')[0]}:" for module in modules)  # it returns the top package
        elif self._reads_only_version(call):
            self.marks.add(VERSION)
        elif len(call.args) == 1 and not call.keywords and self._is_first_parameter(dotted(call.args[0])):
            self.marks.add(FORWARDS)
        else:
            self.marks.add(COMPUTED)

    def _variable_for(self, call: ast.Call | None) -> str:
        """The local variable that is given a call's result, if there is just one."""
        assignments = [each for each in self.later.assignments if isinstance(each, ast.Assign) and each.value is call]
        targets = [target for each in assignments for target in each.targets]
        is_local = len(targets) == 1 and isinstance(targets[0], ast.Name) and not self.later.globals
        return dotted(targets[0]) if is_local else ""

    def _reads_only_version(self, call: ast.Call) -> bool:
        variable = self._variable_for(call)
        names = [*self.later.names, *(called for called, _ in self.later.calls)]
        return bool(variable) and {name for name in names if name.partition(".")[0] == variable} == {
            f"{variable}.__version__"
        }

    def _is_first_parameter(self, name: str) -> bool:
        is_function = isinstance(self.node, FUNCTIONS)
        return is_function and parameters(self.now.functions[0])[:1] == [name] and name not in self.later.bound

    def _use_modules(self, modules: list[str], call: ast.Call | None) -> None:
        references = [f"{module}:" for module in modules]
        variable = self._variable_for(call)
        if call and call.args and text(call.args[0]) and variable and not self.now.classes:
            self.aliases.setdefault(variable, []).extend(references)
            self.followed.add(text(call.args[0]))
        elif call not in self.now.dropped + self.later.dropped:  # which only loads them
            self.uses.update(references)

    def _find_loaded(self, key: ast.expr, call: ast.Call | None = None) -> None:
        modules = self._values().modules(key)
        if modules is not None:
            self._use_modules(modules, call)
        elif isinstance(key, ast.Attribute) and key.attr == "__module__":
            self._module_in_hand()
        else:
            self.marks.add(COMPUTED)

    def _module_in_hand(self) -> None:
        """The module of an object is loaded already, so it matters only if names are looked up in it."""
        for called, call in self.now.calls + self.later.calls:
            is_special = (text(argument(call, 1, "name")) or "").startswith("__")
            if called in ("getattr", "vars", "inspect.getmembers") and not is_special:
                self.marks.add(COMPUTED)
