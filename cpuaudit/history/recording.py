"""Writes a run's facts: its counts, its hosts, and what was read of each."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from cpuaudit.gate.baseline import Release, as_scanned, was_not_tried
from cpuaudit.history import last_good, readings, store
from cpuaudit.history.known_hosts import KnownHost, KnownHosts
from cpuaudit.history.outlines import Outline, Outlines
from cpuaudit.history.readings import Moment
from cpuaudit.history.run import Origin, Run, own_time
from cpuaudit.model import identity
from cpuaudit.model.report import Host
from cpuaudit.text import printable


class Recorded(NamedTuple):
    """Where a run is in the history."""

    id: int
    run: Run
    hosts: list[KnownHost | None]  # for each of the run's own
    is_new: bool


def find(db: sqlite3.Connection, run: Run) -> sqlite3.Row | None:
    """Return a run's row, if it has been recorded."""
    alike = db.execute("SELECT id, taken_at FROM runs WHERE digest = ? ORDER BY id DESC", (run.digest,))
    return next((row for row in alike if run.is_duplicate_of(row["taken_at"])), None)


class Recorder:
    """Adds runs to one open history."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self.known, self.outlines = db, KnownHosts(db), Outlines(db)
        self.replay_from: dict[int, str] = {}  # for each host's ID, the earliest time at which a reading was added

    def add(self, run: Run) -> Recorded:
        matched = self.known.match(run.report.hosts)
        if earlier := find(self._db, run):
            return Recorded(earlier["id"], replace(run, undated_at=earlier["taken_at"]), matched, is_new=False)
        run_id, rows, attempts = self._add_counts(run), [], []
        for host, known in zip(as_scanned(run.on_its_day).hosts, matched):
            if not was_not_tried(host):
                known = self._row_for(host, known, run)
                self._add_reading(known, host, run, run_id)
                attempts.append(known)
            rows.append(known)
        for target in (each for each in attempts if not each.last_read):
            self._pass_on(target, self.known.hosts_behind(target))
        return Recorded(run_id, run, rows, is_new=True)

    def _add_counts(self, run: Run) -> int:
        report = run.on_its_day
        standings = Counter(finding.standing for finding in report.findings)
        row: dict[str, object] = {
            "taken_at": run.taken_at,
            "verdict": None if run.origin is Origin.RETIRED else report.verdict,
            "hosts": len(report.hosts),
            "hosts_read": sum(host.was_read for host in report.hosts),
            "faults": sum(fault.severity != "info" for fault in report.faults),
            "errors": standings["error"],
            "warnings": standings["warning"],
            "waived": standings["waived"],
            "version": printable(report.version),
            "rules": json.dumps(Release.of(report)._asdict()),
            "digest": run.digest,
        }
        return store.insert(self._db, "runs", row)

    def _row_for(self, host: Host, known: KnownHost | None, run: Run) -> KnownHost:
        """Return a host's row, made or brought up to date."""
        now, time = KnownHost.of(host), run.time_of(host)
        if known is None:
            known = self._add_host(now)
        if not host.was_read:
            return known
        was_never_read = known.last_read is None
        if time >= (known.last_read or ""):
            known.last_read, known.source, known.via = time, now.source, now.via
            known.found_by = run.found_by(host) or known.found_by
        known.system, known.node_name = known.system or now.system, known.node_name or now.node_name
        known.label, known.is_alias = identity.label(known.system, known.name, known.source), False
        store.insert(self._db, "hosts", vars(known))
        if was_never_read:
            for target in self.known.failed_targets_of(known):
                self._pass_on(target, [known])
        return known

    def _add_host(self, new: KnownHost) -> KnownHost:
        if new.name and not new.system and any(each.label == new.label for each in self.known.by_id.values()):
            new.system = new.system_by_its_target or new.source  # as namesakes in one run are told apart
            new.label = identity.label(new.system, new.name, new.source)
        new.id = store.insert(self._db, "hosts", {**vars(new), "id": None})
        self.known.by_id[new.id] = new
        return new

    def _add_reading(self, known: KnownHost, host: Host, run: Run, run_id: int) -> None:
        time, is_good = run.time_of(host), host.was_read and not host.evidence_lost
        place: dict[str, object] = {"host": known.id, "taken_at": time, "run": run_id, "is_good": is_good}
        outline = workloads = None
        if host.was_read:
            outline, workloads = self.outlines.add(known.id, Outline(host, run.nodes_of(host)))
            if self._beats_the_last_good_reading(known, is_good, time):
                store.insert(self._db, "last_good_readings", {**place, "result": last_good.packed(host)})
        if host.status != "gone":
            self._count_in_its_day(known, host, time[:10])
        last = next(readings.attempts_before(self._db, Moment(known.id, time, run_id)), None)
        content = {"taken_at": time, "status": host.status, "outline": outline, "workloads": workloads}
        is_copy = last is not None and all(last[column] == value for column, value in content.items())
        cause = printable(host.gaps[0]) if host.gaps and host.status != "audited" else None
        details = {"cause": cause, "is_dated": own_time(host) is not None, "is_copy": is_copy}
        store.insert(self._db, "readings", {**place, **content, **details})
        if not is_copy:
            self._mark_for_replay(known, time)

    def _beats_the_last_good_reading(self, known: KnownHost, is_good: bool, time: str) -> bool:
        query = "SELECT 1 FROM last_good_readings WHERE host = ? AND (is_good, taken_at) > (?, ?)"
        return not self._db.execute(query, (known.id, is_good, time)).fetchone()

    def _count_in_its_day(self, known: KnownHost, host: Host, day: str) -> None:
        query = "SELECT 1 FROM readings WHERE host = ? AND taken_at BETWEEN ? AND ? AND outline IS NOT NULL"
        is_one_more = host.was_read and not self._db.execute(query, (known.id, day, f"{day}T24")).fetchone()
        self._db.execute("INSERT OR IGNORE INTO days VALUES (?, 0)", (day,))
        self._db.execute("UPDATE days SET hosts_read = hosts_read + ? WHERE day = ?", (is_one_more, day))

    def _pass_on(self, target: KnownHost, hosts: list[KnownHost]) -> None:
        """Record the failed attempts on an address or a system as attempts on the hosts that are behind it."""
        for host in hosts:
            lacking = self._db.execute(
                "SELECT * FROM readings WHERE host = ? AND run NOT IN (SELECT run FROM readings WHERE host = ?)",
                (target.id, host.id),
            )
            for attempt in lacking.fetchall():
                store.insert(self._db, "readings", {**attempt, "host": host.id})
                self._mark_for_replay(host, attempt["taken_at"])
            target.is_alias = True
            self._db.execute("UPDATE hosts SET is_alias = 1 WHERE id = ?", (target.id,))

    def _mark_for_replay(self, known: KnownHost, time: str) -> None:
        self.replay_from[known.id] = min(time, self.replay_from.get(known.id, time))
