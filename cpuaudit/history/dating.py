"""Adds to a recorded result what the history knows: since when each finding is open, and when each host was read."""

from __future__ import annotations

import sqlite3
from dataclasses import replace

from cpuaudit.history import readings
from cpuaudit.history.host_changes import PRESENCE
from cpuaudit.history.known_hosts import KnownHost, KnownHosts
from cpuaudit.history.readings import Moment
from cpuaudit.history.recording import Recorded
from cpuaudit.model.history import HostHistory, SettingChange
from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.rules import faults
from cpuaudit.text import printable

_OPEN_AT_THAT_MOMENT = """
    SELECT rule, namespace, workload, container, first_seen, returned_after,
        CASE WHEN (since, since_run) = (:time, :run) THEN began END
    FROM findings WHERE host = :host AND (since, since_run) <= (:time, :run)
    AND (ended_at IS NULL OR (ended_at, ended_run) > (:time, :run)) ORDER BY first_seen DESC"""


def dated(db: sqlite3.Connection, known: KnownHosts, recorded: Recorded) -> Report:
    """Return a result with its `first_seen` and its hosts' `history`, as they were at its own time."""
    report, hosts = recorded.run.report, []
    for host, row in zip(report.hosts, recorded.hosts):
        row = row or KnownHost.of(host)
        if not host.was_read:
            row = next(iter(known.hosts_behind(row)), row)
        hosts.append(_dated(db, host, Moment(row.id, recorded.run.time_of(host), recorded.id)))
    return faults.with_first_seen(replace(report, hosts=hosts))


def _dated(db: sqlite3.Connection, host: Host, moment: Moment) -> Host:
    times = {row[:4]: row[4:] for row in db.execute(_OPEN_AT_THAT_MOMENT, moment._asdict())}

    def with_times(finding: Finding) -> Finding:
        names = (each and printable(each) for each in (finding.namespace, finding.workload, finding.container))
        # The gate's own findings are about one night's change, so the history has no row for them.
        first_seen, returned_after, began = times.get((finding.rule, *names), (moment.time, None, None))
        return replace(finding, first_seen=first_seen, returned_after=returned_after, began=began)

    findings = [with_times(each) if each.present else each for each in host.findings]
    beginnings = {each.first_seen for each in findings if each.present}
    query = "SELECT taken_at, what, before, after FROM changes WHERE host = ? AND what != ? AND before IS NOT NULL"
    changes = (SettingChange(*row) for row in db.execute(query, (moment.host, PRESENCE)))
    last_attempt = next(readings.attempts_before(db, moment), None)
    history = HostHistory(
        recorded_as=moment.time,
        last_read=next((each["taken_at"] for each in readings.before(db, moment)), None),
        was_away=last_attempt is not None and not last_attempt["outline"],
        changes=tuple(each for each in changes if each.taken_at in beginnings),
    )
    return replace(host, findings=findings, history=history)
