"""Builds results from JSON that cannot be trusted, holding each field to its annotation."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal, get_args, get_origin

from gpuprobe._base.result import FrozenDict, Result

Reader = Callable[[Any], Any]

# What the results' modules import for the type checker alone.
_NAMES = {
    "Any": Any,
    "Literal": Literal,
    "Mapping": Mapping,
    "Verdict": Literal["pass", "warn", "fail", "skip"],
}
_SCALARS: dict[object, set[type]] = {
    int: {int},
    float: {int, float},
    str: {str},
    bool: {bool},
    type(None): {type(None)},
}
_LARGEST = 2.0**64
_DEEPEST = 32  # levels of evidence; ours has 3, and printing far more would overflow the stack


class MismatchError(Exception):
    """Its arguments are the path to the field."""


def _plain_types(hint: object) -> set[type] | None:
    """Return the JSON types of a hint that has no parts."""
    if hint in _SCALARS:
        return _SCALARS[hint]
    options = [_plain_types(option) for option in _options(hint)]
    return None if not options or None in options else set().union(*filter(None, options))


def _options(hint: object) -> tuple[object, ...]:
    return get_args(hint) if get_origin(hint) not in (None, tuple, Mapping, Literal) else ()


def _scalar(types: set[type]) -> Reader:
    def read(value: Any) -> Any:
        kind = type(value)
        if (kind is int or kind is float) and not -_LARGEST < value < _LARGEST:
            raise MismatchError
        if kind not in types:
            if kind is float and int in types and value.is_integer():  # as some JSON tools write it
                return int(value)
            raise MismatchError
        return value

    return read


def _choice(values: tuple[object, ...]) -> Reader:
    def read(value: Any) -> Any:
        if value not in values:
            raise MismatchError
        return value

    return read


def _sequence(parts: tuple[object, ...]) -> Reader:
    read_item, length = reader(parts[0]), None if parts[-1] is ... else len(parts)

    def read(value: Any) -> tuple[Any, ...]:
        if type(value) is not list or length not in (None, len(value)):
            raise MismatchError
        return tuple(map(read_item, value))

    return read


def _frozen(value: object, levels: int) -> object:
    if type(value) is not list and type(value) is not dict:
        return value
    if not levels:
        raise RecursionError
    if type(value) is dict:
        return FrozenDict({key: _frozen(item, levels - 1) for key, item in value.items()})
    return tuple([_frozen(item, levels - 1) for item in value])


def _mapping(item: Any) -> Reader:
    types = _plain_types(item)

    def read(value: Any) -> object:
        if type(value) is not dict:
            raise MismatchError
        if not types:
            return _frozen(value, _DEEPEST)
        if types.issuperset(map(type, value.values())):  # the usual case, and much the faster
            return FrozenDict(value)
        return FrozenDict(zip(value, map(reader(item), value.values()), strict=True))

    return read


def _result(cls: type[Result]) -> Reader:
    names = {**vars(sys.modules[cls.__module__]), **_NAMES}
    # Our own annotations are evaluated here, never anything from the file.
    fields = [
        (name, getattr(cls, name).__set__, reader(eval(cls.__annotations__[name], names)))
        for name in cls._fields
    ]
    hidden = [getattr(cls, name).__set__ for name in cls._stored if name not in cls._fields]

    def read(value: Any) -> Result:
        if type(value) is not dict:
            raise MismatchError
        result = object.__new__(cls)
        for store in hidden:
            store(result, None)
        try:
            # An absent field is None, which its type must allow.
            for name, store, read_field in fields:
                store(result, read_field(value.get(name)))
        except MismatchError as error:
            raise MismatchError(name, *error.args) from None
        return result

    return read


@cache
def reader(hint: Any) -> Reader:
    """Return a function that turns JSON into `hint`, or raises MismatchError."""
    if types := _plain_types(hint):
        return _scalar(types)
    if options := _options(hint):
        read = reader(options[0])  # the other is None
        return lambda value: None if value is None else read(value)
    if get_origin(hint) is Literal:
        return _choice(get_args(hint))
    if get_origin(hint) is tuple:
        return _sequence(get_args(hint))
    if get_origin(hint) is Mapping:
        return _mapping(get_args(hint)[1])
    return _result(hint)
