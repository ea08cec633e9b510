"""Looks up one report's findings in another."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

from cpuaudit.gate.workloads import WorkloadIndex
from cpuaudit.model.facts import rank
from cpuaudit.model.report import Finding, Host, Member

T = TypeVar("T")


class Seriousness(NamedTuple):
    """How bad a finding was."""

    rank: int
    waived: bool
    is_outage: bool

    def covers(self, finding: Finding) -> bool:
        """Return whether a finding is no more severe than this one was, and still has any waiver that it had."""
        is_worse = rank(finding.severity) < self.rank or (finding.is_outage and not self.is_outage)
        return not is_worse and (bool(finding.waiver) or not self.waived)


class SubjectIndex(Generic[T]):
    """Sets of values by what a finding is about: a workload anywhere in its system, or one host."""

    def __init__(self) -> None:
        self._of_workloads: WorkloadIndex[T] = WorkloadIndex()
        self._of_hosts: dict[Hashable, set[T]] = {}

    def add(self, host: Host, finding: Finding, value: T) -> None:
        if finding.pod:
            self._of_workloads.add((host.system, finding.rule, finding.container), finding, value)
        else:
            self._of_hosts.setdefault(_host_key(host, finding), set()).add(value)

    def find(self, host: Host, finding: Finding) -> set[T]:
        if finding.pod:
            return self._of_workloads.find((host.system, finding.rule, finding.container), finding)
        return self._of_hosts.get(_host_key(host, finding), set())


class FindingIndex:
    """How serious the findings of some hosts are: by their subjects, by their members, and by their rules."""

    def __init__(self, hosts: Iterable[Host]) -> None:
        self._of_subjects: SubjectIndex[Seriousness] = SubjectIndex()
        self._of_members: WorkloadIndex[Seriousness] = WorkloadIndex()
        self._of_any_host: dict[str, set[Seriousness]] = {}
        for host in hosts:
            for finding in host.findings:
                if finding.present:
                    self._add(host, finding)

    def _add(self, host: Host, finding: Finding) -> None:
        seriousness = Seriousness(
            rank(finding.severity), bool(finding.waiver) or finding.waiver_lapsed, finding.is_outage
        )
        self._of_subjects.add(host, finding, seriousness)
        if not finding.pod:
            self._of_any_host.setdefault(finding.rule, set()).add(seriousness)
        for member in finding.members:
            self._of_members.add(_member_scope(host, finding, member), member, seriousness)

    def same_subject(self, host: Host, finding: Finding) -> set[Seriousness]:
        """The seriousness of each finding of this rule about the same workload, or the same host."""
        return self._of_subjects.find(host, finding)

    def same_member(self, host: Host, finding: Finding, member: Member) -> set[Seriousness]:
        """The seriousness of each finding of this rule that covered one of a finding's members."""
        return self._of_members.find(_member_scope(host, finding, member), member)

    def on_any_host(self, finding: Finding) -> set[Seriousness]:
        return self._of_any_host.get(finding.rule, set())


def same_fault_and_subject(one: Finding, other: Finding) -> bool:
    """Return whether two findings of one host have the same cause in the same container, whatever their rules."""
    if not one.fault or one.fault != other.fault:
        return False
    return (one.namespace, one.workload, one.container) == (other.namespace, other.workload, other.container)


def _host_key(host: Host, finding: Finding) -> Hashable:
    return host.system, host.name, finding.rule, finding.container


def _member_scope(host: Host, finding: Finding, member: Member) -> Hashable:
    return host.system, finding.rule, member.container if member.namespace else member.name
