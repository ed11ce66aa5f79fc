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


def encode(value: object) -> object:
    """What `json.dumps` takes, with an object for each named tuple."""
    convert = _encoder(type(value))  # type: ignore[arg-type]
    return convert(value) if convert else value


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
    return _container(kind, _decoder) or (tuple if get_origin(kind) is tuple else None)


@cache
def _encoder(kind: Any) -> Optional[Convert]:
    """None if `json.dumps` takes the value as it is."""
    if not _is_named_tuple(kind):
        return _container(kind, _encoder)
    parts = [(name, _encoder(inner)) for name, inner in kind.__annotations__.items()]
    nested = [(name, convert) for name, convert in parts if convert]

    def unpack(value: Any) -> Any:
        data = value._asdict()
        for name, convert in nested:
            if data[name] is not None:
                data[name] = convert(data[name])
        return data

    return unpack


def _container(kind: Any, converter: Callable[[Any], Optional[Convert]]) -> Optional[Convert]:
    """For `Optional[X]`, `tuple[X, ...]` and `Mapping[str, X]`, if X needs converting."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Union:
        return converter(inner[0])
    if origin is tuple and (item := converter(inner[0])):
        return lambda values: tuple(map(item, values))
    if origin is Mapping and (entry := converter(inner[1])):
        return lambda values: {key: entry(value) for key, value in values.items()}
    return None
