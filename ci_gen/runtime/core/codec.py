"""Between JSON and named tuples, by their annotations. It converts, and does not validate."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Optional, TypeVar, Union, get_args, get_origin

T = TypeVar("T")
Convert = Callable[[Any], Any]


def decode(kind: type[T], data: object) -> T:
    """Unknown keys are ignored, and null stands for a field's default."""
    convert = _decoder(kind)  # type: ignore[arg-type]
    value: T = convert(data) if convert else data  # type: ignore[assignment]
    return value


def encode(value: object, defaults: bool = True) -> object:
    """What `json.dumps` takes, with an object for each named tuple. Fields at their default can be left out."""
    if isinstance(value, Mapping):
        return {key: encode(item, defaults) for key, item in value.items()}
    if not isinstance(value, (tuple, list)):
        return value
    if not _is_named_tuple(value):
        return [encode(item, defaults) for item in value]
    usual = {} if defaults else value._field_defaults  # type: ignore[union-attr]
    fields = zip(value._fields, value)  # type: ignore[union-attr]
    return {name: encode(item, defaults) for name, item in fields if name not in usual or item != usual[name]}


def _is_named_tuple(kind: Any) -> bool:
    return hasattr(kind, "_fields")


@cache
def _decoder(kind: Any) -> Optional[Convert]:
    """None if the JSON value serves as it is."""
    if kind is int:
        return int  # JSON may spell 2 as 2.0
    if _is_named_tuple(kind):
        parts = {name: _decoder(inner) for name, inner in kind.__annotations__.items()}

        def build(data: Any) -> Any:
            fields = {}
            for name, value in data.items():
                if value is not None and name in parts:
                    convert = parts[name]
                    fields[name] = convert(value) if convert else value
            return kind(**fields)

        return build
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Union:  # Optional[X]
        return _decoder(inner[0])
    if origin is tuple:  # tuple[X, ...]
        item = _decoder(inner[0])
        return (lambda values: tuple(map(item, values))) if item else tuple
    if origin is Mapping and (entry := _decoder(inner[1])):
        return lambda values: {key: entry(value) for key, value in values.items()}
    return None
