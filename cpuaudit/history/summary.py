"""Answers `cpuaudit history` from the tables."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import NamedTuple

from cpuaudit.history import store
from cpuaudit.history.host_changes import PRESENCE
from cpuaudit.model import identity
from cpuaudit.model.facts import Severity, rank
from cpuaudit.model.faults import stable_id
from cpuaudit.model.history import Day, DaysChange, HistorySummary, HostRecord, OpenFault, OpenFinding, SettingChange
from cpuaudit.render.view.ages import as_it_began, change_in_words
from cpuaudit.text import count, grouped, in_natural_order, natural

SCHEMA = 1
_KINDS = (  # in the order in which one day's are listed
    *("new", "returned", "spread", "worse", "no longer waived", "found", "milder", "waived", "fixed", "removed"),
    *("setting", "went away", "came back", "first read", "gone"),
)


class _Stretch(NamedTuple):
    """A row of the table `findings`."""

    host: int
    id: str
    rule: str
    namespace: str | None
    workload: str | None
    container: str | None
    severity: Severity
    waived: int
    fault: str
    title: str
    began: str
    since: str
    first_seen: str
    last_seen: str
    returned_after: str | None
    ended_at: str | None
    outcome: str | None


class _Change(NamedTuple):
    """A row of the table `changes`."""

    host: int
    taken_at: str
    what: str
    before: str | None
    after: str

    @property
    def in_words(self) -> str:
        return change_in_words(SettingChange(self.taken_at, self.what, self.before or "", self.after))


def of(path: str, since: str | None) -> HistorySummary:
    """Sum up a history. `since` is the first day of the period for the changes and the trend."""
    start = since or ""
    with store.reading(path) as db:
        db.row_factory = None
        labels = dict(db.execute("SELECT id, label FROM hosts WHERE NOT is_alias"))
        stretches = _stretches(db, start)
        query = f"SELECT {', '.join(_Change._fields)} FROM changes ORDER BY taken_at, run"
        changes = [each for each in map(_Change._make, db.execute(query)) if each.host in labels]
        presence = {each.host: each.after for each in changes if each.what == PRESENCE}
        hosts, hosts_read = _hosts(db, presence), dict(db.execute("SELECT day, hosts_read FROM days"))
        runs, last_run = db.execute(
            "SELECT total(taken_at >= ?), max(taken_at) FROM runs WHERE verdict NOTNULL", (start,)
        ).fetchone()
        (undated,) = db.execute("SELECT count(*) FROM readings WHERE outline AND NOT is_dated").fetchone()
    serious = [each for each in stretches if each.severity != "info"]
    names, still_open = _Names(labels), [each for each in serious if each.ended_at is None]
    still_open.sort(key=lambda each: (names.order[each.host], each.rule, each.id, each.fault, each.since))
    return HistorySummary(
        schema=SCHEMA,
        since=since,
        runs=int(runs),
        last_run=last_run,
        faults=_open_faults(still_open, changes, presence, names),
        findings=[_open_finding(each, labels) for each in still_open],
        changes=_changes_by_day(stretches, changes, start, names),
        hosts=hosts,
        trend=[day for day in _trend(serious, changes, hosts_read) if day.day >= start],
        notes=list(_notes(undated, last_run)),
    )


def _notes(undated: int, last_run: str | None) -> Iterator[str]:
    if undated:
        yield f"the evidence of {count(undated, 'reading')} had no date, so the time of its scan stands in"
    if identity.is_newer(last_run, datetime.now(timezone.utc).isoformat()):
        yield f"a reading is dated {last_run}, in the future, so it hides what its host's later scans have found"


class _Names:
    """The hosts' labels by their IDs, and their natural order."""

    def __init__(self, labels: dict[int, str]) -> None:
        self.labels = labels
        self.order = {host: place for place, host in enumerate(sorted(labels, key=lambda host: natural(labels[host])))}

    def of(self, hosts: Iterable[int]) -> list[str]:
        return [self.labels[host] for host in sorted(set(hosts), key=self.order.__getitem__)]


def _stretches(db: sqlite3.Connection, start: str) -> list[_Stretch]:
    """Return the errors and warnings that are open, or were in the period, and those that turned into info."""
    query = f"""
        SELECT {", ".join(_Stretch._fields)} FROM findings
        WHERE (severity != 'info' OR began = 'milder') AND (ended_at IS NULL OR ended_at >= ?)"""
    stretches = list(map(_Stretch._make, db.execute(query, (start,))))
    if all(each.fault for each in stretches):
        return stretches
    # Release 1.1 named no causes. Without those of later runs, an upgrade of cpuaudit would look like fewer faults.
    causes = {(each.rule, each.namespace, each.workload): (each.fault, each.title) for each in stretches if each.fault}

    def with_a_cause(stretch: _Stretch) -> _Stretch:
        subject = (stretch.rule, stretch.namespace, stretch.workload)
        fault, title = causes.get(subject) or (stable_id(*subject), stretch.title)
        return stretch._replace(fault=fault, title=title)

    return [each if each.fault else with_a_cause(each) for each in stretches]


