"""What a history adds to a result, and what `cpuaudit history` says. The fields are the JSON's keys."""

from dataclasses import dataclass
from typing import Literal, Optional

from cpuaudit.model.facts import Severity

# How a finding came to be on a host in its present form. docs/history.md explains each.
Beginning = Literal[
    "new", "found", "returned", "spread", "moved", "worse", "milder", "waived", "no longer waived", "changed"
]


@dataclass(frozen=True)
class SettingChange:
    """A host's setting that one reading showed to have changed."""

    taken_at: str
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class HostHistory:
    """What the history knew of one host of a run."""

    recorded_as: str  # its `taken_at`, or the time that stands in for that
    last_read: Optional[str]  # before this run
    was_away: bool  # the attempt before this one did not read it
    changes: tuple[SettingChange, ...]  # on the nights on which its findings began


@dataclass(frozen=True)
class OpenFault:
    """A fault that has not been seen to end."""

    id: str
    title: str
    severity: Severity
    waived: bool
    first_seen: str
    last_seen: str
    returned_after: Optional[str]  # when it had last ended, if it has returned on every host that has it
    findings: int
    workloads: list[str]
    hosts: list[str]
    hosts_away: list[str]  # those of them that the last attempt did not read
    began_with: list[str]  # changes to those hosts' settings, on the nights on which it began


@dataclass(frozen=True)
class OpenFinding:
    """One workload's or host's part in an open fault."""

    host: str
    id: str
    fault: str
    rule: str
    severity: Severity
    waived: bool
    namespace: Optional[str]
    workload: Optional[str]
    container: Optional[str]
    first_seen: str
    last_seen: str
    returned_after: Optional[str]


@dataclass(frozen=True)
class DaysChange:
    """One thing that happened on one day, on any number of hosts."""

    day: str
    kind: str
    fault: Optional[str]
    title: Optional[str]  # the fault's, or how a setting changed
    hosts: list[str]


@dataclass(frozen=True)
class HostRecord:
    """When a host was last read, and how the last attempt went."""

    host: str
    system: Optional[str]
    presence: str  # read, away, never read or gone
    last_read: Optional[str]
    last_tried: str
    status: str
    cause: Optional[str]


@dataclass(frozen=True)
class Day:
    """The fleet at the end of a day. A host that was not read counts with the findings that it last had."""

    day: str
    hosts: int
    hosts_read: int
    faults: int
    hosts_with_faults: int
    findings: int
    waived: int


@dataclass(frozen=True)
class HistorySummary:
    """What is open and since when, what changed in a period, when each host was read, and the trend."""

    schema: int
    since: Optional[str]  # the period's first day; None for the whole history
    runs: int  # in the period
    last_run: Optional[str]
    faults: list[OpenFault]  # the worst first, and then the oldest
    findings: list[OpenFinding]
    changes: list[DaysChange]  # the latest first
    hosts: list[HostRecord]  # the one that has not been read for longest first
    trend: list[Day]  # each day of the period on which a host was read or tried
    notes: list[str]
