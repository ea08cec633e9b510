"""Works out from the readings when each finding began and ended, and when a host's settings changed.

The readings of a system are played in the order of their times. To add an old one, all that was worked out after its
time is taken back and played again.
"""

from __future__ import annotations

import sqlite3
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from sqlite3 import Row
from typing import Any

from cpuaudit.gate.finding_index import SubjectIndex
from cpuaudit.gate.present import Present
from cpuaudit.history import store
from cpuaudit.history.known_hosts import KnownHost
from cpuaudit.history.outlines import Outline, Outlines
from cpuaudit.model.facts import rank
from cpuaudit.model.report import Finding, Host
from cpuaudit.rules import faults, host_settings
from cpuaudit.text import printable

PRESENCE = "presence"
_THE_ROW = "host = :host AND since = :since AND since_run = :since_run AND key = :key"
_Entry = dict[str, Any]  # a row of the table `findings`


def play(db: sqlite3.Connection, outlines: Outlines, system: list[KnownHost], start: str) -> None:
    """Bring the tables `findings` and `changes` up to date for one system's hosts, from a time on."""
    readings: list[Row] = []
    for host in system:
        _take_back(db, outlines, host.id, start)
        later = db.execute("SELECT * FROM readings WHERE host = ? AND taken_at >= ?", (host.id, start))
        # One reading can be in several runs, as in a result and in a part of it.
        readings += (next(alike) for _, alike in groupby(later, _but_for_its_run))
    readings.sort(key=lambda each: (each["taken_at"], each["run"]))
    for _, of_one_run in groupby(readings, lambda each: each["run"]):
        _Night(db, outlines, list(of_one_run)).enter(system)


def last_values(db: sqlite3.Connection, host_id: int) -> dict[str, str]:
    """Return a host's presence, and the last known value of each of its settings."""
    return dict(db.execute("SELECT what, after FROM changes WHERE host = ? ORDER BY what, taken_at, run", (host_id,)))


def _but_for_its_run(reading: Row) -> tuple[Any, ...]:
    return reading["taken_at"], reading["status"], reading["outline"], reading["workloads"]


def _take_back(db: sqlite3.Connection, outlines: Outlines, host_id: int, start: str) -> None:
    """Leave a host's findings and changes as they were just before a time."""
    where = (host_id, start)
    db.execute("DELETE FROM changes WHERE host = ? AND taken_at >= ?", where)
    db.execute("DELETE FROM findings WHERE host = ? AND since >= ?", where)
    db.execute(
        "UPDATE findings SET ended_at = NULL, ended_run = NULL, outcome = NULL WHERE host = ? AND ended_at >= ?", where
    )
    seen_later = db.execute("SELECT * FROM findings WHERE host = ? AND last_seen >= ? AND ended_at IS NULL", where)
    for entry in seen_later.fetchall():
        earlier = db.execute(
            "SELECT * FROM readings WHERE host = ? AND taken_at < ? AND outline ORDER BY taken_at DESC", where
        )
        seen = next(each for each in earlier if entry["key"] in outlines.get(each["outline"]).findings)
        db.execute(f"UPDATE findings SET last_seen = :seen WHERE {_THE_ROW}", {**entry, "seen": seen["taken_at"]})


