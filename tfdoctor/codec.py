"""Frozen dataclasses to and from JSON values, by their type annotations."""

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from tfdoctor.errors import InputError
from tfdoctor.facts import Unknown

T = TypeVar("T")


def encode(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Unknown):
        return {"unknown": value.reason}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value)}


def decode(kind: type[T], data: Any) -> T:
    """Names that `kind` lacks are dropped and absent ones take their defaults, so old and new data both open."""
    return typing.cast(T, _decode(kind, data, kind.__name__.lower()))


_hints = functools.cache(typing.get_type_hints)


def _decode(kind: Any, data: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if data is None and types.NoneType in arguments:
            return None
        if Unknown in arguments and isinstance(data, dict) and data.keys() == {"unknown"}:
            return Unknown(_decode(str, data["unknown"], where))
        (kind,) = (option for option in arguments if option not in (types.NoneType, Unknown))
        return _decode(kind, data, where)
    if origin is tuple and isinstance(data, list):
        return tuple(_decode(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(data))
    if origin is Mapping and isinstance(data, dict):
        return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in data.items()}
    if origin is None:
        if dataclasses.is_dataclass(kind) and isinstance(data, dict):
            return _decode_record(kind, data, where)
        if issubclass(kind, enum.Enum) and data in [member.value for member in kind]:
            return kind(data)
        if type(data) is kind or (kind is float and type(data) is int):
            return data
    raise InputError(f"{where} has an unexpected value: {str(data)[:40]!r}")


def _decode_record(kind: Any, data: dict[str, Any], where: str) -> Any:
    values = {}
    for field in dataclasses.fields(kind):
        if field.name in data:
            values[field.name] = _decode(_hints(kind)[field.name], data[field.name], f"{where}.{field.name}")
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{where}.{field.name} is missing")
    return kind(**values)
