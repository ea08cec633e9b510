"""Works out the tables `findings` and `changes` from the readings.

The readings of a system are played in the order of their times. To add an old one, all that was worked out after its
time is rolled back and played again.
"""

from __future__ import annotations

import sqlite3
from collections import deque
from collections.abc import Iterator
from sqlite3 import Row

from cpuaudit.history import host_changes, readings
from cpuaudit.history.finding_changes import Night, end_all
from cpuaudit.history.known_hosts import KnownHost
from cpuaudit.history.outlines import Outline, Outlines
from cpuaudit.history.readings import Moment


def play(db: sqlite3.Connection, outlines: Outlines, system: list[KnownHost], start: str) -> None:
    """Bring the two tables up to date for one system's hosts, from a time on."""
    hosts = [known.id for known in system]
    while (earlier := _start_of_their_runs(db, hosts, start)) < start:
        start = earlier
    for host in hosts:
        _roll_back(db, outlines, host, start)
    for together in _by_run([each for host in hosts for each in _from(db, host, start)]):
        Night(db, outlines, together).apply()
        read = {each["host"]: outlines.get(each["outline"]) for each in together if each["outline"]}
        left: dict[str | None, Moment] = {}
        for reading in together:
            moment, outline = Moment.of(reading), read.get(reading["host"])
            if reading["status"] == "gone":
                _remove(db, moment)
            else:
                host_changes.note(db, moment, outline)
            left.update(dict.fromkeys(nodes_that_left(db, outlines, moment, outline.nodes if outline else ()), moment))
        for known in system:
            if known.node_name in left and known.id not in read:
                _remove(db, left[known.node_name]._replace(host=known.id))


def nodes_that_left(db: sqlite3.Connection, outlines: Outlines, moment: Moment, nodes: tuple[str, ...]) -> set[str]:
    """Return the nodes that a host's API listed the last time that it was read, and that it no longer lists."""
    if not nodes:
        return set()
    earlier: Iterator[Outline] = (outlines.get(each["outline"]) for each in readings.before(db, moment))
    return set(next((each.nodes for each in earlier if each.nodes), ())) - set(nodes)


def _remove(db: sqlite3.Connection, moment: Moment) -> None:
    end_all(db, moment)
    host_changes.note_gone(db, moment)


def _from(db: sqlite3.Connection, host: int, start: str) -> Iterator[Row]:
    return db.execute("SELECT * FROM readings WHERE host = ? AND taken_at >= ? AND NOT is_copy", (host, start))


def _start_of_their_runs(db: sqlite3.Connection, hosts: list[int], start: str) -> str:
    """Return when the runs that read some hosts after a time began to read them, so that no run is played in part."""
    runs = ", ".join({str(each["run"]) for host in hosts for each in _from(db, host, start)})
    query = f"SELECT min(taken_at) FROM readings WHERE host = ? AND run IN ({runs}) AND NOT is_copy"
    return min(start, *(db.execute(query, (host,)).fetchone()[0] or start for host in hosts))


def _by_run(rows: list[Row]) -> Iterator[list[Row]]:
    """Group readings by their runs, the earliest first. Where runs overlap, each host's own stay in their order."""
    waiting: dict[int, deque[Row]] = {}
    for row in sorted(rows, key=_order):
        waiting.setdefault(row["host"], deque()).append(row)
    while heads := [queue[0] for queue in waiting.values() if queue]:
        run = min(heads, key=_order)["run"]
        yield [waiting[each["host"]].popleft() for each in heads if each["run"] == run]


def _order(reading: Row) -> tuple[str, int]:
    return reading["taken_at"], reading["run"]


def _roll_back(db: sqlite3.Connection, outlines: Outlines, host: int, start: str) -> None:
    """Leave a host's findings and changes as they were just before a time."""
    where = (host, start)
    db.execute("DELETE FROM changes WHERE host = ? AND taken_at >= ?", where)
    db.execute("DELETE FROM findings WHERE host = ? AND since >= ?", where)
    db.execute(
        "UPDATE findings SET ended_at = NULL, ended_run = NULL, outcome = NULL WHERE host = ? AND ended_at >= ?", where
    )
    seen_later = db.execute("SELECT key FROM findings WHERE host = ? AND ended_at IS NULL AND last_seen >= ?", where)
    for (key,) in seen_later.fetchall():
        earlier = readings.before(db, Moment(host, start, 0))
        seen = next(each["taken_at"] for each in earlier if key in outlines.get(each["outline"]).findings)
        db.execute(
            "UPDATE findings SET last_seen = ? WHERE host = ? AND ended_at IS NULL AND key = ?", (seen, host, key)
        )
