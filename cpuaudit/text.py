"""Small helpers for text that people read, and for the lists in it."""

from __future__ import annotations

import difflib
import io
import json
import re
import shlex
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")
# C0 and C1 controls, line separators, bidirectional overrides, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def decode(data: bytes) -> str:
    """Read a file that a person saved, with or without a byte-order mark."""
    return data.decode(json.detect_encoding(data), "replace")


def decoded_lines(file: io.BufferedReader) -> Iterable[str]:
    """Do as `decode` does, a line at a time."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "replace")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey rather than show."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def hide_passwords(text: str) -> str:
    """Replace the password in each `user:password@host`, with or without a URL's scheme."""
    return re.sub(r":(?!//|\s).*@", ":***@", text)


def shell_word(value: object) -> str:
    """Quote a value from a host for a command. No real name starts with a dash, and none may pass for an option."""
    text = printable(str(value))
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def count(number: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("ss") else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"


def duration(seconds: float) -> str:
    """Write a length of time in the unit that suits it, such as `42 s` or `3.1 h`."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


def precise_duration(seconds: float) -> str:
    """Write a short length of time, such as `0.4 ms` or `1.25 s`."""
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{1000 * seconds:.0f} ms" if seconds >= 0.01 or not seconds else f"{max(1000 * seconds, 0.1):.1f} ms"


def verb(number: int, singular: str, plural: str) -> str:
    return singular if number == 1 else plural


def listing(names: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    unique = distinct(names)
    rest = f" and {len(unique) - most} more" if len(unique) > most else ""
    return separator.join(unique[:most]) + rest


def joined(parts: Iterable[str]) -> str:
    """Join words as a sentence does: `a, b and c`."""
    *first, last = list(parts) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def distinct(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Group the items that have the same key, in the order in which they first appear."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def natural(name: str) -> str:
    """Return a sort key that puts subcloud2 before subcloud10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=natural)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, suggest one that is near it, and list the choices."""
    names = list(known)
    if not names:
        return f"unknown {kind} {name!r}; there is none to choose from"
    choices = f"choices are {listing(names, 30)}"
    if nearest := difflib.get_close_matches(name, names, n=1, cutoff=0.75):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}? The {choices}"
    return f"unknown {kind} {name!r}; the {choices}"