def _hosts(db: sqlite3.Connection, presence: dict[int, str]) -> list[HostRecord]:
    records = []
    for host, label, system, last_read in db.execute(
        "SELECT id, label, system, last_read FROM hosts WHERE NOT is_alias"
    ):
        query = "SELECT taken_at, status, cause FROM readings WHERE host = ? ORDER BY taken_at DESC, run DESC"
        records.append(HostRecord(label, system, presence[host], last_read, *db.execute(query, (host,)).fetchone()))
    return sorted(records, key=lambda each: (each.presence == "gone", (each.last_read or "")[:10], natural(each.host)))


def _open_faults(
    stretches: list[_Stretch], changes: list[_Change], presence: dict[int, str], names: _Names
) -> list[OpenFault]:
    settings: dict[tuple[int, str], list[str]] = {}  # the changes that each reading of a host showed
    for change in changes:
        if change.what != PRESENCE and change.before:
            settings.setdefault((change.host, change.taken_at), []).append(change.in_words)
    by_fault = grouped(stretches, lambda each: (each.fault, each.waived))
    found = (_open_fault(alike, settings, presence, names) for alike in by_fault)
    return sorted(found, key=lambda each: (each.waived, rank(each.severity), each.first_seen, each.id))


def _open_fault(
    stretches: list[_Stretch], settings: dict[tuple[int, str], list[str]], presence: dict[int, str], names: _Names
) -> OpenFault:
    hosts, returns = {each.host for each in stretches}, [each.returned_after for each in stretches]
    began_with = (
        (change, names.labels[each.host])
        for each in stretches
        for change in settings.get((each.host, each.first_seen), ())
    )
    return OpenFault(
        id=stretches[0].fault,
        title=max((each.since, each.title) for each in stretches)[1],
        severity=min({each.severity for each in stretches}, key=rank),
        waived=bool(stretches[0].waived),
        first_seen=min(each.first_seen for each in stretches),
        last_seen=max(each.last_seen for each in stretches),
        returned_after=max(filter(None, returns)) if all(returns) else None,
        findings=len(stretches),
        workloads=in_natural_order({f"{each.namespace}/{each.workload}" for each in stretches if each.workload}),
        hosts=names.of(hosts),
        hosts_away=names.of(host for host in hosts if presence[host] != "read"),
        began_with=as_it_began(began_with, len(hosts)),
    )


def _open_finding(row: _Stretch, labels: dict[int, str]) -> OpenFinding:
    what = (row.id, row.fault, row.rule, row.severity, bool(row.waived), row.namespace, row.workload, row.container)
    return OpenFinding(labels[row.host], *what, row.first_seen, row.last_seen, row.returned_after)


def _changes_by_day(stretches: list[_Stretch], changes: list[_Change], start: str, names: _Names) -> list[DaysChange]:
    hosts: dict[tuple[str, str, str | None, str | None], set[int]] = {}
    for host, time, kind, fault, title in _happenings(stretches, changes):
        if time >= start and kind in _KINDS:
            hosts.setdefault((time[:10], kind, fault, title), set()).add(host)
    found = [DaysChange(*what, names.of(where)) for what, where in hosts.items()]
    found.sort(key=lambda each: (_KINDS.index(each.kind), each.title or "", each.fault or ""))
    return sorted(found, key=lambda each: each.day, reverse=True)


def _happenings(
    stretches: list[_Stretch], changes: list[_Change]
) -> Iterator[tuple[int, str, str, str | None, str | None]]:
    """Yield the host, time, kind, fault and title of all that began, ended or changed."""
    for stretch in stretches:
        yield stretch.host, stretch.since, stretch.began, stretch.fault, stretch.title
        if stretch.ended_at and stretch.outcome:
            yield stretch.host, stretch.ended_at, stretch.outcome, stretch.fault, stretch.title
    for change in changes:
        if change.what == PRESENCE:
            yield change.host, change.taken_at, _presence_in_words(change), None, None
        elif change.before:
            yield change.host, change.taken_at, "setting", None, change.in_words


def _presence_in_words(change: _Change) -> str:
    if change.after == "read":
        return "came back" if change.before in ("away", "gone") else "first read"
    return "went away" if change.after == "away" else change.after


def _trend(stretches: list[_Stretch], changes: list[_Change], hosts_read: dict[str, int]) -> Iterator[Day]:
    """Yield each day's counts. Only a reading ends a finding, so a host that is not read lowers none of them."""
    steps: dict[str, list[tuple[_Stretch, int]]] = {}
    for stretch in stretches:
        steps.setdefault(stretch.since[:10], []).append((stretch, 1))
        if stretch.ended_at:
            steps.setdefault(stretch.ended_at[:10], []).append((stretch, -1))
    arrivals: Counter[str] = Counter()
    for change in (each for each in changes if each.what == PRESENCE):
        arrivals[change.taken_at[:10]] += (change.after != "gone") - (change.before not in (None, "gone"))
    by_fault, by_host, hosts, waived = Counter[str](), Counter[int](), 0, 0
    for day in sorted({*hosts_read, *steps, *arrivals}):
        hosts += arrivals[day]
        for stretch, step in steps.get(day, ()):
            if stretch.waived:
                waived += step
            else:
                by_fault[stretch.fault] += step
                by_host[stretch.host] += step
        by_fault, by_host = +by_fault, +by_host  # without those that have come down to zero
        if day in hosts_read:
            yield Day(day, hosts, hosts_read[day], len(by_fault), len(by_host), sum(by_host.values()), waived)
