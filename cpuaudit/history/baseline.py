"""Makes a baseline for `check` from the history: each host as it was last known before the run."""

from __future__ import annotations

import json
import sqlite3
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from cpuaudit.gate.baseline import Earlier, Release
from cpuaudit.history import ledger, outlines, recording
from cpuaudit.history.known_hosts import KnownHost, KnownHosts
from cpuaudit.history.outlines import Outlines
from cpuaudit.history.run import Run
from cpuaudit.model.report import Finding, Host

_BEFORE = "host = :host AND (taken_at, run) < (:time, :run)"


def of(db: sqlite3.Connection, run: Run) -> list[Earlier]:
    """Return the earlier readings of the hosts that a run read, tried, or should have found. It has no other."""
    recorded = recording.find(db, run)  # a run that is checked again must not be compared with itself
    past, known = _Past(db, recorded["id"] if recorded else sys.maxsize), KnownHosts(db)
    tonight: dict[KnownHost, Host | None] = {}
    matched = list(zip(run.report.hosts, known.match(run.report.hosts)))
    tonight.update((row, host) for host, row in matched if row and row.last_read)
    for host, row in matched:
        behind = (
            [] if host.was_read else [each for each in known.behind(row or KnownHost.of(host)) if each not in tonight]
        )
        # The gate itself shows the hosts of a system that did not answer.
        tonight.update((each, host if host.name and each is behind[0] else None) for each in behind)
    read = next((row for row, host in tonight.items() if host and host.was_read), None)
    for host_id in past.scanned_with(read, run) if read else ():
        tonight.setdefault(known.by_id[host_id], None)
    found = (past.earlier(row, host, run.time_of(host) if host else run.taken_at) for row, host in tonight.items())
    return list(filter(None, found))


class _Past:
    """The history as it was before one run."""

    def __init__(self, db: sqlite3.Connection, run_id: int) -> None:
        self._db, self._run_id, self._outlines = db, run_id, Outlines(db)
        self._release_of = cache(self._load_release)

    def scanned_with(self, host: KnownHost, run: Run) -> list[int]:
        """Return the hosts of the last run that had this one's targets, and this host."""
        query = f"""
            SELECT host FROM readings WHERE run = (
                SELECT run FROM readings WHERE {_BEFORE} AND run IN (SELECT id FROM runs WHERE targets = :targets)
                ORDER BY taken_at DESC, run DESC
            )"""
        values = {"host": host.id, "time": run.taken_at, "run": self._run_id, "targets": run.targets}
        return [row["host"] for row in self._db.execute(query, values)]

    def earlier(self, known: KnownHost, now: Host | None, time: str) -> Earlier | None:
        """Return a host's last good reading, with the findings that were open on it. None if it had no reading."""
        when = {"host": known.id, "time": time, "run": self._run_id}
        is_read = bool(now and now.was_read)
        if not is_read and ledger.last_values(self._db, known.id).get(ledger.PRESENCE) == "gone":
            return None
        last = self._last_reading("outline", when)
        if last is None:
            return None
        good = last if last["is_good"] else self._last_reading("is_good", when) or last
        host = self._host_at(good)
        system, name = (now.system, now.name) if now and is_read else (known.system, known.name)
        host = replace(self._with_open_findings(host, when), system=system, name=name, taken_at=good["taken_at"])
        return Earlier(host, now, self._release_of(last["run"]))

    def _last_reading(self, condition: str, when: dict[str, object]) -> sqlite3.Row | None:
        query = f"SELECT * FROM readings WHERE {_BEFORE} AND {condition} ORDER BY taken_at DESC, run DESC"
        found: sqlite3.Row | None = self._db.execute(query, when).fetchone()
        return found

    def _host_at(self, reading: sqlite3.Row) -> Host:
        """Return a reading whole, or in outline if a later one has taken its place."""
        query = "SELECT result FROM last_good_readings WHERE host = :host AND run = :run"
        whole = self._db.execute(query, dict(reading)).fetchone()
        return outlines.unpacked(whole["result"]) if whole else self._outlines.host_of(reading)

    def _with_open_findings(self, host: Host, when: dict[str, object]) -> Host:
        """Give a reading the findings that were open. One that it could not check comes from an earlier reading."""
        own: dict[str, list[Finding]] = {}
        for finding in host.findings:
            own.setdefault(outlines.key_of(finding), []).append(finding)
        findings: list[Finding] = []
        containers = list(host.containers)
        pods = {(each.namespace, each.pod) for each in containers}
        for entry in self._open_entries(when):
            alike = own.get(entry["key"], [])
            if not alike or (alike[0].pod and (alike[0].namespace, alike[0].pod) not in pods):
                outline = self._outlines.get(entry["outline"])
                alike = [outline.findings[entry["key"]]]
                pod = (alike[0].namespace, alike[0].pod)
                if pod not in pods:  # the gate asks whether its container was running
                    containers += (each for each in outline.host.containers if (each.namespace, each.pod) == pod)
                    pods.add(pod)
            findings += (replace(each, first_seen=entry["first_seen"]) for each in alike)
        return replace(host, findings=findings, containers=containers)

    def _open_entries(self, when: dict[str, object]) -> Iterator[sqlite3.Row]:
        return self._db.execute(
            "SELECT key, outline, first_seen FROM findings WHERE host = :host AND (since, since_run) < (:time, :run) "
            "AND (ended_at IS NULL OR (ended_at, ended_run) >= (:time, :run))",
            when,
        )

    def _load_release(self, run_id: int) -> Release:
        return Release(**json.loads(self._db.execute("SELECT rules FROM runs WHERE id = ?", (run_id,)).fetchone()[0]))
