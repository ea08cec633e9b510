"""`who`, `usage` and `capacity` as a table, JSON or CSV."""

from __future__ import annotations

import json
import re

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.table import Cell, Figures, Table
from cpuaudit.render.csv_rows import as_csv
from cpuaudit.render.layout import TextPage

SCHEMA = 1
_MOST_PIDS = 2
_LONG_CPU_LIST = re.compile(r"(?:\d{1,4}(?:-\d{1,4})?,){8,}\d{1,4}(?:-\d{1,4})?")


def render(figures: Figures, format_name: str) -> str:
    return {"table": _table, "json": _json, "csv": _csv}[format_name](figures)


def _json(figures: Figures) -> str:
    tables = {table.key: [{key: row[key] for key in table.columns} for row in table.rows] for table in figures.tables}
    document = {"schema": SCHEMA, **figures.facts, **tables, "gaps": figures.gaps, "notes": figures.notes}
    return json.dumps(document, indent=1) + "\n"


def _csv(figures: Figures) -> str:
    """Write all the tables as one CSV file, whose first column names the table."""
    keys = list(dict.fromkeys(key for table in figures.tables for key in table.columns))
    rows = [
        [
            table.key,
            *(" ".join(map(str, cell)) if isinstance(cell, (list, tuple)) else cell for cell in map(row.get, keys)),
        ]
        for table in figures.tables
        for row in table.rows
    ]
    return as_csv([["table", *keys], *rows])


def _table(figures: Figures) -> str:
    page = TextPage()
    page.verbatim(figures.headline)
    add_tables(page, figures.tables, figures.gaps, figures.notes)
    return str(page)


def add_tables(page: TextPage, tables: list[Table], gaps: list[str], notes: list[str]) -> None:
    """Add to a page the tables that have rows, and then what was not seen, and the notes."""
    for table in tables:
        if table.rows:
            page.heading(table.title)
            if len(rows := shown_rows(table)) > 1:
                page.columns(rows)
            if table.folded:
                page.say(table.folded_sentence, 2)
    page.blank()
    for prefix, lines in (("Not seen", gaps), ("Note", notes)):
        for line in lines:
            page.say(f"{prefix}: {line}")


def shown_rows(table: Table) -> list[list[str]]:
    """Return the headings of a table, and then the rows that people are shown, as text."""
    shown = {key: title for key, title in table.columns.items() if key not in table.data_only}
    folded = set(map(id, table.folded))
    return [list(shown.values()), *([_shown(row[key]) for key in shown] for row in table.rows if id(row) not in folded)]


def _shown(cell: Cell) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else ""
    if isinstance(cell, list):
        return ", ".join(cell) or "no node"
    if isinstance(cell, tuple):
        more = f" +{len(cell) - _MOST_PIDS}" if len(cell) > _MOST_PIDS else ""
        return ",".join(map(str, cell[:_MOST_PIDS])) + more or "-"
    if isinstance(cell, float):
        return f"{cell:.2g}" if 0 < cell < 0.001 else f"{cell:.3f}".rstrip("0").rstrip(".")
    if isinstance(cell, str) and _LONG_CPU_LIST.fullmatch(cell):
        return f"{len(CpuSet.parse(cell))} CPUs"
    return "-" if cell is None else str(cell)
