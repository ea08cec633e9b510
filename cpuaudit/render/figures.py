"""`usage` and `capacity` as a table, JSON or CSV."""

from __future__ import annotations

import json

from cpuaudit.render.csv_rows import as_csv
from cpuaudit.render.layout import Page
from cpuaudit.sheet import Cell, Figures

SCHEMA = 1


def render(figures: Figures, format_name: str) -> str:
    return {"table": _table, "json": _json, "csv": _csv}[format_name](figures)


def _json(figures: Figures) -> str:
    sheets = {sheet.key: [{key: row[key] for key in sheet.columns} for row in sheet.rows] for sheet in figures.sheets}
    document = {"schema": SCHEMA, **figures.facts, **sheets, "gaps": figures.gaps, "notes": figures.notes}
    return json.dumps(document, indent=1) + "\n"


def _csv(figures: Figures) -> str:
    """One file for all the tables: the first column says which a row belongs to."""
    keys = list(dict.fromkeys(key for sheet in figures.sheets for key in sheet.columns))
    rows = [
        [sheet.key, *(" ".join(cell) if isinstance(cell, list) else cell for cell in map(row.get, keys))]
        for sheet in figures.sheets
        for row in sheet.rows
    ]
    return as_csv([["table", *keys], *rows])


def _table(figures: Figures) -> str:
    page = Page()
    page.say(figures.headline)
    for sheet in figures.sheets:
        if sheet.rows:
            page.heading(sheet.title)
            page.columns(
                [list(sheet.columns.values()), *([_shown(row[key]) for key in sheet.columns] for row in sheet.rows)]
            )
    page.blank()
    for prefix, lines in (("Not seen", figures.gaps), ("Note", figures.notes)):
        for line in lines:
            page.say(f"{prefix}: {line}")
    return str(page)


def _shown(cell: Cell) -> str:
    if isinstance(cell, list):
        return ", ".join(cell) or "no node"
    if isinstance(cell, float):
        return f"{cell:.3f}".rstrip("0").rstrip(".")
    return "-" if cell is None else str(cell)
