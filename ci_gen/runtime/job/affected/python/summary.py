"""A file as its top-level statements."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterable, Iterator

from .abridge import NAMES_CODE, abridged
from .actions import NAMESPACE, arguments_in, calls_in, localise, target, written_in
from .computed import OWN_MODULE
from .fixtures import DOCTEST_NAMES, computes_plugins, defined_and_asked, only_serves_doctests, signature_words
from .named import NamedCode, Scope
from .statement import (
    AUTOUSE,
    CLASS,
    COMPUTED,
    CONSTANT,
    CONTAINER,
    DECLARES,
    FOR_DOCTESTS,
    FUNCTION,
    HOOKED,
    IMPORT,
    OBJECT,
    Statement,
)
from .syntax import (
    FUNCTIONS,
    Scan,
    dotted,
    imported,
    join,
    leading_name,
    parse,
    scan_bodies,
    text,
)


def top_level(module: ast.Module) -> list[ast.stmt]:
    """The statements, with each name of an import as one of its own."""
    found: list[ast.stmt] = []
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and len(node.names) > 1:
            found += [ast.ImportFrom(node.module, [each], node.level, lineno=node.lineno) for each in node.names]
        elif isinstance(node, ast.If) and _is_for_type_checkers(node):
            for each in top_level(ast.Module(node.body, [])):
                found.append(ast.If(node.test, [each], [], lineno=each.lineno))
            found += top_level(ast.Module(node.orelse, []))
        else:
            found.append(node)
    return found


def _is_for_type_checkers(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and dotted(node.test).endswith("TYPE_CHECKING")


def _replaces_module(node: ast.stmt) -> bool:
    """`sys.modules[__name__] = LazyModule(...)`, whose result then answers for the names, as `__getattr__` does."""
    if not isinstance(node, ast.Assign) or not isinstance(node.targets[0], ast.Subscript):
        return False
    return isinstance(node.value, ast.Call) and ast.unparse(node.targets[0]) == "sys.modules[__name__]"


def summarise(source: bytes) -> list[Statement] | None:
    short = abridged(source)
    module = (parse(short) if short else None) or parse(source)
    return None if module is None else statements_of(module, source)


def statements_of(module: ast.Module, source: bytes) -> list[Statement]:
    return _File(top_level(module), open_scope=b"globals" in source).statements()


def as_test(source: bytes) -> list[Statement] | None:
    """What a file does besides, when pytest collects it."""
    examples = _examples(source)
    return None if examples is None else [Statement(FUNCTION, 1, asks=signature_words(source)), *examples]


def _examples(source: bytes) -> list[Statement] | None:
    """A file's doctest examples, as if they were the body of one more function in it."""
    if b">>>" not in source:
        return []
    import doctest

    module = parse(source)
    if module is None:
        return None
    body: list[ast.stmt] = []
    for node in ast.walk(module):
        string = text(node) or ""
        try:
            found = doctest.DocTestParser().get_examples(string) if ">>>" in string else []
        except ValueError:
            return None
        for example in found:
            code = parse(example.source)
            body += code.body if code else []
    template = ast.parse("def examples(): pass").body[0]
    assert isinstance(template, ast.FunctionDef)
    function = copy.copy(template)
    function.name, function.body = "<examples>", body
    (examples,) = _File([function], True).statements()
    return [examples._replace(asks=(*examples.asks, DOCTEST_NAMES))]


