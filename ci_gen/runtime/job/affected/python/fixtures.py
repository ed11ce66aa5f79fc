"""What pytest finds by name in the source: fixtures, the requests for them, and plugins."""

from __future__ import annotations

import ast
import re

from .syntax import Scan, leading_name, parameters, text

ANY_FIXTURE = "*"
DOCTEST_NAMES = "doctest_namespace"  # pytest's own fixture
_SIGNATURE = re.compile(r"\bdef \w+\((.*?)\)\s*(?:->|:)", re.DOTALL)


def defined_and_asked(now: Scan, later: Scan, strings: set[str], binds: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The fixtures that a statement defines, and the words in it that may ask for one."""
    defined, asks = [], []
    is_pytest = "pytestmark" in binds or any(called.endswith(("fixture", "fixtures", "lf")) for called, _ in now.calls)
    for function in now.functions + later.functions:
        decorators = [each for each in function.decorator_list if "fixture" in leading_name(each)]
        if decorators:
            renamed = [text(k.value) for each in decorators for k in getattr(each, "keywords", ()) if k.arg == "name"]
            defined += [name or ANY_FIXTURE for name in renamed] or [function.name]
        if decorators or function.name.startswith("test"):
            is_pytest = True
        if is_pytest or function.decorator_list:
            asks += parameters(function)
    if is_pytest:
        asks += [each for each in strings if each.isidentifier()]
    return defined, asks if is_pytest else []


def only_serves_doctests(node: ast.stmt) -> bool:
    """Whether it is a fixture of nothing but lines such as `doctest_namespace["np"] = np`."""
    if not isinstance(node, ast.FunctionDef) or parameters(node) != [DOCTEST_NAMES]:
        return False
    lines = node.body[1:] if ast.get_docstring(node) else node.body
    return all(re.fullmatch(rf"{DOCTEST_NAMES}\['\w+'\] = \w+", ast.unparse(line)) for line in lines)


def signature_words(source: bytes) -> tuple[str, ...]:
    """In a test file any function may be a test, whatever its name, and so may ask for fixtures."""
    signatures = _SIGNATURE.findall(source.decode("utf-8", "replace"))
    return tuple(set(re.findall(r"\w+", " ".join(signatures))))


def computes_plugins(scan: Scan) -> bool:
    """Whether `pytest_plugins` is given anything but literal names."""
    values = scan.values("pytest_plugins")
    values += [each for called, call in scan.calls if called.startswith("pytest_plugins.") for each in call.args]
    entries = [
        each for value in values for each in (value.elts if isinstance(value, (ast.List, ast.Tuple)) else [value])
    ]
    return any(text(each) is None for each in entries)
