"""Gives each container its pool, which is where it was put, and its role, which is where it belongs."""

from __future__ import annotations

from cpuaudit.distributions.interface import PlatformPods
from cpuaudit.model.containers import Container, CrioRequest, Pool
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.node.node import Node
from cpuaudit.parsers.kubelet_log import ALLOCATIONS, EventKind


def classify(node: Node, container: Container) -> Container:
    """Return the container with its namespace's labels, its pool and its role filled in."""
    container = container._replace(namespace_labels=node.api.namespace_labels.get(container.namespace or ""))
    entry, cgroup = container.assigned, container.cgroup
    pool = _pool_of_entry(node, container, entry.value) if entry else _pool_without_entry(node, container)
    if entry and cgroup and container.asked_crio_for(CrioRequest.SHARED_CPUS):
        # Under cgroup v1 no child cgroup sets the two kinds of CPU apart.
        container = container._replace(crio_shared=container.crio_shared | cgroup.value - entry.value)
    return with_role(node, container._replace(pool=pool))


def with_role(node: Node, container: Container) -> Container:
    """Return a container whose pool is known with its role filled in."""
    if container.namespace is None:
        return container
    role, entry = node.policy.role_of(container) or node.distribution.role_of(container), container.assigned
    holds_platform_cpu = container.pool == "platform" and entry and node.platform and entry.value & node.platform.value
    if role is None and holds_platform_cpu and node.distribution.is_pinned_by_label(container):
        return container._replace(role="unknown", by_label=True)
    return container._replace(role=role or "application", by_label=False)


def _pool_of_entry(node: Node, container: Container, cpus: CpuSet) -> Pool:
    distribution = node.distribution
    if node.has_unknown_policy:
        return "unknown"
    if distribution.platform_pods is PlatformPods.BY_ENTRY and _is_a_platform_entry(node, container, cpus):
        return "platform"
    if cpus.confined_to(node.isolated) and (node.hands_out_isolated or distribution.pins_platform_pods):
        return "isolated"
    return "exclusive" if node.can_tell_exclusive else "unknown"


def _is_a_platform_entry(node: Node, container: Container, cpus: CpuSet) -> bool:
    """Return whether kubelet treated a container as platform, and did not give it platform CPUs as exclusive ones."""
    share = node.platform_share
    if not cpus & share or not cpus <= share | node.isolated:
        return False
    record = node.history.record_of(container.pod_uid, container.name, container.id)
    if record and record.kind in ALLOCATIONS:
        return record.kind is EventKind.PLATFORM
    # Platform pods get all the platform CPUs, or all that there were when they started.
    has_them_all = node.platform is None or node.platform.value - node.isolated <= cpus
    may_be_exclusive = node.distribution.entitlement(container).pool in ("exclusive", "unknown")
    return has_them_all or cpus in node.parsed.repeated_entries or not may_be_exclusive


def _pool_without_entry(node: Node, container: Container) -> Pool:
    if node.distribution.is_pinned_by_runtime(container):
        return "platform"
    # Only the state file shows that a container has no entry. A listing shows that for its own rows.
    is_listed = container.runtime or (container.namespace, container.pod, container.name) in node.parsed.pod_resources
    if node.has_unknown_policy or not (node.state or is_listed or node.cpu_manager_policy == "none"):
        return "unknown"
    # An entry is keyed by a pod's UID and a name, so it cannot be matched to a container that lacks either.
    if not container.runtime and not (container.name and container.pod_uid):
        holders = {entry.pod_uid for entry in node.parsed.entries if entry.pod_uid}
        if container.pod_uid in holders or (holders and container.pod_uid is None):
            return "unknown"
    return "shared"
