"""Kubelet's log, replayed in order, so that the newest word wins."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from cpuaudit.capture import Item
from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Evidence, Fact, Sighting
from cpuaudit.parsers import REMEMBERED, kubelet_log
from cpuaudit.parsers.kubelet_log import Event

_ALLOCATIONS = ("platform", "isolated", "guaranteed")


class Line(NamedTuple):
    event: Event
    evidence: Evidence


@dataclass
class Record:
    """What the log says of one container."""

    who: Sighting
    kind: str = "named"
    cpus: Fact[CpuSet] | None = None
    placed: Evidence | None = None
    removed: bool = False


def key_of(who: Sighting) -> tuple[str | None, ...]:
    if who.pod_uid and who.name:
        return (who.pod_uid, who.name)
    return (who.id,) if who.id else (who.namespace, who.pod, who.name)


class History:
    def __init__(self, logs: list[Item], *, pasted: bool) -> None:
        self.lines = _in_time_order(logs) if pasted else _in_file_order(logs)
        self.records: dict[tuple[str | None, ...], Record] = {}
        self.latest: dict[str, Line] = {}
        self.refusal: Evidence | None = None
        self.pools: set[CpuSet] = set()
        self._allocating: Sighting | None = None
        whole_lists = {str(line.event.cpus) for line in self.lines if line.event.kind == "platform" and line.event.cpus}
        for line in self.lines:
            self._replay(self._without_cut_list(line, whole_lists))

    def cpus(self, kind: str) -> Fact[CpuSet] | None:
        line = self.latest.get(kind)
        return Fact(line.event.cpus, line.evidence) if line and line.event.cpus is not None else None

    def detail(self, kind: str) -> Fact[str] | None:
        line = self.latest.get(kind)
        return Fact(line.event.detail, line.evidence) if line and line.event.detail else None

    def isolated(self) -> Fact[CpuSet] | None:
        """The isolated CPUs that StarlingX's kubelet named at its start, or else handed out."""
        if listed := self.detail("layout"):
            return Fact(CpuSet.parse(listed.value), listed.evidence)
        given = [record.cpus for record in self.records.values() if record.kind == "isolated" and record.cpus]
        return Fact(CpuSet.union(each.value for each in given), given[0].evidence) if given else None

    @property
    def host(self) -> str | None:
        return next(filter(None, (kubelet_log.host_of(line.evidence.text) for line in reversed(self.lines))), None)

    def _without_cut_list(self, line: Line, whole_lists: set[str]) -> Line:
        """Every platform container gets the same list, so one that stops short of the others was cut."""
        if line.event.kind != "platform" or not line.event.open_ended or not line.event.cpus:
            return line
        listed = str(line.event.cpus)
        if any(other != listed and other.startswith(listed) for other in whole_lists) and self._same_kubelet(line):
            return Line(line.event._replace(cpus=None), line.evidence)
        return line

    def _same_kubelet(self, line: Line) -> bool:
        """Only a restart can change the platform CPUs."""
        previous = self.latest.get("platform")
        return previous is None or _pid(previous) == _pid(line)

    def _replay(self, line: Line) -> None:
        event = line.event
        if event.cpus is not None or event.detail or event.kind not in self.latest:
            self.latest[event.kind] = line
        if event.kind == "layout" and event.cpus:
            self.latest["reserved"] = line
        if event.kind == "refused":
            self.refusal = line.evidence
        elif event.kind in ("started", "named", *_ALLOCATIONS):
            # "Starting" is logged on a refused start too, but the refusal follows within milliseconds.
            self.refusal = None
        if event.kind == "pool" and event.cpus is not None:
            self.pools.add(event.cpus)
        if event.kind == "kept":
            self._allocating = None
        if event.who.name or event.who.id:
            self._record(line)

    def _record(self, line: Line) -> None:
        event, who = line.event, line.event.who
        if event.kind == "named" and not who.pod_uid and not who.id:
            self._allocating = who
            return
        # From 1.21 one line has the pod's name and a later one has its UID.
        if event.kind == "entry" and self._allocating and self._allocating.name == who.name:
            who = who._replace(namespace=self._allocating.namespace, pod=self._allocating.pod)
            self._allocating = None
        record = self.records.setdefault(key_of(who), Record(who))
        record.who = merged(who, record.who)
        if event.kind == "removed":
            record.removed = True
        elif event.kind in _ALLOCATIONS or (event.kind == "entry" and record.kind not in _ALLOCATIONS):
            if event.cpus is not None and (record.cpus is None or record.cpus.value != event.cpus):
                record.cpus, record.placed = Fact(event.cpus, line.evidence), line.evidence
            record.kind, record.removed, record.placed = event.kind, False, record.placed or line.evidence


@lru_cache(maxsize=REMEMBERED)
def merged(first: Sighting, second: Sighting) -> Sighting:
    """`first`, with what only `second` knows."""
    return Sighting(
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
    )


def _pid(line: Line) -> str | None:
    match = re.search(r"(\d+) \w+\.go:", line.evidence.text)
    return match[1] if match else None


def _lines(item: Item) -> list[Line]:
    parsed = ((kubelet_log.parse(text), number, text) for number, text in item.kept_lines())
    return [Line(event, Evidence(item.path, number, text)) for event, number, text in parsed if event]


def _in_file_order(logs: list[Item]) -> list[Line]:
    """Syslog can write one line to several files, so only the first kind of file with any is read."""
    by_family: dict[str, list[Line]] = {}
    for item in oldest_first(logs):
        by_family.setdefault(re.split(r"[.-]", item.path.rpartition("/")[2])[0], []).extend(_lines(item))
    ranked = sorted(by_family, key=lambda family: family in ("syslog", "messages"))
    return next((by_family[family] for family in ranked if by_family[family]), [])


def oldest_first(logs: list[Item]) -> list[Item]:
    return sorted(logs, key=_age)


def _age(item: Item) -> tuple[int, int, str]:
    """Numbered rotations count backwards, dated ones forwards, and the current file is last."""
    name = item.path.rpartition("/")[2]
    number = re.search(r"\.(\d{1,4})(?:\.gz)?$", name)
    return (0 if re.search(r"\d", name) else 1, -int(number[1]) if number else 0, name)


def _in_time_order(logs: list[Item]) -> list[Line]:
    """A paste of `zgrep daemon.log*` has the newest file first."""
    lines = [line for item in oldest_first(logs) for line in _lines(item)]
    times = [kubelet_log.time_of(line.evidence.text) or "" for line in lines]
    if not all(times) or len({"T" in time for time in times}) > 1:
        return lines
    # klog has no year: January follows December.
    wraps = any(time.startswith("12-") for time in times)
    keys = [(wraps and time[2] == "-" and time < "07", time) for time in times]
    return [lines[index] for index in sorted(range(len(lines)), key=keys.__getitem__)]