class _Night:
    """One run's readings of one system. Like the gate, it follows a workload from host to host."""

    def __init__(self, db: sqlite3.Connection, outlines: Outlines, readings: list[Row]) -> None:
        self._db, self._outlines = db, outlines
        self._readings = {each["host"]: each for each in readings}
        self._read = {host: outlines.get(each["outline"]) for host, each in self._readings.items() if each["outline"]}
        self._open = {host: self._entries(host, "ended_at IS NULL") for host in self._readings}
        self._ended: dict[str, SubjectIndex[str]] = {}  # by rule

    def enter(self, system: list[KnownHost]) -> None:
        for host, outline in self._read.items():
            self._carry_on_or_end(host, outline)
        for host, outline in self._read.items():
            for key in outline.findings.keys() - {entry["key"] for entry in self._open[host]}:
                self._begin(self._readings[host], key, outline)
        for host, reading in self._readings.items():
            if reading["status"] == "gone":
                self._remove(host, reading)
            else:
                self._note_changes(host, reading, self._read.get(host))
        for host, outline in self._read.items():
            for node in self._nodes_that_left(self._readings[host], outline):
                for other in (each for each in system if each.node_name == node and each.id not in self._read):
                    self._remove(other.id, self._readings[host])

    def _carry_on_or_end(self, host: int, outline: Outline) -> None:
        reading = self._readings[host]
        seen = [
            (reading["taken_at"], host, each["key"]) for each in self._open[host] if each["key"] in outline.findings
        ]
        self._db.executemany("UPDATE findings SET last_seen = ? WHERE host = ? AND ended_at IS NULL AND key = ?", seen)
        for entry in self._open[host]:
            if entry["key"] not in outline.findings and (outcome := self._outcome_of(entry)) != "unchecked":
                self._end(entry, reading, outcome)

    def _outcome_of(self, entry: _Entry) -> str:
        """Say what became of a finding that its host no longer has in the same form."""
        host = entry["host"]
        old, finding = self._finding_of(entry)
        now_on = self._found_now.find(old, finding)
        if host in now_on:
            return "changed"
        now = self._with_workloads[host]
        on_its_host = self._on_each_host[host].change_of(finding, old, now)
        if on_its_host != "removed":
            return on_its_host
        return "moved" if now_on else self._on_any_host.change_of(finding, old, now)

    def _end(self, entry: _Entry, reading: Row, outcome: str) -> None:
        entry.update(ended_at=reading["taken_at"], ended_run=reading["run"], outcome=outcome)
        store.insert(self._db, "findings", entry)

    def _begin(self, reading: Row, key: str, outline: Outline) -> None:
        finding = outline.findings[key]
        began, first_seen, returned_after = self._origin_of(finding, reading)
        names = {"namespace": finding.namespace, "workload": finding.workload, "container": finding.container}
        texts = {**names, "id": finding.id, "fault": finding.fault}
        entry = {
            **{column: text and printable(text) for column, text in texts.items()},
            "host": reading["host"],
            "since": reading["taken_at"],
            "since_run": reading["run"],
            "key": key,
            "rule": finding.rule,
            "severity": finding.severity,
            "waived": bool(finding.waiver),
            "began": began,
            "first_seen": first_seen,
            "returned_after": returned_after,
            "outline": reading["outline"],
            "cause": printable(faults.remedy_for(outline.host, finding).title),
            "last_seen": reading["taken_at"],
        }
        store.insert(self._db, "findings", entry)

    def _origin_of(self, finding: Finding, reading: Row) -> tuple[str, str, str | None]:
        """Return how a finding came to be on a host, since when it has been open, and when it had ended before."""
        host, time = _named(self._read[reading["host"]].host, reading["host"]), reading["taken_at"]
        if alike := [self._open_entries[index] for index in self._open_before.find(host, finding)]:
            oldest = min(alike, key=lambda entry: entry["first_seen"])
            return _how_it_goes_on(finding, reading["host"], alike), oldest["first_seen"], oldest["returned_after"]
        if ended := self._ended_before(finding.rule).find(host, finding):
            return "returned", time, max(ended)
        before = self._reading_before(reading)
        was_not_there = before and self._outlines.get(before["outline"]).host.would_show(finding)
        return "new" if was_not_there else "found", time, None

    def _note_changes(self, host: int, reading: Row, outline: Outline | None) -> None:
        known = last_values(self._db, host)
        if outline:
            values = {PRESENCE: "read", **host_settings.of(outline.host)}
        else:
            before = known.get(PRESENCE, "never read")
            values = {PRESENCE: "away" if before == "read" else before}
        for what, value in values.items():
            self._change(host, reading, what, known.get(what), printable(value))

    def _change(self, host: int, reading: Row, what: str, before: str | None, after: str) -> None:
        if before != after:
            when = {"host": host, "taken_at": reading["taken_at"], "run": reading["run"]}
            store.insert(self._db, "changes", {**when, "what": what, "before": before, "after": after})

    def _nodes_that_left(self, reading: Row, outline: Outline) -> set[str]:
        """Return the nodes that a host's API listed when it was last read, and no longer lists."""
        before = self._reading_before(reading) if outline.nodes else None
        if before is None or before["outline"] == reading["outline"]:
            return set()
        return set(self._outlines.get(before["outline"]).nodes) - set(outline.nodes)

    def _remove(self, host: int, reading: Row) -> None:
        for entry in self._entries(host, "ended_at IS NULL"):
            self._end(entry, reading, "removed")
        self._change(host, reading, PRESENCE, last_values(self._db, host).get(PRESENCE), "gone")

    def _entries(self, host: int, condition: str, *values: object) -> list[_Entry]:
        return list(
            map(dict, self._db.execute(f"SELECT * FROM findings WHERE host = ? AND {condition}", (host, *values)))
        )

    def _reading_before(self, reading: Row) -> Row | None:
        """Return the last reading of a host before one, leaving out the attempts that read nothing."""
        found: Row | None = self._db.execute(
            "SELECT * FROM readings WHERE host = :host AND (taken_at, run) < (:taken_at, :run) AND outline "
            "ORDER BY taken_at DESC, run DESC",
            dict(reading),
        ).fetchone()
        return found

    def _finding_of(self, entry: _Entry) -> tuple[Host, Finding]:
        outline = self._outlines.get(entry["outline"])
        return _named(outline.host, entry["host"]), outline.findings[entry["key"]]

    def _ended_before(self, rule: str) -> SubjectIndex[str]:
        """Return the times at which these hosts' findings of a rule ended."""
        if rule not in self._ended:
            self._ended[rule] = SubjectIndex()
            for host in self._readings:
                for entry in self._entries(host, "rule = ? AND outcome IN ('fixed', 'removed')", rule):
                    self._ended[rule].add(*self._finding_of(entry), entry["ended_at"])
        return self._ended[rule]

    # On most nights no finding begins or ends, and none of these is needed.

    @cached_property
    def _open_entries(self) -> list[_Entry]:
        return [entry for entries in self._open.values() for entry in entries]

    @cached_property
    def _open_before(self) -> SubjectIndex[int]:
        """The position in `_open_entries` of each finding that was open before this night."""
        index: SubjectIndex[int] = SubjectIndex()
        for position, entry in enumerate(self._open_entries):
            index.add(*self._finding_of(entry), position)
        return index

    @cached_property
    def _found_now(self) -> SubjectIndex[int]:
        """The hosts on which each finding is now."""
        index: SubjectIndex[int] = SubjectIndex()
        for host_id, outline in self._read.items():
            host = _named(outline.host, host_id)
            for finding in outline.findings.values():
                index.add(host, finding, host_id)
        return index

    @cached_property
    def _with_workloads(self) -> dict[int, Host]:
        return {host: _named(self._outlines.host_of(self._readings[host]), host) for host in self._read}

    @cached_property
    def _on_each_host(self) -> dict[int, Present]:
        return {host_id: Present([host]) for host_id, host in self._with_workloads.items()}

    @cached_property
    def _on_any_host(self) -> Present:
        return Present(list(self._with_workloads.values()))


def _named(host: Host, host_id: int) -> Host:
    """Call a host by its ID, whatever it was called on the night of that reading."""
    return replace(host, system=None, name=str(host_id))


def _how_it_goes_on(finding: Finding, host: int, before: list[_Entry]) -> str:
    """Say how a finding differs from the open ones about the same workload or host."""
    own = [entry for entry in before if entry["host"] == host]
    if not own:
        return "moved" if any(entry["ended_at"] for entry in before) else "spread"
    if all(entry["waived"] != bool(finding.waiver) for entry in own):
        return "waived" if finding.waiver else "no longer waived"
    return "worse" if all(rank(finding.severity) < rank(entry["severity"]) for entry in own) else "changed"
