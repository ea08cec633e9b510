"""Makes a baseline for `check` from the history: each host as it was last known before the run."""

from __future__ import annotations

import json
import sqlite3
import sys
from dataclasses import replace
from functools import cache

from cpuaudit.gate.baseline import Earlier, Release
from cpuaudit.history import host_changes, last_good, readings, recording
from cpuaudit.history.known_hosts import KnownHost, KnownHosts
from cpuaudit.history.ledger import nodes_that_left
from cpuaudit.history.outlines import Outlines, key_of
from cpuaudit.history.readings import Moment
from cpuaudit.history.run import Run
from cpuaudit.model.method import LIVE_METHODS
from cpuaudit.model.report import Finding, Host

_OPEN_BEFORE = """
    SELECT key, outline, first_seen FROM findings WHERE host = :host AND (since, since_run) < (:time, :run)
    AND (ended_at IS NULL OR (ended_at, ended_run) >= (:time, :run))"""


def of(db: sqlite3.Connection, run: Run) -> list[Earlier]:
    """Return the earlier readings of the hosts that a run read, tried, or should have found."""
    past = _Past(db, run)
    matched = list(zip(run.report.hosts, past.known.match(run.report.hosts)))
    # For each host of the history, the same host in this run. With none, the gate says why it is not there.
    tonight: dict[KnownHost, Host | None] = {known: host for host, known in matched if known and known.last_read}
    for host, known in matched:
        if not host.was_read:
            for position, behind in enumerate(past.known.hosts_behind(known or KnownHost.of(host))):
                tonight.setdefault(behind, host if host.name and position == 0 else None)
    for known in past.expected(matched):
        tonight.setdefault(known, None)
    return list(filter(None, (past.earlier(known, host) for known, host in tonight.items())))


class _Past:
    """The history as it was before one run."""

    def __init__(self, db: sqlite3.Connection, run: Run) -> None:
        self._db, self._run, self._outlines, self.known = db, run, Outlines(db), KnownHosts(db)
        recorded = recording.find(db, run)  # a run that is checked again must not be compared with itself
        self._run_id = recorded["id"] if recorded else sys.maxsize
        self._release_of = cache(self._load_release)

    def _moment(self, known: KnownHost, now: Host | None) -> Moment:
        return Moment(known.id, self._run.time_of(now) if now else self._run.taken_at, self._run_id)

    def expected(self, matched: list[tuple[Host, KnownHost | None]]) -> list[KnownHost]:
        """Return the hosts that this run's targets led to before, and the nodes that have left its clusters."""
        targets, left = set(), set()
        for host, known in matched:
            target = self._run.found_by(host)
            # A folder that now holds none of the same hosts has been put to another use.
            if target and (host.method in LIVE_METHODS or (known and known.found_by == target)):
                targets.add(target)
            if known and host.was_read:
                moment, nodes = self._moment(known, host), self._run.nodes_of(host)
                left |= {(known.system, node) for node in nodes_that_left(self._db, self._outlines, moment, nodes)}
        hosts = self.known.by_id.values()
        return [each for each in hosts if each.found_by in targets or (each.system, each.node_name) in left]

    def earlier(self, known: KnownHost, now: Host | None) -> Earlier | None:
        """Return a host's last good reading, with the findings that were open on it. None if it had no reading."""
        moment, is_read = self._moment(known, now), bool(now and now.was_read)
        last = next(readings.before(self._db, moment), None)
        if last is None or (not is_read and host_changes.is_gone(self._db, known.id)):
            return None
        good = next((each for each in readings.before(self._db, moment) if each["is_good"]), last)
        host = self._with_open_findings(self._host_at(good), moment)
        system, name = (now.system, now.name) if now and is_read else (known.system, known.name)
        return Earlier(
            replace(host, system=system, name=name, taken_at=good["taken_at"]), now, self._release_of(last["run"])
        )

    def _host_at(self, reading: sqlite3.Row) -> Host:
        """Return a reading whole, or in outline if a later one has taken its place."""
        query = "SELECT result FROM last_good_readings WHERE host = :host AND run = :run"
        whole = self._db.execute(query, dict(reading)).fetchone()
        return last_good.unpacked(whole["result"]) if whole else self._outlines.host_of(reading)

    def _with_open_findings(self, host: Host, moment: Moment) -> Host:
        """Give a reading the findings that were open. One that it could not check comes from an earlier reading."""
        pods = {(each.namespace, each.pod) for each in host.containers}
        own: dict[str, list[Finding]] = {}
        for finding in host.findings:
            if not finding.pod or (finding.namespace, finding.pod) in pods:
                own.setdefault(key_of(finding), []).append(finding)
        findings: list[Finding] = []
        containers = list(host.containers)
        for key, outline_id, first_seen in self._db.execute(_OPEN_BEFORE, moment._asdict()).fetchall():
            if key not in own:
                outline = self._outlines.get(outline_id)
                own[key] = [finding := outline.findings[key]]
                # The gate asks whether its container ran. Its pool is left unknown, since it is of another night.
                its_pod = (
                    each
                    for each in outline.host.containers
                    if (each.namespace, each.pod) == (finding.namespace, finding.pod)
                )
                containers += (replace(each, pool="unknown") for each in its_pod)
            findings += (replace(each, first_seen=first_seen, returned_after=None, began=None) for each in own[key])
        return replace(host, findings=findings, containers=containers)

    def _load_release(self, run_id: int) -> Release:
        return Release(**json.loads(self._db.execute("SELECT rules FROM runs WHERE id = ?", (run_id,)).fetchone()[0]))
