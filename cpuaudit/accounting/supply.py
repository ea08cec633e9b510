"""What a pod needs, and what a node can still offer.

The scheduler counts millicores; pinned pods need whole free CPUs, which only kubelet knows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import Container, ContainerSpec, Pod
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import Host
from cpuaudit.parsers.kube import Cluster


def peak(pod: Pod, need: Callable[[ContainerSpec], int]) -> int:
    """Return the most of a resource that a pod needs at any one time.

    Kubernetes' own formula: sidecars run beside every later init container, and beside the application.
    """
    sidecars = highest = 0
    for spec in pod.containers:
        if spec.kind == "sidecar":
            sidecars += need(spec)
        elif spec.kind == "init":
            highest = max(highest, sidecars + need(spec))
    return max(highest, sidecars + sum(need(spec) for spec in pod.containers if spec.kind == "app"))


def requested_millicores(pod: Pod) -> int:
    return (pod.pod_level_millicores or peak(pod, lambda spec: spec.resized_millicores)) + pod.overhead_millicores


def exclusive_cpus_of(pod: Pod, cluster: Cluster, distribution: Distribution) -> Callable[[ContainerSpec], int]:
    """Return a function that says how many exclusive CPUs a kubelet would give each container of a pod."""

    def cpus_of(spec: ContainerSpec) -> int:
        owed = distribution.entitlement(Container.of(pod, spec.name, cluster.namespace_labels.get(pod.namespace)))
        return owed.cpus if owed.pool == "exclusive" else 0

    return cpus_of


@dataclass(frozen=True)
class Supply:
    """What one node can still offer to pinned pods."""

    host: Host
    distribution: Distribution
    closed_because: str | None
    schedulable_millicores: int | None

    @property
    def free_exclusive(self) -> CpuSet:
        return self.host.cpus.free or NO_CPUS

    @property
    def isolated(self) -> CpuSet:
        """The isolated CPUs that pods can request.

        A stock kubelet does not set isolated CPUs aside: they are in its pool, or handed out as exclusive.
        """
        cpus = self.host.cpus
        return (
            (cpus.isolated or NO_CPUS) - CpuSet.union((cpus.shared, cpus.exclusive))
            if cpus.shared is not None
            else NO_CPUS
        )

    @property
    def free_isolated(self) -> CpuSet:
        return self.isolated - CpuSet.union(
            (self.host.cpus.isolated_granted, *(each.assigned for each in self.host.containers))
        )

    def largest_pod(self, within: CpuSet | None = None) -> int:
        free = self.free_exclusive & within if within else self.free_exclusive
        if "full-pcpus-only" in self.host.policy_options:
            free = CpuSet.union(core for numa in self.host.numa for core in numa.cores if core <= free)
        by_scheduler = len(free) if self.schedulable_millicores is None else max(self.schedulable_millicores, 0) // 1000
        size = 0 if self.closed_because else min(len(free), by_scheduler)
        return size - size % self._step

    @property
    def _step(self) -> int:
        threads = max((len(core) for numa in self.host.numa for core in numa.cores), default=1)
        return threads if "full-pcpus-only" in self.host.policy_options else 1

    def fits(self, pod: Pod, cluster: Cluster) -> bool:
        exclusive_cpus = exclusive_cpus_of(pod, cluster, self.distribution)
        exclusive, isolated = peak(pod, exclusive_cpus), isolated_cpus(pod)
        has_millicores = self.schedulable_millicores is None or requested_millicores(pod) <= self.schedulable_millicores
        is_aligned = all(exclusive_cpus(spec) % self._step == 0 for spec in pod.containers)
        has_cpus = exclusive <= self.largest_pod() and isolated <= len(self.free_isolated)
        return not self.closed_because and has_millicores and is_aligned and has_cpus


def isolated_cpus(pod: Pod) -> int:
    """Return how many isolated CPUs the device plugin must have free, whether or not kubelet then uses them."""
    return peak(pod, lambda spec: spec.isolated)


def is_supply_known(host: Host) -> bool:
    return host.cpus.free is not None or host.cpu_manager_policy == "none"


def supply_of(host: Host, distribution: Distribution, cluster: Cluster) -> Supply:
    name = host.node_name or ""
    node = cluster.nodes.get(name)
    bound = sum(requested_millicores(pod) for pod in cluster.pods_by_node.get(name, ()) if not pod.finished)
    reasons = {
        "being removed": node and node.being_removed,
        "cordoned": node and node.cordoned,
        "policy none": host.cpu_manager_policy == "none",
    }
    closed_because = next((reason for reason, holds in reasons.items() if holds), None)
    return Supply(host, distribution, closed_because, node.millicores - bound if node and node.millicores else None)
