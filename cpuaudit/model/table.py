"""Plain figures in named tables: what `who`, `usage` and `capacity` answer with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Union

from cpuaudit.model.cpuset import CpuSet

Cell = Union[str, int, float, None, list[str], tuple[int, ...]]  # a tuple holds PIDs
Row = dict[str, Cell]


def row_of(record: Any) -> Row:
    """Turn a dataclass into a row."""
    return {key: str(value) if isinstance(value, CpuSet) else value for key, value in vars(record).items()}


@dataclass(frozen=True)
class Table:
    """One table of figures."""

    key: str
    title: str
    columns: dict[str, str]  # JSON key -> heading
    rows: list[Row]
    data_only: tuple[str, ...] = ()  # columns that are in the JSON and the CSV, but not shown to people
    folded: list[Row] = field(default_factory=list)  # those of its rows for which people get one sentence
    folded_sentence: str = ""

    @staticmethod
    def of(key: str, records: Sequence[Any]) -> Table:
        """Make a table for the JSON and the CSV, with a column for each field of some dataclasses."""
        rows = list(map(row_of, records))
        return Table(key, key, {column: column for column in rows[0]} if rows else {}, rows)


@dataclass(frozen=True)
class Figures:
    """A command's whole answer: a headline, and tables."""

    headline: str
    tables: list[Table]
    facts: Row = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)  # each makes the exit status 3
    notes: list[str] = field(default_factory=list)