class _File:
    def __init__(self, nodes: list[ast.stmt], open_scope: bool) -> None:
        # That block runs only in a process of its own, and a test that starts one always runs.
        nodes = [ast.Pass(lineno=node.lineno) if _is_main_block(node) else node for node in nodes]
        self.nodes = nodes
        self.scans = [None if isinstance(node, (ast.Import, ast.ImportFrom)) else Scan([node]) for node in nodes]
        self.later = [scan_bodies(scan.functions) if scan and scan.functions else _NOTHING for scan in self.scans]
        self.imports = [
            [each for one in (scan.imports if scan else [node]) for each in imported(one)]  # type: ignore[arg-type]
            for node, scan in zip(nodes, self.scans)
        ]
        self.binds = [_binds(node, scan) if scan else [] for node, scan in zip(nodes, self.scans)]
        for binds, later in zip(self.binds, self.later):
            binds += later.globals
        self.scope = {name for binds in self.binds for name in binds}
        self.scope.update(name for imports in self.imports for name, _, _ in imports)
        running = [each for node, each in zip(nodes, self.imports) if not _is_for_type_checkers(node)]
        self.unbound = self.scope.difference([name for each in running for name, _, _ in each], *self.binds)
        # In a package's own file, importing from a submodule binds that too.
        self.scope.update(part for imports in self.imports for _, _, module in imports for part in module.split("."))
        self.open_scope = open_scope or "*" in self.scope  # any name may be bound
        imported_names = [name for imports in self.imports for name, _, _ in imports]
        self.top = Scope([scan for scan in self.scans if scan], self.scope, imported_names)

    def statements(self) -> list[Statement]:
        found = []
        for node, scan, later, binds, imports in zip(self.nodes, self.scans, self.later, self.binds, self.imports):
            if scan is None:
                found.append(Statement(IMPORT, node.lineno, (), tuple(imports)))
            else:
                found.append(self._statement(node, scan, later, tuple(binds), tuple(imports)))
        return found

    def _references(self, names: Iterable[str], aliases: dict[str, list[str]]) -> set[str]:
        scope = self.scope
        found = set(names) if self.open_scope else {name for name in names if name.partition(".")[0] in scope}
        if aliases:
            for name in names:
                first, _, rest = name.partition(".")
                found.update(join(reference, rest) for reference in aliases.get(first, ()))
        return found

    def _statement(
        self, node: ast.stmt, now: Scan, later: Scan, binds: tuple[str, ...], imports: tuple[tuple[str, str, str], ...]
    ) -> Statement:
        aliases = localise(later) if later.imports else {}
        run_time = NamedCode(self.top, node, now, later)
        for variable, references in run_time.aliases.items():
            aliases.setdefault(variable, []).extend(references)
        eager = self._references(now.names.union([called for called, _ in now.calls if called]), {})
        names = now.names | later.names | run_time.called
        if now.strings and (now.functions or now.classes):
            names |= _quoted_types(now.strings)
        uses = self._references(names, aliases) | run_time.uses
        # A library may look up the types of a class's fields by itself, wherever they are.
        if self.unbound and not self.open_scope and not any(type(each) is ast.AnnAssign for each in now.assignments):
            uses -= {name for name in names if name.partition(".")[0] in self.unbound} - run_time.uses
        if _replaces_module(node):
            uses.discard(f"{OWN_MODULE}:")
        loads = run_time.loads
        for local in later.imports:
            for _, reference, module in imported(local):
                loads.append(module)
                if not reference.endswith(":") and reference.partition(":")[0] not in ("importlib", "subprocess"):
                    uses.add(reference.rstrip("*"))
        named_calls = [
            (reference, name)
            for called, name in run_time.named_calls
            if aliases or self.open_scope or called.partition(".")[0] in self.scope
            for reference in self._references([called], aliases)
        ]
        strings = (now.strings | later.strings) - run_time.followed
        if loads:  # the fixed start of a computed name says less than its pattern does
            strings -= {name.partition("*")[0] for name in loads if "*" in name}
        marks, fixtures, asks = run_time.marks, *defined_and_asked(now, later, strings, binds)
        asks += run_time.asks
        if any(keyword.arg == "autouse" for _, call in now.calls for keyword in call.keywords):
            marks.add(FOR_DOCTESTS if only_serves_doctests(node) else AUTOUSE)
        if now.classes and _is_hooked(now):
            marks.add(HOOKED)
        if "pytest_plugins" in binds or any(name.startswith("pytest_plugins.") for name in eager):
            loads += now.strings
            if computes_plugins(now):
                marks.add(COMPUTED)
        if _is_for_type_checkers(node):
            imports = tuple((name, reference, "") for name, reference, _ in imports)
            marks.add(DECLARES)
        kind = _kind(node)
        statement = Statement(
            kind,
            node.lineno,
            binds,
            imports,
            uses=tuple(uses),
            loads=tuple(loads),
            strings=tuple([each for each in strings if "." in each or ":" in each if NAMES_CODE.match(each)]),
            named_calls=tuple(named_calls),
            fixtures=tuple(fixtures),
            asks=tuple(asks),
            marks=tuple(marks),
        )
        if not (eager or now.stores or now.calls or now.classes):
            return statement
        return _with_import_time(statement, node, now, eager)


