"""Plain figures in named tables: what `usage` and `capacity` answer with."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Union

Cell = Union[str, int, float, None, list[str]]
Row = dict[str, Cell]


@dataclass(frozen=True)
class Sheet:
    key: str
    title: str
    columns: dict[str, str]  # JSON key -> heading
    rows: list[Row]


@dataclass(frozen=True)
class Figures:
    headline: str
    sheets: list[Sheet]
    facts: Row = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)  # each makes the exit status 3
    notes: list[str] = field(default_factory=list)
