"""Are applications off the platform CPUs, and the platform's own pods on them?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cpuaudit.checks.fault import Fault, quotes
from cpuaudit.cpuset import CpuSet
from cpuaudit.model import PLATFORM_LABEL, Container, Fact, Witness
from cpuaudit.node import Node, coverage
from cpuaudit.policy import namespaces_of_release


def workload_on_platform(node: Node) -> Iterator[Fault]:
    for container in node.containers:
        entry_is_never_right = node.pins_platform_pods is False and container.assigned is not None
        if container.role == "application" or entry_is_never_right:
            fault = _on_platform(node, container, by_entry_only=container.role != "application")
            if fault:
                yield fault


def unnamed_suspects(node: Node) -> int:
    """How many nameless containers would be flagged if they were applications."""
    return sum(1 for each in node.containers if each.namespace is None and _on_platform(node, each))


def _on_platform(node: Node, container: Container, *, by_entry_only: bool = False) -> Fault | None:
    if container.state == "exited" or not node.platform:
        return None
    platform, entry = node.platform.value, container.assigned
    if entry and entry.value & platform:
        return _by_entry(node, container, entry, node.platform)
    if by_entry_only:
        return None
    allowed = container.cgroup or container.runtime or node.cpus_of(container)
    if allowed and allowed.value.confined_to(platform):
        return _by_cgroup(node, container, allowed, node.platform)
    confined = [(mask, threads) for mask, threads in container.threads if mask.value.confined_to(platform)]
    return _by_masks(container, confined, node.platform) if confined else None


def _by_entry(node: Node, container: Container, entry: Fact[CpuSet], platform: Fact[CpuSet]) -> Fault:
    cpus = entry.value & platform.value
    if container.pool != "platform":
        remedy = "Make kubelet's reservation cover the platform CPUs, then recreate the pod."
    elif node.has_platform_label(container):
        remedy = f"Remove the label {PLATFORM_LABEL}=platform from the pod and its namespace, then recreate the pod."
    else:
        remedy = (
            f"Kubelet treats this namespace as platform. Remove any {PLATFORM_LABEL}=platform label, or on a "
            "release before 24.09 use a namespace that kubelet does not list; then recreate the pod."
        )
    return Fault(
        f"kubelet pinned it to platform {cpus.in_words}",
        quotes(container.logged, entry) + (quotes(platform) if node.platform_source != "kubelet's log" else []),
        cpus,
        container,
        witness="state" if node.state else None,
        remedy=remedy,
    )


def _by_cgroup(node: Node, container: Container, allowed: Fact[CpuSet], platform: Fact[CpuSet]) -> Fault:
    witness: Witness | None = "cgroups" if container.cgroup else "kube-cpusets" if container.runtime else "state"
    fault = Fault(
        f"its cgroup is confined to platform {allowed.value.in_words}",
        quotes(allowed, platform),
        allowed.value,
        container,
        witness,
    )
    if container.pool == "shared" and node.pool and node.pool.value == allowed.value:
        return replace(
            fault,
            message=f"the shared pool that it runs in has shrunk to platform {allowed.value.in_words}",
            evidence=quotes(allowed, node.pool, platform),
            remedy="Exclusive pods hold every other CPU. Move one of them to another node.",
        )
    if coverage.root_cpus(node).confined_to(platform.value):
        remedy = "The pods' root cgroup confines every pod. Widen its cpuset, and find what narrowed it."
        return replace(fault, remedy=remedy, evidence=quotes(allowed, *node.witnesses.cgroups.roots, platform))
    remedy = "Something other than kubelet wrote its cpuset. Restart kubelet, which rewrites it and stops no pod."
    if node.cpu_manager_policy == "none":
        remedy = "Something other than kubelet wrote its cpuset. Find what did, and recreate the pod."
    return replace(fault, remedy=remedy, eviction_helps=True)


def _by_masks(container: Container, confined: list[tuple[Fact[CpuSet], int]], platform: Fact[CpuSet]) -> Fault:
    cpus = CpuSet.union(mask.value for mask, _ in confined)
    some, total = (sum(threads for _, threads in group) for group in (confined, container.threads))
    which = "all its threads are" if some == total else f"{some} of its {total} threads {'is' if some == 1 else 'are'}"
    remedy = "The process pins itself. Change its own CPU settings to CPUs of its cpuset."
    if cpus == platform.value:
        remedy = (
            "It seems to have inherited the runtime's mask. Use the static policy, or a runtime that resets "
            "the mask (runc 1.3.1 or later); `taskset -apc` mends it until it restarts."
        )
    return Fault(
        f"{which} confined to platform {cpus.in_words}",
        quotes(*(mask for mask, _ in confined[:3]), container.cgroup, platform),
        cpus,
        container,
        witness="masks",
        severity=None if some == total else "warning",
        remedy=remedy,
    )


def platform_by_label(node: Node) -> Iterator[Fault]:
    for container in node.containers:
        if container.by_label and container.assigned and container.state != "exited":
            how = "by" if node.has_platform_label(container) else "as kubelet does only for pods with"
            yield Fault(
                f"it is on platform {container.assigned.value.in_words} {how} the label {PLATFORM_LABEL}=platform",
                quotes(container.logged, container.assigned),
                container.assigned.value,
                container,
            )


def platform_off_platform(node: Node) -> Iterator[Fault]:
    if not node.pins_platform_pods:
        return
    own_namespaces = namespaces_of_release(node.release, node.kubernetes)
    for container in node.containers:
        if container.role != "platform" or container.state == "exited":
            continue
        if node.witnesses.management_cpus:
            is_owed_a_place = container.managed
        else:
            is_listed = container.namespace in own_namespaces or node.policy.own_role_of(container.namespace or "")
            is_owed_a_place = bool(is_listed or node.has_platform_label(container))
        allowed = node.cpus_of(container)
        if is_owed_a_place and allowed and (outside := allowed.value - node.platform_share - node.isolated):
            yield Fault(
                f"it is a platform container, and runs on application {outside.in_words}",
                quotes(allowed, node.platform),
                outside,
                container,
                may_mend=container.pool == "platform",
            )


def shared_pool_on_platform(node: Node) -> Iterator[Fault]:
    if not node.platform:
        return
    if node.cpu_manager_policy == "none":
        policy = node.state.policy if node.state else node.kubelet.policy
        message = f"under policy none every container may use platform {node.platform.value.in_words}"
        yield Fault(message, quotes(policy, node.platform), node.platform.value)
    elif node.pool and (cpus := node.pool.value & node.platform.value):
        yield Fault(f"the shared pool includes platform {cpus.in_words}", quotes(node.pool, node.platform), cpus)
