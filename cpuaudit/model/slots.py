"""`dataclass(slots=True)` for Python 3.9. A fleet's result holds a million records, and slots halve their size."""

from __future__ import annotations

import dataclasses
from operator import attrgetter
from typing import Any, TypeVar, cast

T = TypeVar("T")


def slotted(cls: type[T]) -> type[T]:
    """Add `__slots__` to a frozen dataclass, which Python 3.9 cannot do itself."""
    names = tuple(field.name for field in dataclasses.fields(cast(Any, cls)))
    values = attrgetter(*names)
    members = {key: value for key, value in vars(cls).items() if key not in (*names, "__dict__", "__weakref__")}
    members.update(__slots__=names, __reduce__=lambda self: (type(self), values(self)))
    return cast("type[T]", type(cls.__name__, cls.__bases__, members))
