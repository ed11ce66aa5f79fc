"""What a piece of code calls and what it writes to, from which the effects of an import are worked out."""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Iterator

from . import known
from .computed import OWN_MODULE
from .syntax import FUNCTIONS, Function, Scan, dotted, imported, join, leading_name, parameters, parse

# How a call's result is used.
VALUE, DROPPED, DECORATOR = "value", "dropped", "decorator"
RESULT = "<result>"  # it is a decorator in turn, as in `@register("name")`
BASE = "base"  # not called, but made the base of a class
# What is written to, when it has no name in the module.
SELF, OWN_CLASS, ARGUMENT, NAMESPACE = "<self>", "<class>", "<argument>", "<namespace>"
ARGUMENT_ATTRIBUTE = "<attribute>"  # as a decorator sets on what it is given
IMPORTS = "<imports>"  # among the writes, followed by the module if it is written out

_MAY_IMPORT = re.compile(r"^importlib\.|import\w*$|load$")

Calls = tuple[tuple[str, str], ...]  # a reference, and how the result is used
Actions = tuple[Calls, tuple[str, ...]]  # the calls, and the references written to


def calls_in(scan: Scan, without: Container[ast.Call] = ()) -> set[tuple[str, str]]:
    dropped = set(scan.dropped)
    found = set()
    for called, node in scan.calls:
        if node in dropped:
            # In `register(name)(function)` it is `register` that acts.
            found.add((called or leading_name(node), DROPPED))
        elif called and node not in without:
            found.add((called, VALUE))
        if called in ("type", "types.new_class") and len(node.args) > 1:
            found.update((base, BASE) for base in _names_in(node.args[1]))
    definitions: list[Function | ast.ClassDef] = [*scan.functions, *scan.classes]
    for definition in definitions:
        for each in definition.decorator_list:
            # A test's decorators matter to that test alone.
            found.add((leading_name(each), VALUE if is_test(definition.name) else DECORATOR))
            if isinstance(each, ast.Call):
                found.add((leading_name(each), RESULT))
    return {(called, how) for called, how in found if called}


def is_test(name: str) -> bool:
    return name.startswith("test") or ("Test" in name and name[0].isupper())


def _names_in(node: ast.expr) -> list[str]:
    return [name for name in map(dotted, getattr(node, "elts", [node])) if name]


def arguments_in(scan: Scan) -> set[tuple[str, str]]:
    """What is called, with each name that it is given."""
    return {
        (called or leading_name(call), name)
        for called, call in scan.calls
        for value in (*call.args, *(keyword.value for keyword in call.keywords))
        for name in _names_in(value)
    }


def written_in(scan: Scan) -> list[tuple[ast.expr, bool]]:
    """The objects that are changed, each with whether it is only given an attribute."""
    found = [(store.value, isinstance(store, ast.Attribute)) for store in scan.stores]
    found += [(node.left, False) for node in scan.dropped if isinstance(node, ast.BinOp)]  # `registry << entry`
    for called, node in scan.calls:
        if called in ("setattr", "delattr") and node.args:
            found.append((node.args[0], False))
        elif not called and isinstance(node.func, ast.Attribute) and known.CHANGES_STATE.search(node.func.attr):
            found.append((node.func.value, False))
    return found


def target(node: ast.expr) -> str:
    """The name through which an object is reached."""
    if isinstance(node, ast.Subscript) and (dotted(node.value), dotted(node.slice)) == ("sys.modules", "__name__"):
        return NAMESPACE
    name = leading_name(node)
    return NAMESPACE if name in ("globals", "locals", "vars") else name


def localise(scan: Scan) -> dict[str, list[str]]:
    """The references that the imports in some code give to its names."""
    aliases: dict[str, list[str]] = {}
    for node in scan.imports:
        for name, reference, _ in imported(node):
            aliases.setdefault(name, []).append(reference)
    return aliases


def bodies(source: bytes) -> dict[str, Actions]:
    """What calling each function of a file does. A method goes by `Class.method`.

    `name.<result>` is what using its result as a decorator does.
    """
    module = parse(source)
    found: dict[str, Actions] = {}
    for name, function, owner in _functions(Scan(module.body if module else ())):
        body = _Body(function, owner)
        for key, (calls, writes) in ((name, body.actions()), (f"{name}.{RESULT}", body.result_actions())):
            earlier = found.get(key, ((), ()))
            found[key] = (earlier[0] + calls, earlier[1] + writes)
    return found


def _functions(scan: Scan) -> Iterator[tuple[str, Function, ast.ClassDef | None]]:
    owners = {node: each for each in scan.classes for node in each.body if isinstance(node, FUNCTIONS)}
    for function in scan.functions:
        owner = owners.get(function)
        yield (f"{owner.name}.{function.name}" if owner else function.name), function, owner


