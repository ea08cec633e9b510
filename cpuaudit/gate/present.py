"""Says what became of an earlier finding: is it still there, fixed, removed with its pod, or unchecked?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Literal, cast

from cpuaudit.gate.finding_index import FindingIndex, same_fault_and_subject
from cpuaudit.gate.workloads import WorkloadIndex
from cpuaudit.model.report import Change, ContainerResult, Finding, Host, Member
from cpuaudit.text import grouped


class Present:
    """What the new scan has: its findings, and the workloads that run."""

    def __init__(self, hosts: list[Host]) -> None:
        self._hosts = hosts

    @cached_property
    def _findings(self) -> FindingIndex:
        return FindingIndex(self._hosts)

    @cached_property
    def _containers(self) -> WorkloadIndex[tuple[str | None, bool]]:
        """For each workload, its containers' names, and whether each runs. A Pending pod has no names."""
        index: WorkloadIndex[tuple[str | None, bool]] = WorkloadIndex()
        for host in self._hosts:
            for pod in pods_on(host):
                for each in pod:
                    index.add(host.system, pod[0], (each.container, each.state != "exited"))
            for pending in host.pending_pods:
                index.add(host.system, pending, (None, False))
        return index

    def lacking(self, old: Host, now: Host | None) -> Iterator[Finding]:
        """Yield the findings of a baseline's host that the new scan does not have."""
        renamed = replace(old, name=now.name) if now else old
        return (each for each in old.findings if not self._findings.same_subject(renamed, each))

    def change_of(self, finding: Finding, old: Host, now: Host) -> Change:
        """Say what became of a finding that only the baseline has."""
        if now.status == "gone":
            return "removed"
        if not now.would_show(finding):
            return "unchecked"
        if not finding.pod:
            return "fixed"
        found = self._containers.find(old.system, finding) or self._containers.find_namesake(old.system, finding)
        # The fault of a container that was running shows only in one that runs.
        if finding.container and placement_in(old, finding):
            found = {(name, runs) for name, runs in found if name in (finding.container, None)}
        if not found:
            return "removed"
        return "fixed" if any(runs for _, runs in found) else "unchecked"


class PresentByHost(Present):
    """The same for a history, which keeps each host's findings open until it is sure that they have ended there."""

    def __init__(self, hosts: list[Host]) -> None:
        super().__init__(hosts)
        self._by_system = {alike[0].system: alike for alike in grouped(hosts, lambda host: host.system)}
        self._on_each_host: dict[int, Present] = {}

    def lacking(self, old: Host, now: Host | None) -> Iterator[Finding]:
        return (each for each in old.findings if not now or self.fate_of(each, old, now) not in ("changed", "moved"))

    def change_of(self, finding: Finding, old: Host, now: Host) -> Change:
        return cast(Change, self.fate_of(finding, old, now))

    def fate_of(self, finding: Finding, old: Host, now: Host) -> Change | Literal["changed", "moved"]:
        """Say what became of a finding on its host. It is `changed` if it is still there, in whatever form."""
        if self._alone(now)._findings.same_subject(now, finding):
            return "changed"
        on_its_host = self._alone(now).change_of(finding, old, now)
        if on_its_host == "fixed" and _rules_that_report(finding, now) - _rules_that_report(finding, old):
            return "changed"  # another rule has taken it over, as after an upgrade of the host
        if on_its_host != "removed" or now.status == "gone":
            return on_its_host
        if self._findings.same_subject(old, finding):
            return "moved"
        neighbours = self._by_system.get(old.system, ())
        if any(each.status in ("failed", "partial") and not each.would_show(finding) for each in neighbours):
            return "unchecked"  # its pod may have gone to that host
        return super().change_of(finding, old, now)

    def _alone(self, host: Host) -> Present:
        if id(host) not in self._on_each_host:
            self._on_each_host[id(host)] = Present([replace(host, pending_pods=tuple(waiting_on(host)))])
        return self._on_each_host[id(host)]


def _rules_that_report(finding: Finding, host: Host) -> set[str]:
    return {each.rule for each in host.findings if same_fault_and_subject(each, finding)}


def waiting_on(host: Host) -> Iterator[Member]:
    """Yield the pods that are to run: Pending ones, and those with a container that holds CPUs between two restarts."""
    yield from host.pending_pods
    for each in host.containers:
        if each.state == "exited" and each.assigned and each.pod and each.workload_kind not in ("Job", "CronJob"):
            yield Member(each.pod, each.namespace, each.workload, each.workload_kind, each.workload_guessed, each.pod)


def placement_in(host: Host, finding: Finding) -> set[tuple[object, ...]]:
    """The pod's UID and the CPUs of a finding's container, on some host."""
    names = (finding.namespace, finding.pod, finding.container)
    return {
        (each.pod_uid, each.assigned, each.cgroup)
        for each in host.containers
        if (each.namespace, each.pod, each.container) == names and each.state != "exited"
    }


def pods_on(host: Host) -> Iterator[list[ContainerResult]]:
    """Group the containers of a host by pod. Pods that are unnamed, or have wholly exited, are left out."""
    pods: dict[tuple[str | None, ...], list[ContainerResult]] = {}
    for each in host.containers:
        if each.namespace:
            pods.setdefault((each.namespace, each.pod, each.pod_uid), []).append(each)
    return (pod for pod in pods.values() if any(each.state != "exited" for each in pod))
