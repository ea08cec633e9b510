"""What a node can still offer to pinned pods. The allocator says what kubelet would admit."""

from __future__ import annotations

from dataclasses import dataclass

from cpuaudit.allocator import Allocator, Demand
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import Pod
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import Host
from cpuaudit.parsers.kube import Cluster


@dataclass(frozen=True)
class Supply:
    """What one node can still offer to pinned pods."""

    host: Host
    distribution: Distribution
    allocator: Allocator
    closed_because: str | None

    @property
    def free_exclusive(self) -> CpuSet:
        return self.host.cpus.free or NO_CPUS

    @property
    def why_unknown(self) -> str | None:
        """Why it is unknown which pods kubelet would admit."""
        unknown = self.allocator.by_count().behaviour.unknown
        return unknown.reason if unknown and not self.closed_because else None

    def largest_pod(self, within: CpuSet | None = None) -> int | None:
        return 0 if self.closed_because else self.allocator.largest_pod(within)

    def fits(self, pod: Pod, cluster: Cluster) -> bool | None:
        """Return whether kubelet would admit a pod that is waiting. None if that is unknown."""
        if self.closed_because:
            return False
        allocator = self.allocator.by_count()
        if pod.node == self.host.node_name and not pod.finished:  # its requests are counted already
            allocator = allocator.release(NO_CPUS, requests=pod.requests)
        admission = allocator.admit(Demand.of(pod, self.distribution, cluster.namespace_labels.get(pod.namespace)))
        return None if admission.why_unknown else admission.is_admitted


def is_supply_known(host: Host) -> bool:
    return host.cpus.free is not None or host.cpu_manager_policy == "none"


def why_closed(host: Host, cluster: Cluster) -> str | None:
    """Say why a node offers nothing to pinned pods, whatever is free on it."""
    node = cluster.nodes.get(host.node_name or "")
    reasons = {
        "kubelet is down": any(finding.is_outage for finding in host.findings),
        "being removed": node and node.being_removed,
        "cordoned": node and node.cordoned,
        "policy none": host.cpu_manager_policy == "none",
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
