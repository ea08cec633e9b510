"""Replays kubelet's log in order, so that a later line overrules an earlier one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from cpuaudit.model.containers import ContainerIdentity
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers import REMEMBERED, kubelet_log, log_record
from cpuaudit.parsers.kubelet_log import ALLOCATIONS, Event, EventKind

_SIGNS_OF_A_START = (EventKind.STARTED, EventKind.NAMED, *ALLOCATIONS)


class Line(NamedTuple):
    """A log line, and what it reports."""

    event: Event
    evidence: Evidence


@dataclass
class Record:
    """What the log says of one container."""

    identity: ContainerIdentity
    kind: EventKind = EventKind.NAMED
    cpus: Fact[CpuSet] | None = None
    placed: Evidence | None = None
    removed: bool = False
    position: int = 0  # of its newest line, among all the log's


def key_of(identity: ContainerIdentity) -> tuple[str | None, ...]:
    if identity.pod_uid and identity.name:
        return (identity.pod_uid, identity.name)
    return (identity.id,) if identity.id else (identity.namespace, identity.pod, identity.name)


class History:
    """What kubelet's log says now about kubelet and about each container."""

    def __init__(self, logs: list[Item], *, pasted: bool) -> None:
        self.lines = _in_time_order(logs) if pasted else _in_file_order(logs)
        self.records: dict[tuple[str | None, ...], Record] = {}
        self.latest: dict[EventKind, Line] = {}
        self.refusal: Fact[str] | None = None
        self.pools: set[CpuSet] = set()
        self._allocating: ContainerIdentity | None = None
        whole_lists = {
            str(line.event.cpus) for line in self.lines if line.event.kind == EventKind.PLATFORM and line.event.cpus
        }
        for position, line in enumerate(self.lines):
            self._replay(self._without_cut_list(line, whole_lists), position)

    def cpus(self, kind: EventKind) -> Fact[CpuSet] | None:
        line = self.latest.get(kind)
        return Fact(line.event.cpus, line.evidence) if line and line.event.cpus is not None else None

    def detail(self, kind: EventKind) -> Fact[str] | None:
        line = self.latest.get(kind)
        return Fact(line.event.detail, line.evidence) if line and line.event.detail else None

    def record_of(self, pod_uid: str | None, name: str | None, container_id: str | None) -> Record | None:
        return self.records.get((pod_uid, name)) or self.records.get((container_id,))

    def isolated(self) -> Fact[CpuSet] | None:
        """The isolated CPUs that StarlingX's kubelet named at its start, or else handed out."""
        if listed := self.detail(EventKind.LAYOUT):
            return Fact(CpuSet.parse(listed.value), listed.evidence)
        given = [record.cpus for record in self.records.values() if record.kind == EventKind.ISOLATED and record.cpus]
        return Fact(CpuSet.union(each.value for each in given), given[0].evidence) if given else None

    @property
    def shows_a_start(self) -> bool:
        return any(kind in self.latest for kind in _SIGNS_OF_A_START)

    @property
    def host(self) -> str | None:
        return next(filter(None, (log_record.host_of(line.evidence.text) for line in reversed(self.lines))), None)

    def _without_cut_list(self, line: Line, whole_lists: set[str]) -> Line:
        """Drop a line's CPU list if it was cut.

        Every platform container gets the same list, so one that stops short of the others was cut.
        """
        if line.event.kind != EventKind.PLATFORM or not line.event.open_ended or not line.event.cpus:
            return line
        listed = str(line.event.cpus)
        if any(other != listed and other.startswith(listed) for other in whole_lists) and self._same_kubelet(line):
            return Line(line.event._replace(cpus=None), line.evidence)
        return line

    def _same_kubelet(self, line: Line) -> bool:
        """Return whether one kubelet process logged this line and the last. Its platform CPUs cannot change."""
        previous = self.latest.get(EventKind.PLATFORM)
        return previous is None or _pid(previous) == _pid(line)

    def _replay(self, line: Line, position: int) -> None:
        event = line.event
        if event.cpus is not None or event.detail or event.kind not in self.latest:
            self.latest[event.kind] = line
        if event.kind == EventKind.LAYOUT and event.cpus:
            self.latest[EventKind.RESERVED] = line
        if event.kind == EventKind.REFUSED:
            self.refusal = _better_refusal(self.refusal, line)
        elif event.kind in _SIGNS_OF_A_START:
            # "Starting" is logged on a refused start too, but the refusal follows within milliseconds.
            self.refusal = None
        if event.kind == EventKind.POOL and event.cpus is not None:
            self.pools.add(event.cpus)
        if event.kind == EventKind.KEPT:
            self._allocating = None
        if event.identity.name or event.identity.id:
            self._record(line, position)

    def _record(self, line: Line, position: int) -> None:
        event, identity = line.event, line.event.identity
        if event.kind == EventKind.NAMED and not identity.pod_uid and not identity.id:
            self._allocating = identity
            return
        # From 1.21 one line has the pod's name and a later one has its UID.
        if event.kind == EventKind.ENTRY and self._allocating and self._allocating.name == identity.name:
            identity = identity._replace(namespace=self._allocating.namespace, pod=self._allocating.pod)
            self._allocating = None
        record = self.records.setdefault(key_of(identity), Record(identity))
        record.identity, record.position = merged(identity, record.identity), position
        if event.kind == EventKind.REMOVED:
            record.removed = True
        elif event.kind in ALLOCATIONS or (event.kind == EventKind.ENTRY and record.kind not in ALLOCATIONS):
            if event.cpus is not None and (record.cpus is None or record.cpus.value != event.cpus):
                record.cpus, record.placed = Fact(event.cpus, line.evidence), line.evidence
            record.kind, record.removed, record.placed = event.kind, False, record.placed or line.evidence


