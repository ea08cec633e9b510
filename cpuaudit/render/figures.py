"""`who`, `usage` and `capacity` as a table, JSON or CSV."""

from __future__ import annotations

import json
import re

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.table import Cell, Figures
from cpuaudit.render.csv_rows import as_csv
from cpuaudit.render.layout import TextPage

SCHEMA = 1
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
        [table.key, *(" ".join(cell) if isinstance(cell, list) else cell for cell in map(row.get, keys))]
        for table in figures.tables
        for row in table.rows
    ]
    return as_csv([["table", *keys], *rows])


def _table(figures: Figures) -> str:
    page = TextPage()
    page.verbatim(figures.headline)
    for line in figures.opening:
        page.say(line, 2)
    for table in figures.tables:
        if table.rows:
            page.heading(table.title)
            shown = {key: title for key, title in table.columns.items() if key not in table.data_only}
            folded = set(map(id, table.folded))
            rows = [[_shown(row[key]) for key in shown] for row in table.rows if id(row) not in folded]
            if rows:
                page.columns([list(shown.values()), *rows])
            if folded:
                page.say(table.folded_sentence, 2)
    page.blank()
    for prefix, lines in (("Not seen", figures.gaps), ("Note", figures.notes)):
        for line in lines:
            page.say(f"{prefix}: {line}")
    return str(page)


def _shown(cell: Cell) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else ""
    if isinstance(cell, list):
        return ", ".join(cell) or "no node"
    if isinstance(cell, float):
        return f"{cell:.2g}" if 0 < cell < 0.001 else f"{cell:.3f}".rstrip("0").rstrip(".")
    if isinstance(cell, str) and _LONG_CPU_LIST.fullmatch(cell):
        return f"{len(CpuSet.parse(cell))} CPUs"
    return "-" if cell is None else str(cell)
