"""What a statement changes when its module is imported.

Whoever uses a thing that a statement writes to depends on that statement. That is how a test that asks a registry
for a name reaches the code that was registered.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable

from . import known
from .actions import (
    ARGUMENT,
    ARGUMENT_ATTRIBUTE,
    BASE,
    DECORATOR,
    DROPPED,
    IMPORTS,
    NAMESPACE,
    OWN_CLASS,
    RESULT,
    SELF,
    VALUE,
    Actions,
)
from .program import NAMESPACE_WRITERS, OUTSIDE, Hit, Module, Program
from .statement import CLASS, CONSTANT, CONTAINER, FUNCTION, HOOKED, OBJECT, Statement
from .syntax import join

PROCESS = "process"  # a node: the state that all tests share, such as another library's
AUTO_CLASSES = "auto"  # a node: what is registered with transformers
OPERATORS = "operators"  # a node: torch's custom operators
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__set_name__")
_SUBCLASS_HOOKS = ("__init_subclass__", "__new__", "__init__", "__prepare__")


class Outcome:
    def __init__(self) -> None:
        self.written: set[int] = set()
        self.ran: set[int] = set()  # the statements that define the code that runs
        self.imports: set[tuple[int, str]] = set()  # by such a statement, a module; or nothing, for any that it loads
        self.writes_argument = False
        self.sets_attribute = False  # of an argument


class Effects:
    def __init__(self, program: Program, bodies: Callable[[str], dict[str, Actions]], listed: set[int]) -> None:
        self.program, self.bodies = program, bodies
        self.listed = listed  # the classes whose __subclasses__() is read
        self._calls: dict[tuple[Hit, str], Outcome] = {}
        self._ancestors: dict[int, list[tuple[int, str]]] = {}

    def of(self, node: int) -> Outcome:
        module, statement = self.program.statements[node]
        run = _Run(self)
        for reference in statement.writes:
            run.write(module, reference)
        for reference, how in statement.calls:
            for hit in self.program.resolve(module, reference):
                if hit.node == OUTSIDE and known.AUTO_REGISTER.match(hit.name):
                    run.written.update(self._auto_keys(module, statement))
                elif hit.name:
                    called = self._call(hit, how)
                    run.written |= called.written
                    run.ran |= called.ran
                    run.imports |= called.imports
                    if called.writes_argument:
                        run.write_variables(module, statement.eager)
                    if called.writes_argument or called.sets_attribute:
                        given = [name for callee, name in statement.arguments if callee == reference]
                        run.write_variables(module, given, (CLASS, OBJECT))
        if statement.bases:
            run.subclass(self.ancestors(node))
        run.finish()
        run.written.discard(node)
        return run

    def _auto_keys(self, module: Module, statement: Statement) -> list[int]:
        found = [each for reference in statement.eager for each in self.program.definitions(module, reference)]
        configs = [hit.node for _, _, hit in found if hit.name.endswith("Config")]
        return [self.program.node(AUTO_CLASSES, ""), *configs] if configs else [self.program.node(PROCESS, "")]

    def _call(self, hit: Hit, how: str) -> Outcome:
        if (hit, how) not in self._calls:
            run = _Run(self)
            run.call(hit, how)
            run.finish()
            if how == DROPPED and run.ran and not run.written and not run.imports:  # it must be called for something
                run.written.add(self.program.node(PROCESS, ""))
            self._calls[hit, how] = run
        return self._calls[hit, how]

    def ancestors(self, node: int) -> list[tuple[int, str]]:
        """The project's classes and metaclasses that a statement's classes come from, with their names."""
        if node not in self._ancestors:
            found = self._ancestors[node] = []
            module, statement = self.program.statements[node]
            for reference in statement.bases or [reference for _, reference in statement.sources]:
                for _, _, hit in self.program.definitions(module, reference):
                    for each in [(hit.node, hit.name), *self.ancestors(hit.node)]:
                        if each not in found:
                            found.append(each)
        return self._ancestors[node]


class _Run(Outcome):
    """Follows one call through the functions that it calls in turn."""

    def __init__(self, effects: Effects) -> None:
        super().__init__()
        self.effects, self.program = effects, effects.program
        self.process = self.program.node(PROCESS, "")
        self.seen: set[tuple[int, str, str]] = set()
        self.waiting: list[tuple[int, str, Actions]] = []
        self.receivers: set[int] = set()
        self.writes_self = False

    def finish(self) -> None:
        while self.waiting:
            node, name, (calls, writes) = self.waiting.pop()
            module = self.program.statements[node][0]
            for reference in writes:
                if reference == OWN_CLASS:
                    self.written.add(node)
                elif reference.startswith(IMPORTS):
                    self.imports.add((node, reference[len(IMPORTS) :]))
                else:
                    self.write(module, reference)
            for reference, how in calls:
                if reference.startswith(SELF):
                    self._methods(node, name.partition(".")[0], [reference[len(SELF) + 1 :] or "__init__"])
                else:
                    for hit in self.program.resolve(module, reference):
                        self.call(hit, how)
        if self.writes_self:
            self.written |= self.receivers
        if self.writes_argument:
            for node in list(self.ran):
                module, statement = self.program.statements[node]
                self.write_variables(module, statement.uses)

    def call(self, hit: Hit, how: str) -> None:
        if not hit.name or known.ONLY_REPORTS.search(hit.rest or hit.name):
            return
        if how == RESULT:
            self._decorate_with_result(hit)
            return
        if hit.node == OUTSIDE:
            may_register = how == DECORATOR and hit.name.partition(".")[0] not in known.WRAPPING_LIBRARIES
            if known.NEW_OPERATOR.match(hit.name):
                self.written.add(self.program.node(OPERATORS, ""))
            elif how == DROPPED or may_register or known.CHANGES_STATE.search(hit.name):
                self.written.add(self.process)
            return
        method = hit.rest.rpartition(".")[2]
        if self._is_repeat(hit.node, f"{hit.name}.{method}", how):
            return
        if how == BASE:
            self.subclass([(hit.node, hit.name), *self.effects.ancestors(hit.node)])
            return
        module, statement = self.program.statements[hit.node]
        libraries = self._libraries(module, statement, hit.name)
        if method and libraries:  # such as `backend = getattr(torch, name)`
            for library in libraries:
                self.call(Hit(OUTSIDE, f"{library}.{hit.rest}"), how)
            return
        is_read = not method and self._enter(hit.node, hit.name)
        if statement.kind != FUNCTION:
            called = ("__call__",) if how != VALUE else ()
            is_read |= self._methods(hit.node, hit.name, [method] if method else [*_CONSTRUCTORS, *called])
        if statement.kind == OBJECT:  # an instance, a closure, or another name for something
            self.receivers.add(hit.node)
            for reference in statement.sources_of(hit.name):
                for source in self.program.resolve(module, join(reference, method)):
                    if source.node != OUTSIDE or not method:
                        self._call_source(source, how)
        if method and (not is_read or "." in hit.rest) and (how != VALUE or known.CHANGES_STATE.search(method)):
            self._write_to(hit, can_be_handle=not is_read)

    def _decorate_with_result(self, hit: Hit) -> None:
        if hit.node != OUTSIDE:
            self._enter(hit.node, f"{hit.name}.{RESULT}")
            self._methods(hit.node, hit.name, [f"{hit.rest}.{RESULT}" if hit.rest else "__call__"])
            if self.program.statements[hit.node][1].kind == OBJECT:
                self.receivers.add(hit.node)

    def _libraries(self, module: Module, statement: Statement, variable: str) -> list[str]:
        """The libraries that a variable is a part of."""
        sources = statement.sources_of(variable)
        if any(called in sources and called != "getattr" for called, _ in statement.calls):
            return []
        hits = [hit for reference in sources for hit in self.program.resolve(module, reference)]
        return [hit.name for hit in hits if hit.node == OUTSIDE and "." not in hit.name]

    def _call_source(self, source: Hit, how: str) -> None:
        is_class = source.node in self.program.statements and self.program.statements[source.node][1].kind == CLASS
        if is_class and source.name:
            self._methods(source.node, source.name, [source.rest.rpartition(".")[2] or "__call__"])
        else:
            self.call(source, how)

    def _is_repeat(self, node: int, name: str, step: str) -> bool:
        is_repeat = (node, name, step) in self.seen
        self.seen.add((node, name, step))
        return is_repeat

    def _enter(self, node: int, name: str) -> bool:
        """Go into a function, if there is one of that name."""
        module, statement = self.program.statements[node]
        actions = None if statement.kind in (CONSTANT, CONTAINER) else self.effects.bodies(module.path).get(name)
        if actions and not self._is_repeat(node, name, "enter"):
            self.ran.add(node)
            self.waiting.append((node, name, actions))
        return actions is not None

    def _methods(self, node: int, name: str, methods: list[str]) -> bool:
        classes = [(node, name), *self.effects.ancestors(node)]
        entered = [self._enter(each, f"{owner}.{method}") for each, owner in classes for method in methods]
        return any(entered)

    def subclass(self, ancestors: list[tuple[int, str]]) -> None:
        for ancestor, name in ancestors:
            module, statement = self.program.statements[ancestor]
            is_made = statement.kind == OBJECT and not statement.bases and self._is_handle(module, statement)
            if HOOKED in statement.marks or ancestor in self.effects.listed or is_made:
                self.written.add(ancestor)
                self._methods(ancestor, name, list(_SUBCLASS_HOOKS[:1]))
            if self._is_metaclass(ancestor, name):
                self.written.add(ancestor)
                self._methods(ancestor, name, list(_SUBCLASS_HOOKS))

    def _is_metaclass(self, node: int, name: str) -> bool:
        statement = self.program.statements[node][1]
        return any(base == "type" or base.endswith("Meta") for base in statement.bases) and name != "type"

    def write(self, module: Module, reference: str) -> None:
        if reference == SELF:
            self.writes_self = True
        elif reference == ARGUMENT:
            self.writes_argument = True
        elif reference == ARGUMENT_ATTRIBUTE:
            self.sets_attribute = True
        elif reference == NAMESPACE:
            self.written.add(self.program.node(NAMESPACE_WRITERS, module.key))
        else:
            for hit in self.program.resolve(module, reference):
                if hit.node == OUTSIDE or self._is_module(hit):
                    self.written.add(self.process)
                elif hit.name:
                    self._write_to(hit, can_be_handle=True)

    def _is_module(self, hit: Hit) -> bool:
        return hit.node in self.program.wholes

    def write_variables(
        self, module: Module, references: Iterable[str], kinds: Container[str] = (OBJECT, CONTAINER)
    ) -> None:
        for reference in references:
            for _, statement, hit in self.program.definitions(module, reference):
                if statement.kind in kinds:
                    self.written.add(hit.node)

    def _write_to(self, target: Hit, can_be_handle: bool) -> None:
        """Writing to a variable also writes to whatever its value came from."""
        node = target.node
        if self._is_repeat(node, target.name, "write"):
            return
        self.written.add(node)
        module, statement = self.program.statements[node]
        if statement.kind == FUNCTION:
            self.write_variables(module, statement.uses)
        elif statement.kind == CLASS and target.rest:  # the attribute may be inherited
            self.written.update(ancestor for ancestor, _ in self.effects.ancestors(node))
        elif statement.kind == OBJECT:
            self._methods(node, target.name, ["__setitem__"])
            called = {reference for reference, _ in statement.calls}
            for reference in statement.sources_of(target.name):
                for hit in self.program.resolve(module, reference):
                    if hit.node == OUTSIDE or self._is_module(hit):
                        if can_be_handle and not known.PLAIN_OBJECTS.match(hit.name):
                            self.written.add(self.process)
                    elif hit.name and not (reference in called and self.program.statements[hit.node][1].kind == CLASS):
                        self._write_to(hit, can_be_handle)

    def _is_handle(self, module: Module, statement: Statement) -> bool:
        """Whether another library made a variable's value."""
        hits = [hit for reference, _ in statement.calls for hit in self.program.resolve(module, reference)]
        return any(hit.node == OUTSIDE and not known.PLAIN_OBJECTS.match(hit.name) for hit in hits)