@lru_cache(maxsize=REMEMBERED)
def merged(first: ContainerIdentity, second: ContainerIdentity) -> ContainerIdentity:
    """`first`, with what only `second` knows."""
    return ContainerIdentity(
        first.id or second.id,
        first.pod_uid or second.pod_uid,
        first.namespace or second.namespace,
        first.pod or second.pod,
        first.name or second.name,
        second.state if first.state == "unknown" else first.state,
        first.sandbox or second.sandbox,
        first.pid or second.pid,
        first.managed or second.managed,
        first.shares or second.shares,
        first.crio_requests or second.crio_requests,
    )


def _better_refusal(known: Fact[str] | None, line: Line) -> Fact[str]:
    """Return the refusal in this line. If the line gives no reason, keep the one before it."""
    return known if known and not line.event.detail else Fact(line.event.detail, line.evidence)


def _pid(line: Line) -> str | None:
    match = re.search(r"(\d+) \w+\.go:", line.evidence.text)
    return match[1] if match else None


def _lines(item: Item) -> list[Line]:
    parsed = ((kubelet_log.parse(text), number, text) for number, text in item.kept_lines())
    return [Line(event, Evidence(item.path, number, text)) for event, number, text in parsed if event]


def _in_file_order(logs: list[Item]) -> list[Line]:
    """Return the lines of a host's log files.

    Syslog can write one line to several files, so only one family of files is read: the one that goes on longest.
    """
    by_family: dict[str, list[Line]] = {}
    for item in oldest_first(logs):
        by_family.setdefault(re.split(r"[.-]", item.path.rpartition("/")[2])[0], []).extend(_lines(item))
    ranked = sorted(by_family, key=lambda family: family in ("syslog", "messages"))
    families = [by_family[family] for family in ranked if by_family[family]]
    ends = [_last_second(lines) for lines in families]
    keys = _sort_keys(ends) or _sort_keys([end and end[-14:].replace("T", " ") for end in ends])  # without the year
    return families[keys.index(max(keys)) if keys else 0] if families else []


def _last_second(lines: list[Line]) -> str | None:
    times = (log_record.time_of(line.evidence.text) for line in reversed(lines))
    return next((time.partition(".")[0] for time in times if time), None)


def oldest_first(logs: list[Item]) -> list[Item]:
    return sorted(logs, key=_age)


def _age(item: Item) -> tuple[int, int, str]:
    """A sort key for log files.

    Numbered rotations count backwards, dated ones forwards, and the current file is last.
    """
    name = item.path.rpartition("/")[2]
    number = re.search(r"\.(\d{1,4})(?:\.gz)?$", name)
    return (0 if re.search(r"\d", name) else 1, -int(number[1]) if number else 0, name)


def _in_time_order(logs: list[Item]) -> list[Line]:
    """The lines of a paste, by their times. A paste of `zgrep daemon.log*` has the newest file first."""
    lines = [line for item in oldest_first(logs) for line in _lines(item)]
    keys = _sort_keys([log_record.time_of(line.evidence.text) for line in lines])
    return [lines[index] for index in sorted(range(len(lines)), key=keys.__getitem__)] if keys else lines


def _sort_keys(times: list[str | None]) -> list[tuple[bool, str]]:
    """Return a sort key for each time, or no keys if the times cannot be compared."""
    known = list(filter(None, times))
    if len(known) < len(times) or len({"T" in time for time in known}) > 1:
        return []
    # klog has no year: January follows December.
    wraps = any(time.startswith("12-") for time in known)
    return [(wraps and time[2] == "-" and time < "07", time) for time in known]
