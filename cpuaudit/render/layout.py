"""Text for a terminal or a pipe. Lines wrap between words, so that no name is ever cut or split."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import TypeVar

import click

from cpuaudit.text import count, printable

T = TypeVar("T")
_COLOURS = {
    **dict.fromkeys(("error", "fail", "unreachable", "not scanned"), "red"),
    **dict.fromkeys(("warning", "incomplete", "partial", "partly audited", "unchecked"), "yellow"),
    **dict.fromkeys(("pass", "clean", "fixed"), "green"),
    "info": "cyan",
}
_WIDEST_PROSE = 120
_LONG_CPU_LIST = re.compile(r"[\d,-]{48}[\d-]*,(?=\d)")  # up to a comma at which it may wrap


class TextPage:
    """Text that is built a line at a time."""

    def __init__(self, width: int = 80, colour: bool = False, *, show_all: bool = False) -> None:
        self.width, self._colour, self.show_all = width, colour, show_all
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).strip("\n") + "\n"

    @property
    def rows_used(self) -> int:
        return len(self._lines)

    def blank(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def say(self, text: str, indent: int = 0, *, hang: int = 2, tone: str | None = None) -> None:
        lines = _wrapped(text, min(self.width, _WIDEST_PROSE), indent, hang)
        self._lines += (self._styled(line, tone) for line in lines)

    def tagged(self, text: str, tone: str, hang: int) -> None:
        """Add a line that may use the page's whole width, with only its first word in colour."""
        first, *others = _wrapped(text, self.width, 0, hang)
        word, space, rest = first.partition(" ")
        self._lines += [self._styled(word, tone) + space + rest, *others]

    def first(self, items: Sequence[T], most: int, noun: str, indent: int = 2) -> Iterator[T]:
        """Yield the first few items, or with --all, all of them. Then add a count of the rest."""
        shown = items if self.show_all or len(items) <= most + 1 else items[:most]
        yield from shown
        if len(shown) < len(items):
            self.say(f"and {count(len(items) - len(shown), f'more {noun}')}; --all lists them", indent)

    def heading(self, text: str, tone: str = "") -> None:
        self.blank()
        self.say(text, tone=tone)

    def _styled(self, line: str, tone: str | None) -> str:
        return click.style(line, fg=_COLOURS.get(tone), bold=True) if self._colour and tone is not None else line

    def columns(self, rows: Sequence[Sequence[str]], indent: int = 2) -> None:
        """Add an aligned table. The first row is the heading."""
        for index, line in enumerate(aligned(rows)):
            self._lines.append(self._styled(" " * indent + line, None if index else ""))

    def verbatim(self, line: str, indent: int = 0, tone: str | None = None) -> None:
        self._lines.append(self._styled(" " * indent + printable(line), tone))

    def rows(self, rows: Sequence[Sequence[str]], indent: int = 2) -> None:
        """Add an aligned table whose last column wraps."""
        for index, (start, row) in enumerate(zip(aligned([[*row[:-1], "|"] for row in rows]), rows)):
            self.say(start[:-1] + row[-1], indent, hang=len(start) - 1, tone=None if index else "")


def _wrapped(text: str, width: int, indent: int, hang: int) -> list[str]:
    lines = textwrap.wrap(
        _LONG_CPU_LIST.sub("\\g<0>\t", printable(text)),
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_long_words=False,
        break_on_hyphens=False,
        expand_tabs=False,
        replace_whitespace=False,
    )
    return [line.replace("\t", "") for line in lines]


def aligned(rows: Sequence[Sequence[str]], gap: str = "  ") -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [gap.join(map(str.ljust, row, widths)).rstrip() for row in cells]
