"""Expand a matrix into cells, with `include` and `exclude` as GitHub documents them."""

import itertools
import math
import re

from ci_gen.runtime.core.cells import Cell, arguments, flatten, meets, variable
from ci_gen.runtime.core.console import suggest
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Map, Text, is_null, listed, words
from ci_gen.spec.model import Conditions, Matrix
from ci_gen.spec.templates import Spec

MAX_CELLS = 4096
MAX_RULES = 1024


def expand(spec: Spec, problems: Problems) -> Matrix | None:
    """The matrix, or None if it has problems."""
    if not spec:
        return Matrix(({},), {}, {})
    before = len(problems)
    axes = {key: _values(key, value, problems) for key, value in spec.items() if key not in ("include", "exclude")}
    include, exclude = listed(spec.get("include")), listed(spec.get("exclude"))
    flags = {axis: _flags(spec[axis], problems) for axis in axes if isinstance(spec[axis], dict)}
    _check_rules(axes, include, exclude, problems)
    if math.prod(map(len, axes.values())) > MAX_CELLS or len(include) + len(exclude) > MAX_RULES:
        limits = f"{MAX_CELLS:,} combinations or {MAX_RULES:,} include and exclude entries"
        problems.add(next(iter(spec)).at, f"the matrix has over {limits}", "split it into several suites")
    if len(problems) > before:
        return None
    product = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())] if axes else []
    cells = _including(_excluding(product, exclude), include, axes)
    if not cells:
        problems.add(next(iter(spec)).at, "the matrix has no cells", "exclude less, or add an axis")
        return None
    return Matrix(tuple(cells), axes if cells == product and not include else {}, flags)


def _flags(by_value: Spec, problems: Problems) -> dict[str, tuple[str, ...]]:
    return {value: words(flags, problems) for value, flags in by_value.items()}


def _check_rules(axes: Spec, include: list[Map], exclude: list[Map], problems: Problems) -> None:
    _check_names([*axes, *(key for entry in include for key in entry)], problems)
    for key in (key for entry in exclude for key in entry if key not in axes):
        problems.add(key.at, f"'{key}' is not an axis of this matrix", suggest(key, axes))
    for entry in (entry for entry in [*include, *exclude] if not entry):
        problems.add(entry.at, "this entry is empty", "give it a value, or remove it")


def _excluding(cells: list[Spec], exclude: list[Map]) -> list[Spec]:
    unwanted = [flatten(entry).items() for entry in exclude]
    values = (flatten(cell).items() for cell in cells)
    return [cell for cell, own in zip(cells, values, strict=True) if not any(entry <= own for entry in unwanted)]


def _including(originals: list[Spec], include: list[Map], axes: Spec) -> list[Spec]:
    """An entry extends each original cell that it does not contradict, or else is a cell by itself."""
    values = [flatten(cell).items() for cell in originals]
    added = []
    for entry in include:
        fixed = flatten({key: value for key, value in entry.items() if key in axes}).items()
        extended = [cell for cell, own in zip(originals, values, strict=True) if fixed <= own]
        for cell in extended:
            cell.update({key: value for key, value in entry.items() if key not in axes})
        if not extended:
            added.append(dict(entry))
    return list({frozenset(arguments(cell)): cell for cell in [*originals, *added]}.values())


def conditions(spec: object, cells: tuple[Cell, ...], what: str, problems: Problems) -> Conditions:
    """A `when` or a subset, checked against the cells: each value that it names must occur."""
    known: dict[str, set[str]] = {}
    for cell in cells:
        for axis, value in flatten(cell).items():
            known.setdefault(axis, set()).add(value)
    result = []
    for entry in listed(spec):
        before, condition = len(problems), {}
        for axis, key, values in _leaves(entry):
            condition[axis] = values
            if axis not in known:
                problems.add(key.at, f"no cell meets {what}: there is no axis '{axis}'", suggest(axis, known))
            for value in (value for value in values if axis in known and value not in known[axis]):
                problems.add(value.at, f"no cell meets {what}: no {axis} is '{value}'", suggest(value, known[axis]))
        if len(problems) == before and not any(meets(cell, [condition]) for cell in cells):
            problems.add(entry.at, f"no cell meets {what}", "no cell has these values together: check `exclude`")
        result.append(condition)
    return tuple(result)


def _leaves(entry: Spec, prefix: str = "") -> list[tuple[str, Text, list[Text]]]:
    leaves = []
    for key, value in entry.items():
        if isinstance(value, dict):
            leaves += _leaves(value, f"{prefix}{key}.")
        else:
            values = value if isinstance(value, list) else [value]
            leaves.append((prefix + key, key, [item for item in values if isinstance(item, Text)]))
    return leaves


def _values(axis: Text, spec: object, problems: Problems) -> list[object]:
    values = list(spec) if isinstance(spec, dict | list) else listed(spec)
    if not values:
        problems.add(axis.at, f"the axis '{axis}' is empty", "give it a value, or remove it")
    seen = set()
    for value in values:
        if (name := frozenset(arguments({axis: value}))) in seen:
            problems.add(value.at, f"the axis '{axis}' has this value twice", "remove one")
        elif is_null(value) and not value:
            problems.add(value.at, f"the axis '{axis}' has an empty entry", 'remove it, or write "" for empty text')
        seen.add(name)
    return values


def _check_names(axes: list[Text], problems: Problems) -> None:
    seen: dict[str, Text] = {}
    for axis in axes:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", axis):
            problems.add(axis.at, f"'{axis}' cannot name an axis", "use letters, digits, - and _, from a letter")
        elif (other := seen.setdefault(variable(axis), axis)) != axis:
            problems.add(axis.at, f"'{axis}' and '{other}' would both be ${variable(axis)}", "rename one")
