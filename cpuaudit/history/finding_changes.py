"""Keeps the table `findings`: when each began and ended on each host, and how."""

from __future__ import annotations

import sqlite3
from dataclasses import replace
from functools import cached_property
from sqlite3 import Row
from typing import Any

from cpuaudit.gate.finding_index import SubjectIndex, same_fault_and_subject
from cpuaudit.gate.present import PresentByHost
from cpuaudit.history import readings, store
from cpuaudit.history.outlines import Outline, Outlines
from cpuaudit.history.readings import Moment
from cpuaudit.model.facts import rank
from cpuaudit.model.history import Beginning
from cpuaudit.model.report import Finding, Host
from cpuaudit.rules import faults
from cpuaudit.text import printable

_Stretch = dict[str, Any]  # a row of the table


def end_all(db: sqlite3.Connection, moment: Moment) -> None:
    """End the findings of a host that has left."""
    query = "UPDATE findings SET ended_at = ?, ended_run = ?, outcome = 'removed' WHERE host = ? AND ended_at IS NULL"
    db.execute(query, (moment.time, moment.run, moment.host))


class Night:
    """One run's readings of one system. Like the gate, it follows a workload from host to host."""

    def __init__(self, db: sqlite3.Connection, outlines: Outlines, rows: list[Row]) -> None:
        self._db, self._outlines = db, outlines
        self._readings = {each["host"]: each for each in rows}
        self._read = {host: outlines.get(each["outline"]) for host, each in self._readings.items() if each["outline"]}
        self._open = {host: self._stretches(host, "ended_at IS NULL") for host in self._readings}
        self._ended: dict[str, SubjectIndex[str]] = {}  # by rule

    def apply(self) -> None:
        for host, outline in self._read.items():
            self._carry_on_or_end(self._readings[host], outline)
        for host, outline in self._read.items():
            for key in outline.findings.keys() - {stretch["key"] for stretch in self._open[host]}:
                self._begin(self._readings[host], key, outline)

    def _carry_on_or_end(self, reading: Row, outline: Outline) -> None:
        host, time = reading["host"], reading["taken_at"]
        seen = [(time, host, each["key"]) for each in self._open[host] if each["key"] in outline.findings]
        self._db.executemany("UPDATE findings SET last_seen = ? WHERE host = ? AND ended_at IS NULL AND key = ?", seen)
        for stretch in (each for each in self._open[host] if each["key"] not in outline.findings):
            old, finding = self._finding_of(stretch)
            outcome = self._present.fate_of(finding, old, self._hosts[host])
            # Evidence that is judged again, as by another policy, shows no fix.
            is_the_same_evidence = reading["is_dated"] and stretch["last_seen"] == time and outcome != "changed"
            if outcome != "unchecked" and not is_the_same_evidence:
                stretch.update(ended_at=time, ended_run=reading["run"], outcome=outcome)
                store.insert(self._db, "findings", stretch)

    def _begin(self, reading: Row, key: str, outline: Outline) -> None:
        finding = outline.findings[key]
        began, first_seen, returned_after = self._origin_of(finding, reading)
        texts = {
            "id": finding.id,
            "namespace": finding.namespace,
            "workload": finding.workload,
            "container": finding.container,
            "fault": finding.fault,
            "title": faults.remedy_for(outline.host, finding).title,
        }
        stretch = {
            **{column: text and printable(text) for column, text in texts.items()},
            "host": reading["host"],
            "since": reading["taken_at"],
            "since_run": reading["run"],
            "key": key,
            "outline": reading["outline"],
            "rule": finding.rule,
            "severity": finding.severity,
            "waived": bool(finding.waiver),
            "began": began,
            "first_seen": first_seen,
            "returned_after": returned_after,
            "last_seen": reading["taken_at"],
        }
        store.insert(self._db, "findings", stretch)

    def _origin_of(self, finding: Finding, reading: Row) -> tuple[Beginning, str, str | None]:
        """Return how a finding came to be on a host, since when it has been open, and when it had ended before."""
        host, time = _named(self._read[reading["host"]].host, reading["host"]), reading["taken_at"]
        of_its_rule = [self._all_open[position] for position in self._open_before.find(host, finding)]
        if alike := of_its_rule + self._taken_over_by(finding, reading["host"]):
            oldest = min(alike, key=lambda stretch: stretch["first_seen"])
            return _how_it_goes_on(finding, reading["host"], alike), oldest["first_seen"], oldest["returned_after"]
        if ended := self._ended_before(finding.rule).find(host, finding):
            return "returned", time, max(ended)
        before = next(readings.before(self._db, Moment.of(reading)), None)
        was_not_there = before and self._outlines.get(before["outline"]).host.would_show(finding)
        return "new" if was_not_there else "found", time, None

    def _taken_over_by(self, finding: Finding, host: int) -> list[_Stretch]:
        """Return the findings that go on as this one tonight, although another rule may have reported them."""
        changed = (stretch for stretch in self._open[host] if stretch["outcome"] == "changed")
        return [stretch for stretch in changed if same_fault_and_subject(self._finding_of(stretch)[1], finding)]

    def _stretches(self, host: int, condition: str, *values: object) -> list[_Stretch]:
        rows = self._db.execute(f"SELECT * FROM findings WHERE host = ? AND {condition}", (host, *values))
        return [dict(zip(row.keys(), row)) for row in rows]

    def _finding_of(self, stretch: _Stretch) -> tuple[Host, Finding]:
        outline = self._outlines.get(stretch["outline"])
        return _named(outline.host, stretch["host"]), outline.findings[stretch["key"]]

    def _ended_before(self, rule: str) -> SubjectIndex[str]:
        """Return the times at which these hosts' findings of a rule ended."""
        if rule not in self._ended:
            self._ended[rule] = SubjectIndex()
            for host in self._readings:
                for stretch in self._stretches(host, "rule = ? AND outcome IN ('fixed', 'removed')", rule):
                    self._ended[rule].add(*self._finding_of(stretch), stretch["ended_at"])
        return self._ended[rule]

    # On most nights no finding begins or ends, and none of these is needed.

    @cached_property
    def _all_open(self) -> list[_Stretch]:
        return [stretch for stretches in self._open.values() for stretch in stretches]

    @cached_property
    def _open_before(self) -> SubjectIndex[int]:
        """The position in `_all_open` of each finding that was open before this night."""
        index: SubjectIndex[int] = SubjectIndex()
        for position, stretch in enumerate(self._all_open):
            index.add(*self._finding_of(stretch), position)
        return index

    @cached_property
    def _hosts(self) -> dict[int, Host]:
        return {host: _named(self._outlines.host_of(reading), host) for host, reading in self._readings.items()}

    @cached_property
    def _present(self) -> PresentByHost:
        return PresentByHost(list(self._hosts.values()))


def _named(host: Host, host_id: int) -> Host:
    """Name a host by its ID, so that its findings match even if its label has changed."""
    return replace(host, system=None, name=str(host_id))


def _how_it_goes_on(finding: Finding, host: int, before: list[_Stretch]) -> Beginning:
    """Say how a finding differs from the open ones about the same workload or host."""
    own = [stretch for stretch in before if stretch["host"] == host]
    if not own:
        return "moved" if any(stretch["outcome"] == "moved" for stretch in before) else "spread"
    if all(stretch["waived"] != bool(finding.waiver) for stretch in own):
        return "waived" if finding.waiver else "no longer waived"
    worst = min(rank(stretch["severity"]) for stretch in own)
    if rank(finding.severity) == worst:
        return "changed"
    return "worse" if rank(finding.severity) < worst else "milder"
