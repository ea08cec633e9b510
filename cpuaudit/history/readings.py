"""Looks up a host's readings by their time."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from sqlite3 import Row
from typing import NamedTuple


class Moment(NamedTuple):
    """A point in one host's story. Readings of the same time are in the order in which their runs were recorded."""

    host: int
    time: str
    run: int

    @staticmethod
    def of(reading: Row) -> Moment:
        return Moment(reading["host"], reading["taken_at"], reading["run"])


def attempts_before(db: sqlite3.Connection, moment: Moment) -> Iterator[Row]:
    """Yield a host's rows of the table `readings` before a moment, the latest first."""
    return db.execute(
        "SELECT * FROM readings WHERE host = ? AND (taken_at, run) < (?, ?) ORDER BY taken_at DESC, run DESC", moment
    )


def before(db: sqlite3.Connection, moment: Moment) -> Iterator[Row]:
    """Yield the same, without the attempts that read nothing."""
    return (each for each in attempts_before(db, moment) if each["outline"])
