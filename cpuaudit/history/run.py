"""A result as the history takes it: with a time for each host, and a digest by which it is known again."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timezone
from enum import Enum, auto
from functools import cached_property

from cpuaudit.errors import UsageError
from cpuaudit.gate.baseline import is_of_the_scan
from cpuaudit.model.faults import stable_id
from cpuaudit.model.method import LIVE_METHODS
from cpuaudit.model.report import Host, Report
from cpuaudit.rules.verdict import decide
from cpuaudit.text import printable


class Origin(Enum):
    """How a result came to the history. That decides whether it can be a run that is recorded already."""

    SCANNED = auto()  # just now
    CHECKED = auto()  # a saved result, taken for tonight's
    IMPORTED = auto()  # a saved result, of any age
    RETIRED = auto()  # no scan, but the word that some hosts are out of service


@dataclass(frozen=True)
class Run:
    """One result to record."""

    report: Report
    undated_at: str  # the time for evidence that has none, such as a folder's
    origin: Origin

    def __post_init__(self) -> None:
        if self.report.plan:
            raise UsageError("a plan shows hosts as they would be, so it has no place in a history; drop --history")
        if not self.report.has_whole_hosts:
            raise UsageError(
                "the result was cut down by -n or --fault, so the findings that it lacks would look fixed; "
                "give the history the whole result"
            )

    @staticmethod
    def of(report: Report, origin: Origin, path: str = "") -> Run:
        """Take a result. Its undated evidence counts as read when its file was written, or with no file, now."""
        written = os.path.getmtime(path) if os.path.isfile(path) else time.time()
        return Run(report, datetime.fromtimestamp(written, timezone.utc).isoformat(timespec="seconds"), origin)

    @cached_property
    def _identifying_hosts(self) -> list[Host]:
        """The hosts that were read, or all if none was. `check` rewrites the others, so they cannot identify a run."""
        return [host for host in self.report.hosts if host.was_read] or self.report.hosts

    def is_duplicate_of(self, recorded_time: str) -> bool:
        """Given the time of a recorded run with the same digest, return whether this is that run again."""
        is_dated = all(map(_known_time, self._identifying_hosts))
        if self.origin in (Origin.SCANNED, Origin.RETIRED):  # of what is scanned, only dated files stay the same
            return is_dated and not any(host.method in LIVE_METHODS for host in self._identifying_hosts)
        if self.origin is Origin.IMPORTED and not is_dated:  # a copy of its file would have another time
            return True
        return recorded_time == self.taken_at

    @cached_property
    def taken_at(self) -> str:
        return max((_known_time(host) or self.undated_at for host in self._identifying_hosts), default=self.undated_at)

    def time_of(self, host: Host) -> str:
        """Return the time under which a host is recorded."""
        return _known_time(host) or (self.undated_at if host.was_read else self.taken_at)

    @cached_property
    def digest(self) -> str:
        """What was read and found. It is the same whichever command, policy or date gave the verdict."""
        return stable_id(*sorted(map(_digest_of, self._identifying_hosts)))

    def found_by(self, host: Host) -> str | None:
        """Return the target or the options that led to a host. A part of a result leaves out what else they led to."""
        if self.report.systems or not host.was_read:
            return None
        if host.method not in LIVE_METHODS:
            return printable(host.source.rstrip("/"))
        rescan = (self.report.rescans or {}).get(host.label)
        return printable(rescan.found_by) if rescan and rescan.found_by else None

    def nodes_of(self, host: Host) -> tuple[str, ...]:
        """Return the nodes that the API of a host's cluster listed."""
        return tuple(sorted((self.report.api_nodes or {}).get(host.system or "", ())))

    @cached_property
    def on_its_day(self) -> Report:
        """The result with the waivers that held when it was scanned, although they may have expired since."""
        if any(finding.waiver_lapsed for finding in self.report.findings):
            return decide(self.report, today=date.fromisoformat(self.taken_at[:10]))
        return self.report


def own_time(host: Host) -> str | None:
    """Return a host's `taken_at` in a form that sorts as text, or None if it has none."""
    return _sortable(host.taken_at or "")


def _sortable(text: str) -> str | None:
    """Write an ISO time in UTC. A bundle's time has no zone, and a sosreport's is only a day, so those stay so."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
        if len(text) <= len("2027-01-01"):
            return moment.date().isoformat()
        return (moment.astimezone(timezone.utc) if moment.tzinfo else moment).isoformat(timespec="seconds")
    return None


def _known_time(host: Host) -> str | None:
    """Return a host's own time, or else the one under which it has been recorded before."""
    return own_time(host) or (_sortable(host.history.recorded_as) if host.history else None)


def _digest_of(host: Host) -> str:
    findings = sorted(each.id for each in host.findings if is_of_the_scan(each))
    containers = (each.id for each in host.containers)
    return stable_id(host.label, host.source, host.status, own_time(host), str(host.cpus), *findings, *containers)
