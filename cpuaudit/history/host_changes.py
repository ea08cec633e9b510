"""Keeps the table `changes`: each host's settings, and whether it is there to be read."""

from __future__ import annotations

import sqlite3

from cpuaudit.history.outlines import Outline
from cpuaudit.history.readings import Moment
from cpuaudit.rules import host_settings
from cpuaudit.text import printable

PRESENCE = "presence"


def note(db: sqlite3.Connection, moment: Moment, outline: Outline | None) -> None:
    """Add what an attempt to read a host has changed. A setting that it does not show keeps its last value."""
    known = _last_values(db, moment.host)
    if outline:
        _add(db, moment, known, {PRESENCE: "read", **host_settings.of(outline.host)})
    elif known.get(PRESENCE) in ("read", None):
        _add(db, moment, known, {PRESENCE: "away" if known else "never read"})


def note_gone(db: sqlite3.Connection, moment: Moment) -> None:
    _add(db, moment, _last_values(db, moment.host), {PRESENCE: "gone"})


def is_gone(db: sqlite3.Connection, host: int) -> bool:
    return _last_values(db, host).get(PRESENCE) == "gone"


def _last_values(db: sqlite3.Connection, host: int) -> dict[str, str]:
    return dict(db.execute("SELECT what, after FROM changes WHERE host = ? ORDER BY what, taken_at, run", (host,)))


def _add(db: sqlite3.Connection, moment: Moment, known: dict[str, str], now: dict[str, str]) -> None:
    for what, value in now.items():
        if known.get(what) != printable(value):
            row = (*moment, what, known.get(what), printable(value))
            db.execute("INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)", row)
