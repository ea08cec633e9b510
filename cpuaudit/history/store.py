"""Opens a history for one transaction, so that a run is recorded whole or not at all."""

from __future__ import annotations

import json
import os
import sqlite3
import stat
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

from cpuaudit.errors import AuditError, ParseError, UsageError

FORMAT = 1
_APPLICATION_ID = b"cpuA"
_SQLITE = b"SQLite format 3\0"
_LOCK_SECONDS = 600  # for another run to finish its own transaction
# Closing a file drops all of the process's locks on it, so no thread may look at a header while another has it open.
_ONE_THREAD = threading.RLock()


def create(path: str) -> None:
    """Make the history if there is none, or check that it is one. This is quick, so it is done before a scan."""
    if not path:
        raise UsageError("--history is empty; is a shell variable unset?")
    try:
        os.makedirs(os.path.dirname(os.path.realpath(path)), exist_ok=True)
        if not os.path.exists(path):
            Path(path).touch()
    except OSError as error:
        raise UsageError(f"cannot make the history {path}: {error.strerror}") from None
    with _transaction(path, "IMMEDIATE") as db:
        if _format_of(db) == 0:
            for statement in files(__package__).joinpath("schema.sql").read_text("utf-8").split(";\n"):
                db.execute(statement)  # executescript would commit first
            db.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID, 'big')}")
            db.execute(f"PRAGMA user_version = {FORMAT}")


@contextmanager
def reading(path: str) -> Iterator[sqlite3.Connection]:
    """Open a history as it is at one moment."""
    with _transaction(path, "DEFERRED") as db:
        if _format_of(db) == 0:
            raise UsageError(f"{path} is empty; record a run in it with `cpuaudit scan --history`")
        yield db


@contextmanager
def writing(path: str) -> Iterator[sqlite3.Connection]:
    """Open a history to change it. Another run that would change it waits."""
    create(path)
    with _transaction(path, "IMMEDIATE") as db:
        yield db


def insert(db: sqlite3.Connection, table: str, row: dict[str, object]) -> int:
    """Add a row, or replace the one with its key. Return its ID."""
    marks = ", ".join("?" * len(row))
    added = db.execute(f"INSERT OR REPLACE INTO {table} ({', '.join(row)}) VALUES ({marks})", tuple(row.values()))
    return added.lastrowid or 0


@contextmanager
def _transaction(path: str, kind: str) -> Iterator[sqlite3.Connection]:
    with _ONE_THREAD:
        _refuse_another_kind_of_file(path)
        yield from _connected(path, kind)


def _connected(path: str, kind: str) -> Iterator[sqlite3.Connection]:
    address = f"{Path(path).resolve().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(address, _LOCK_SECONDS, isolation_level=None, uri=True)) as db:
            db.row_factory = sqlite3.Row
            db.execute(f"BEGIN {kind}")
            if (found := _format_of(db)) > FORMAT:
                raise UsageError(
                    f"{path} is a history of format {found}, and this cpuaudit reads up to {FORMAT}; upgrade cpuaudit"
                )
            yield db
            db.execute("COMMIT")  # without this, closing takes everything back
    except sqlite3.OperationalError as error:
        raise AuditError(f"cannot use the history {path}: {error}; check its disk and its permissions") from None
    except (sqlite3.DatabaseError, zlib.error, json.JSONDecodeError, ParseError) as error:
        raise UsageError(f"the history {path} is damaged: {error}; restore a copy, or start another") from None


def _format_of(db: sqlite3.Connection) -> int:
    """Return a history's format, which is 0 until its tables are made."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _refuse_another_kind_of_file(path: str) -> None:
    """Look at the header before SQLite does, since merely opening another program's database can change it."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UsageError(f"{path} is not a cpuaudit history, nor a file; name one such as fleet.db")
        with open(path, "rb") as file:
            header = file.read(72)
    except OSError as error:
        raise UsageError(f"cannot read the history {path}: {error.strerror}") from None
    # A crash while the file was first written can leave zeros, which SQLite takes back by its journal.
    is_new = not header or (not any(header) and os.path.exists(f"{os.path.realpath(path)}-journal"))
    if not is_new and not (header.startswith(_SQLITE) and header[68:] == _APPLICATION_ID):
        raise UsageError(f"{path} is not a cpuaudit history, and was left as it is; name one, or a new file")