_NOTHING = Scan()


def _with_import_time(statement: Statement, node: ast.stmt, now: Scan, eager: set[str]) -> Statement:
    calls = calls_in(now, without={call for each in now.lambdas for _, call in Scan([each.body]).calls})
    if any(called.endswith("catch_warnings") for called, _ in calls):  # the filters are put back
        calls = {(called, how) for called, how in calls if not called.endswith(("simplefilter", "filterwarnings"))}
    writes = {target(written) for written, _ in written_in(now)}
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        writes.add(node.target.id)
    if _replaces_module(node):
        writes -= {NAMESPACE, "sys.modules"}
    if any(called == "exec" for called, _ in calls):
        writes.add(NAMESPACE)
    if any(called in ("__path__.append", "__path__.insert", "__path__.extend") for called, _ in calls):
        writes.add("sys:path")  # any import may now find another file
        statement = statement._replace(marks=(*statement.marks, COMPUTED))
    bases = [leading_name(base) for each in now.classes for base in (*each.bases, *(k.value for k in each.keywords))]
    can_skip = any(called.endswith(("importorskip", "skip", "SkipTest")) for called, _ in calls)
    return statement._replace(
        eager=tuple(eager),
        calls=tuple([call for call in calls if call[0] in eager and not call[0].startswith("__all__")]),
        arguments=tuple(arguments_in(now)),
        writes=tuple(writes - {"", "__all__"}),
        bases=tuple([base for base in bases if base in eager or base == "type"]),
        sources=tuple(_sources(now, eager)) if statement.kind == OBJECT else (),
        skips=ast.dump(node) if can_skip and statement.kind not in (FUNCTION, CLASS) else "",
    )


def _quoted_types(strings: set[str]) -> set[str]:
    """The names in what may be annotations such as "list[Config]"."""
    types = [each for each in strings if " " not in each or "[" in each or "|" in each]
    return set(re.findall(r"[^\W\d]\w*(?:\.\w+)*", " ".join(types)))


def _sources(scan: Scan, eager: set[str]) -> Iterator[tuple[str, str]]:
    for variable in set(scan.bound):
        values = scan.values(variable)
        value = Scan(values)
        named = eager if None in values else eager & value.names.union(called for called, _ in value.calls)
        yield from ((variable, reference) for reference in named)


def _binds(node: ast.stmt, scan: Scan) -> list[str]:
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        return [node.name]
    if _replaces_module(node):
        return ["__getattr__"]
    if isinstance(node, ast.Expr) and text(node.value) is not None:
        return ["__doc__"]
    methods = {each for owner in scan.classes for each in owner.body}
    names = [each.name for each in scan.functions if each not in methods] + [each.name for each in scan.classes]
    if any(called.startswith("__all__.") for called, _ in scan.calls):
        names.append("__all__")
    return list(dict.fromkeys(scan.bound + names))


def _is_main_block(node: ast.stmt) -> bool:
    if not isinstance(node, ast.If) or node.orelse:
        return False
    is_all = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
    conditions = getattr(node.test, "values") if is_all else [node.test]  # noqa: B009
    return any(ast.unparse(each) == "__name__ == '__main__'" for each in conditions)


def _kind(node: ast.stmt) -> str:
    if isinstance(node, FUNCTIONS):
        return FUNCTION
    if isinstance(node, ast.ClassDef):
        return CLASS
    value = node.value if isinstance(node, (ast.Assign, ast.AnnAssign)) else None
    if isinstance(value, (ast.Constant, ast.Compare)):
        return CONSTANT
    if isinstance(value, (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)):
        return CONTAINER
    return OBJECT


def _is_hooked(scan: Scan) -> bool:
    metaclasses = [dotted(k.value) for each in scan.classes for k in each.keywords if k.arg == "metaclass"]
    if any(not name.endswith("ABCMeta") for name in metaclasses):
        return True
    return any(function.name == "__init_subclass__" for function in scan.functions)