def _is_wrapper(function: Function) -> bool:
    """A wrapper runs when the decorated function is called, not when it is decorated."""
    wraps = any(leading_name(each).endswith("wraps") for each in function.decorator_list)
    return wraps or bool(function.args.vararg and function.args.kwarg)


class _Body:
    def __init__(self, function: Function, owner: ast.ClassDef | None) -> None:
        self.scan = Scan(function.body)
        self.parameters = parameters(function)
        self.receiver = self.parameters[0] if owner and self.parameters[:1] in (["self"], ["cls"], ["mcs"]) else ""
        self.shared = Scan(owner.body).bound if owner else []
        self.returned = list(self.scan.returned)
        self.has_closure = False
        for inner in self.scan.functions:  # grows
            if not _is_wrapper(inner):
                self.scan.add(inner.body)
                self.parameters += parameters(inner)
                self.has_closure = True
        self.aliases = localise(self.scan)
        inner_names = [each.name for each in self.scan.functions] + [each.name for each in self.scan.classes]
        self.locals = {*self.scan.bound, *self.parameters, *inner_names} - set(self.scan.globals)

    def actions(self) -> Actions:
        writes = {f"{OWN_MODULE}:{name}" for name in self.scan.globals}
        writes.update(IMPORTS + module for node in self.scan.imports for _, _, module in imported(node))
        if any(_MAY_IMPORT.search(called) for called, _ in self.scan.calls):
            writes.add(IMPORTS)
        for node, is_attribute in written_in(self.scan):
            writes.update(self._written(target(node), is_attribute))
        bases = {(dotted(base), BASE) for each in self.scan.classes for base in each.bases if dotted(base)}
        if self.scan.has_nonlocal:
            writes.add(SELF)
        inherited = {
            (f"{SELF}.{call.func.attr}", VALUE)
            for _, call in self.scan.calls
            if isinstance(call.func, ast.Attribute) and leading_name(call.func) == "super"
        }
        return self._in_module_scope(calls_in(self.scan) | bases | inherited, writes)

    def result_actions(self) -> Actions:
        calls = set()
        for value in self.returned:
            if not isinstance(value, ast.Call):
                calls.add((dotted(value), DECORATOR))
            elif dotted(value.func).endswith("partial") and value.args:
                calls.add((dotted(value.args[0]), DECORATOR))
            else:
                calls.add((dotted(value.func), RESULT))
        return self._in_module_scope({call for call in calls if call[0]}, set())

    def _in_module_scope(self, local_calls: set[tuple[str, str]], writes: set[str]) -> Actions:
        calls: set[tuple[str, str]] = set()
        for called, how in local_calls:
            first, _, rest = called.partition(".")
            if first == self.receiver and "." not in rest:
                calls.add((join(SELF, rest), how))
            elif first in self.aliases:
                calls.update((join(reference, rest), how) for reference in self.aliases[first])
            elif first not in self.locals:
                calls.add((called, how))
            elif rest and (known.CHANGES_STATE.search(rest) or how == DROPPED) and not known.ONLY_REPORTS.search(rest):
                writes.update(self._written(called.rpartition(".")[0], False))
        return tuple(sorted(calls)), tuple(sorted(writes))

    def _written(self, name: str, is_attribute: bool, depth: int = 0) -> list[str]:
        first, _, rest = name.partition(".")
        if not name or name == "super":
            return []
        if first == self.receiver or first == "type":
            on_class = first != "self" or rest.partition(".")[0] in (*self.shared, "__class__")
            return [OWN_CLASS if on_class else SELF]
        if first in self.aliases:
            return [join(reference, rest) for reference in self.aliases[first]]
        if first not in self.locals:
            return [name]
        found = []
        if first in self.parameters:
            found.append(ARGUMENT_ATTRIBUTE if is_attribute else ARGUMENT)
        elif self.has_closure and not is_attribute:
            found.append(SELF)
        for value in self.scan.values(first):
            if value is not None and depth < 3 and not _is_new(value):
                for each in value.elts if value in self.scan.looped() and hasattr(value, "elts") else [value]:
                    found += self._written(target(each), is_attribute, depth + 1)
        return found


def _is_new(value: ast.expr) -> bool:
    """Whether a call makes an object, as far as its name tells, rather than finding one that others can see."""
    if not isinstance(value, ast.Call):
        return False
    if isinstance(value.func, ast.Name) and value.func.id.islower() and not value.args and not value.keywords:
        return value.func.id in ("dict", "list", "set", "defaultdict", "deque")  # any other may give a cached object
    called = dotted(value.func).rpartition(".")[2].lower()
    return bool(called) and not re.search("get|default(?!dict)|regist|instance|current|global|import|vars", called)
