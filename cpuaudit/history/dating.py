"""Adds to a recorded result what the history knows: since when each finding is open, and when each host was read."""

from __future__ import annotations

import sqlite3
from dataclasses import replace

from cpuaudit.history import ledger
from cpuaudit.history.known_hosts import KnownHost, KnownHosts
from cpuaudit.history.recording import Recorded
from cpuaudit.model.history import HostHistory, SettingChange
from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.rules import faults
from cpuaudit.text import printable


def dated(db: sqlite3.Connection, known: KnownHosts, recorded: Recorded) -> Report:
    """Return a result with its `first_seen` and its hosts' `history`, as they were at its own time."""
    report, hosts = recorded.run.report, []
    for host, row in zip(report.hosts, recorded.hosts):
        row = row or KnownHost.of(host)
        if not host.was_read:
            row = next(iter(known.behind(row)), row)
        hosts.append(_dated(db, host, {"host": row.id, "time": recorded.run.time_of(host), "run": recorded.id}))
    report = replace(report, hosts=hosts)
    return replace(report, faults=faults.of(report))


def _dated(db: sqlite3.Connection, host: Host, when: dict[str, str | int]) -> Host:
    time = str(when["time"])
    entries = db.execute(
        "SELECT rule, namespace, workload, container, first_seen, returned_after FROM findings "
        "WHERE host = :host AND (since, since_run) <= (:time, :run) "
        "AND (ended_at IS NULL OR (ended_at, ended_run) > (:time, :run)) ORDER BY first_seen DESC",
        when,
    )
    times = {tuple(entry[:4]): entry[4:] for entry in entries}

    def with_times(finding: Finding) -> Finding:
        # The gate's own findings are about one night's change, so the history has no entry for them.
        first_seen, returned_after = times.get(_subject(finding), (time, None))
        return replace(finding, first_seen=first_seen, returned_after=returned_after)

    findings = [with_times(each) if each.present else each for each in host.findings]
    beginnings = {each.first_seen for each in findings if each.present}
    changes = db.execute(
        "SELECT taken_at, what, before, after FROM changes WHERE host = ? AND what != ? AND before IS NOT NULL",
        (when["host"], ledger.PRESENCE),
    )
    relevant = tuple(SettingChange(**change) for change in changes if change["taken_at"] in beginnings)
    return replace(host, findings=findings, history=HostHistory(time, *_before(db, when), relevant))


def _subject(finding: Finding) -> tuple[str | None, ...]:
    return finding.rule, *(
        each and printable(each) for each in (finding.namespace, finding.workload, finding.container)
    )


def _before(db: sqlite3.Connection, when: dict[str, str | int]) -> tuple[str | None, bool]:
    """Return when a host was last read before a run, and whether it has been tried in vain since."""
    was_away = False
    query = (
        "SELECT * FROM readings WHERE host = :host AND (taken_at, run) < (:time, :run) ORDER BY taken_at DESC, run DESC"
    )
    for reading in db.execute(query, when):
        if reading["outline"]:
            return reading["taken_at"], was_away
        was_away = True
    return None, was_away
