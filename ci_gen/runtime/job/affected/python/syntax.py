"""One quick pass over a piece of syntax. `ast.walk` alone would cost as much as parsing does."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable
from typing import Any, Union

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

_BY_NAME = frozenset({"getattr", "hasattr", "setattr", "delattr", "object"})  # the last is mock.patch.object
_LEAVES = {"ctx", "op", "ops", "type_comment", "conversion", "is_async", "simple", "arg", "name"}
_CHILDREN = {
    kind: tuple(field for field in kind._fields if field not in _LEAVES)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}


def parse(source: bytes | str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing if the expression is not such a name."""
    tail = ""
    while type(node) is ast.Attribute:
        tail = f".{node.attr}{tail}"
        node = node.value
    return node.id + tail if type(node) is ast.Name else ""


def leading_name(node: ast.AST) -> str:
    """The dotted name that an expression starts from: `a.b` for `a.b[0].c()`."""
    while not dotted(node) and isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return dotted(node)


def text(node: ast.AST | None) -> str | None:
    return node.value if type(node) is ast.Constant and type(node.value) is str else None


def parameters(function: Function) -> list[str]:
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def header(function: Function) -> list[ast.AST | None]:
    """What a `def` evaluates at once."""
    return [*function.decorator_list, function.args, function.returns]


class Scan:
    """What some code mentions. Function bodies are left in `functions`, since they run later."""

    def __init__(self, nodes: Iterable[ast.AST | None] = ()) -> None:
        self.names: set[str] = set()  # dotted names, other than those that are only called
        self.strings: set[str] = set()
        self.calls: list[tuple[str, ast.Call]] = []  # with the dotted name called, if it is one
        self.dropped: list[ast.AST] = []  # expressions that stand as statements
        self.stores: list[ast.Attribute | ast.Subscript] = []
        self.bound: list[str] = []
        self.assignments: list[ast.Assign | ast.AnnAssign | ast.AugAssign | ast.For | ast.comprehension] = []
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.functions: list[Function] = []
        self.lambdas: list[ast.Lambda] = []
        self.classes: list[ast.ClassDef] = []
        self.globals: list[str] = []
        self.has_nonlocal = False
        self.returned: list[ast.expr] = []
        self.module_keys: list[ast.expr] = []  # each x of sys.modules[x]
        self.add(nodes)

    def add(self, nodes: Iterable[ast.AST | None]) -> None:
        # Exact types are compared, the commonest first, and mypy cannot narrow by that.
        stack: list[Any] = list(nodes)
        push, extend, name = stack.append, stack.extend, self.names.add
        for node in stack:
            kind = type(node)
            if kind is ast.Name:
                if type(node.ctx) is ast.Load:
                    name(node.id)
                else:
                    self.bound.append(node.id)
            elif kind is ast.Constant:
                if type(node.value) is str:
                    self.strings.add(node.value)
            elif kind is ast.Call:
                called = dotted(node.func)
                self.calls.append((called, node))
                arguments = node.args
                if not called:
                    push(node.func)
                elif len(arguments) > 1 and called.rpartition(".")[2] in _BY_NAME:
                    owner, attribute = dotted(arguments[0]), text(arguments[1])
                    if owner and attribute and attribute.isidentifier():
                        name(f"{owner}.{attribute}")
                        arguments = arguments[2:]
                extend(arguments)
                for keyword in node.keywords:
                    push(keyword.value)
            elif kind is ast.BinOp:
                push(node.left)
                push(node.right)
            elif kind is ast.Attribute:
                if type(node.ctx) is not ast.Load:
                    self.stores.append(node)
                whole = dotted(node)
                if whole:
                    name(whole)
                else:
                    push(node.value)
            elif kind is ast.Assign:
                self.assignments.append(node)
                extend(node.targets)
                push(node.value)
            elif kind is ast.Tuple or kind is ast.List:
                extend(node.elts)
            elif kind is ast.arg:
                if node.annotation:
                    push(node.annotation)
            elif kind is ast.Subscript:
                if type(node.ctx) is not ast.Load:
                    self.stores.append(node)
                elif type(node.value) is ast.Attribute and dotted(node.value) == "sys.modules":
                    self.module_keys.append(node.slice)
                push(node.value)
                push(node.slice)
            elif kind is ast.Expr:
                if type(node.value) is not ast.Constant:  # a docstring names nothing
                    self.dropped.append(node.value)
                    push(node.value)
            elif kind is ast.FunctionDef or kind is ast.AsyncFunctionDef:
                self.functions.append(node)
                extend(header(node))
            else:
                if kind in _NOTED:
                    self._note(node)
                for field in _CHILDREN.get(kind, ()):
                    child = getattr(node, field)
                    if type(child) is list:
                        extend(child)
                    elif child is not None:
                        push(child)

    def _note(self, node: ast.AST) -> None:
        if isinstance(node, ast.Return) and node.value:
            self.returned.append(node.value)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            self.imports.append(node)
        elif isinstance(node, ast.ClassDef):
            self.classes.append(node)
        elif isinstance(node, ast.Lambda):
            self.lambdas.append(node)
        elif isinstance(node, ast.Nonlocal):
            self.has_nonlocal = True
        elif isinstance(node, ast.Global):
            self.globals += node.names
        elif isinstance(node, (ast.AnnAssign, ast.AugAssign, ast.For, ast.comprehension)):
            self.assignments.append(node)

    def looped(self) -> list[ast.expr]:
        return [node.iter for node in self.assignments if isinstance(node, (ast.For, ast.comprehension))]

    def values(self, variable: str) -> list[ast.expr | None]:
        """What is assigned to a variable, or looped over by it. None stands for a value that cannot be told."""
        found: list[ast.expr | None] = []
        for node in self.assignments:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if not isinstance(node, ast.AugAssign) and any(dotted(target) == variable for target in targets):
                found.append(node.iter if isinstance(node, (ast.For, ast.comprehension)) else node.value)
        if len(found) < self.bound.count(variable):
            found.append(None)
        return found


_NOTED = {ast.Import, ast.ImportFrom, ast.ClassDef, ast.Lambda, ast.Global, ast.Nonlocal, ast.Return}
_NOTED |= {ast.AnnAssign, ast.AugAssign, ast.For, ast.comprehension}


def scan_bodies(functions: Iterable[Function]) -> Scan:
    """The functions' bodies, with those of the functions inside them."""
    scan = Scan(node for function in functions for node in function.body)
    for inner in scan.functions:  # grows
        scan.add(inner.body)
    return scan


def imported(node: ast.Import | ast.ImportFrom) -> list[tuple[str, str, str]]:
    """For each name that an import binds: the name, a reference to its value, and the module that is loaded."""
    if isinstance(node, ast.Import):
        tops = [(each, each.name.partition(".")[0]) for each in node.names]
        return [(each.asname or top, f"{each.name if each.asname else top}:", each.name) for each, top in tops]
    module = "." * node.level + (node.module or "")
    inside = module + "." if node.module else module
    return [(each.asname or each.name, f"{module}:{each.name}", inside + each.name) for each in node.names]


def join(reference: str, attributes: str) -> str:
    if not attributes or not reference or reference.endswith(":"):
        return reference + attributes
    return f"{reference}.{attributes}"
