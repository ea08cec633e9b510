"""Says what became of an earlier finding: is it still there, fixed, removed with its pod, or unchecked?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cpuaudit.gate.finding_index import FindingIndex
from cpuaudit.gate.workloads import WorkloadIndex
from cpuaudit.model.report import Change, ContainerResult, Finding, Host


class Present:
    """What the new scan has: its findings, and the workloads that run."""

    def __init__(self, hosts: list[Host]) -> None:
        self._findings = FindingIndex(hosts)
        # For each workload, its containers' names, and whether each runs. A Pending pod has no names.
        self._containers: WorkloadIndex[tuple[str | None, bool]] = WorkloadIndex()
        for host in hosts:
            for pod in pods_on(host):
                for each in pod:
                    self._containers.add(host.system, pod[0], (each.container, each.state != "exited"))
            for pending in host.pending_pods:
                self._containers.add(host.system, pending, (None, False))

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
