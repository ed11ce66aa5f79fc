"""Read JSON from outside into named tuples, checked against a JSON Schema that their annotations give."""

import json
import math
import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from jsonschema import Draft202012Validator, TypeChecker, ValidationError, validators

from ci_gen.runtime.core.codec import decode
from ci_gen.runtime.core.console import UserError, printable

T = TypeVar("T")
Schema = dict[str, object]

MAX_MIB = 256
MAX_NUMBER = 1e15

_RANGE = {"exclusiveMinimum": -MAX_NUMBER, "exclusiveMaximum": MAX_NUMBER}
_SCALARS: dict[object, Schema] = {
    object: {},
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer", **_RANGE},
    float: {"type": "number", **_RANGE},
}
_TYPE_NAMES = {
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "array": "a list",
    "object": "an object",
}
_TOO_DEEP = "nested too deeply; the limit is about 900 levels"


def read_json(path: Path, loads: Callable[[bytes], Any] = json.loads) -> Any:
    limit = MAX_MIB << 20
    too_large = f"{path} is larger than the limit of {MAX_MIB} MiB"
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise UserError(too_large)
        data = file.read(size or limit + 1)  # a pipe has no size until it has been read
    if len(data) > limit:
        raise UserError(too_large)
    try:
        return loads(data)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: damaged or not JSON ({error.msg}); get the file again") from None
    except ValueError as error:
        raise UserError(f"{path}: not JSON in UTF-8 ({error}); get the file again") from None
    except RecursionError:
        raise UserError(f"{path}: {_TOO_DEEP}") from None


def parse(kind: type[T], data: object, path: Path) -> T:
    """Validate and convert. Other keys are ignored, and null stands for a field's default."""
    try:
        error = _checker(kind).first_error(data)  # type: ignore[arg-type]
    except RecursionError:
        raise UserError(f"{path}: {_TOO_DEEP}") from None
    if error:
        raise UserError(f"{path}: {printable(_explain(error))}; get the file again")
    return decode(kind, data)


def schema(kind: Any) -> Schema:
    """The JSON Schema of an annotation."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Literal:
        return {"enum": list(inner)}
    if origin is tuple:
        return {"type": "array", "items": schema(inner[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": schema(inner[1])}
    if origin in (Union, UnionType):
        choices = [schema(choice) for choice in inner if choice is not NoneType]
        either: Schema = choices[0] if len(choices) == 1 else {"anyOf": choices}
        return _or_null(either) if NoneType in inner else either
    if kind in _SCALARS:
        return _SCALARS[kind]
    required = [name for name in kind._fields if name not in kind._field_defaults]
    properties = {
        name: schema(annotation) if name in required else _or_null(schema(annotation))
        for name, annotation in get_type_hints(kind).items()
    }
    return {"type": "object", "required": required, "properties": properties}


def _or_null(rule: Schema) -> Schema:
    # Unlike `anyOf`, this reports the rule's own error.
    return {"if": {"type": "null"}, "else": rule}


def _is_number(_: TypeChecker, value: object) -> bool:
    """Python reads NaN, which is not JSON and would pass any range."""
    return type(value) is int or (type(value) is float and not math.isnan(value))


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, type_checker=Draft202012Validator.TYPE_CHECKER.redefine("number", _is_number)
)


class _Checker:
    """jsonschema takes about a millisecond a record, so it sees only one document of each shape."""

    def __init__(self, rules: Schema) -> None:
        self._validator = _Validator(rules)
        self._codes = frozenset(_codes(rules))
        self._valid_shapes: set[Hashable] = set()

    def first_error(self, data: object) -> ValidationError | None:
        shape = self._shape(data)
        if shape in self._valid_shapes:
            return None
        error: ValidationError | None = next(self._validator.iter_errors(data), None)
        if error is None:
            self._valid_shapes.add(shape)
        return error

    def _shape(self, value: object) -> Hashable:
        """All that a rule from `schema` can see of a value: equal shapes are equally valid."""
        if isinstance(value, str):
            return value if value in self._codes else str
        if isinstance(value, dict):
            return dict, tuple(value), tuple(map(self._shape, value.values()))
        if isinstance(value, list):
            return frozenset(map(self._shape, value))
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float) and abs(value) < MAX_NUMBER:
            return float if value % 1 else int
        return object()  # out of range, so like no other


@cache
def _checker(kind: type) -> _Checker:
    return _Checker(schema(kind))


def _codes(rule: object) -> Iterator[str]:
    """The words of every `enum` in a schema."""
    if isinstance(rule, dict):
        for key, inner in rule.items():
            yield from inner if key == "enum" else _codes(inner)
    elif isinstance(rule, list):
        for inner in rule:
            yield from _codes(inner)


def _explain(error: ValidationError) -> str:
    """`steps.0.exit should be a whole number, not "1"`."""
    keys = list(error.absolute_path)
    value: Any = error.instance
    rule: Any = error.schema
    if error.validator == "required":
        keys.append(next(key for key in rule["required"] if key not in value))
        value = None
    where = ".".join(map(str, keys)) or "the top level"
    if value is None:
        return f"{where} is missing"
    return f"{where} should be {_wanted(rule)}, not {_found(value)}"


def _wanted(rule: Any) -> str:
    if "enum" in rule:
        return "one of " + ", ".join(filter(None, rule["enum"]))
    if "anyOf" in rule:
        return " or ".join(map(_wanted, rule["anyOf"]))
    return _TYPE_NAMES[rule["type"]]


def _found(value: object) -> str:
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "an object"
    return json.dumps(value)[:40]
