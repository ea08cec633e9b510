"""Dataclasses to JSON and back. Reading checks every value against its annotation."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Callable
from enum import Enum
from functools import cache
from operator import attrgetter
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet

T = TypeVar("T")


def plain(value: Any) -> Any:
    """Turn a CpuSet or a dataclass into what `json.dumps` can write."""
    if isinstance(value, CpuSet):
        return str(value)
    names, values, omitted = _layout(value.__class__)
    record = dict(zip(names, values(value)))
    for name in omitted:
        if record[name] is None:
            del record[name]
    return record


dumps = json.JSONEncoder(default=plain, check_circular=False).encode


@cache
def _layout(kind: Any) -> tuple[list[str], Callable[[Any], Any], list[str]]:
    """A dataclass's field names, a getter of their values, and the names that are left out when they are None."""
    fields = dataclasses.fields(kind)
    names = [field.name for field in fields]
    return names, attrgetter(*names), [field.name for field in fields if field.metadata.get("omit_none")]


def read(kind: type[T], value: Any) -> T:
    return _reader(kind)(value, "the top level")  # type: ignore[no-any-return, arg-type]


def _expect(value: Any, kind: type, where: str) -> Any:
    if type(value) is not kind:
        raise ParseError(f"{where} has a value of the wrong type")
    return value


@cache
def _reader(hint: Any) -> Callable[[Any, str], Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is CpuSet:
        return lambda value, where: CpuSet.parse(_expect(value, str, where))
    if origin is Union:
        present = _reader(arguments[0])
        return lambda value, where: None if value is None else present(value, where)
    if origin is list:
        member = _reader(arguments[0])
        return lambda value, where: [member(each, where) for each in _expect(value, list, where)]
    if origin is tuple:
        members = _reader(list[arguments[0]])  # type: ignore[valid-type]
        return lambda value, where: tuple(members(value, where))
    if hint is float:  # a tool such as jq writes 2.0 as 2
        return lambda value, where: float(value) if type(value) is int else _expect(value, float, where)
    if hint is str:  # most strings of a large result are repeats
        return lambda value, where: sys.intern(value) if type(value) is str else _expect(value, str, where)
    if origin is dict:
        key, held = map(_reader, arguments)
        return lambda value, where: {key(k, where): held(v, where) for k, v in _expect(value, dict, where).items()}
    if origin is Literal:
        return _choice_reader({choice: choice for choice in arguments})
    if issubclass(hint, Enum):
        return _choice_reader({choice.value: choice for choice in hint})
    if dataclasses.is_dataclass(hint):
        return _record_reader(hint)
    return lambda value, where: _expect(value, hint, where)


def _choice_reader(choices: dict[str, Any]) -> Callable[[Any, str], Any]:
    def choose(value: Any, where: str) -> Any:
        if _expect(value, str, where) not in choices:
            raise ParseError(f"{where} cannot be {value[:40]!r}")
        return choices[value]

    return choose


def _record_reader(kind: Any) -> Callable[[Any, str], Any]:
    readers = [(name, _reader(hint), repr(name)) for name, hint in get_type_hints(kind).items()]
    # A list that is absent is damage, not an empty list: a host without `findings` is not clean.
    required = [field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING]

    def record(value: Any, where: str) -> Any:
        if type(value) is kind:  # it was read already, while the JSON was being parsed
            return value
        _expect(value, dict, where)
        for name in required:
            if name not in value:
                raise ParseError(f"{where} lacks {name!r}")
        return kind(**{name: reader(value[name], quoted) for name, reader, quoted in readers if name in value})

    return record
