"""Text for a terminal or a pipe. Lines wrap between words, so that no name is ever cut or split."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import click

from cpuaudit.text import printable

_COLOURS = {
    **dict.fromkeys(("error", "fail", "failed"), "red"),
    **dict.fromkeys(("warning", "incomplete", "partial"), "yellow"),
    **dict.fromkeys(("pass", "audited"), "green"),
    "info": "cyan",
}


class Page:
    def __init__(self, width: int = 80, colour: bool = False) -> None:
        self._width, self._colour = width, colour
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).strip("\n") + "\n"

    def blank(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def say(self, text: str, indent: int = 0, *, hang: int = 2, tone: str | None = None) -> None:
        lines = textwrap.wrap(
            printable(text),
            self._width,
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + hang),
            break_long_words=False,
            break_on_hyphens=False,
        )
        self._lines += (self._styled(line, tone) for line in lines)

    def heading(self, text: str, tone: str = "") -> None:
        self.blank()
        self.say(text, tone=tone)

    def _styled(self, line: str, tone: str | None) -> str:
        return click.style(line, fg=_COLOURS.get(tone), bold=True) if self._colour and tone is not None else line

    def columns(self, rows: Sequence[Sequence[str]], indent: int = 2) -> None:
        """The first row is the heading."""
        for index, line in enumerate(aligned(rows)):
            self._lines.append(self._styled(" " * indent + line, None if index else ""))

    def verbatim(self, line: str, indent: int = 0) -> None:
        self._lines.append(" " * indent + printable(line))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
