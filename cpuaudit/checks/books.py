"""Do kubelet's books agree with the kernel, with the pods' requests, and with themselves?"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cpuaudit.checks.fault import Fault, first_quotes, quotes
from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import Container, ContainerSpec, Evidence, Pod, Severity, value_of
from cpuaudit.node import Node
from cpuaudit.text import count, listing, verb


def cpuset_drift(node: Node) -> Iterator[Fault]:
    for container in node.running:
        entry, cgroup = container.assigned, container.cgroup
        if entry and cgroup and cgroup.value != _usable(node, entry.value):
            yield Fault(
                f"its cgroup has {cgroup.value.in_words}, but kubelet's entry says {entry.value}",
                quotes(entry, cgroup),
                cgroup.value,
                container,
                witness="cgroups",
                eviction_helps=True,
                may_mend=True,
            )
    astray, severity = _confirmed(node, _off_the_pool)
    if astray and node.pool:
        yield Fault(
            f"{count(len(astray), 'shared container')} {verb(len(astray), 'is', 'are')} not on the shared pool "
            f"{node.pool.value}: {listing(map(str, astray))}{_UNCONFIRMED if severity else ''}",
            quotes(node.pool) + first_quotes(each.cgroup for each in astray),
            CpuSet.union(value_of(each.cgroup) for each in astray),
            witness="cgroups",
            severity=severity,
            may_mend=severity is not None,
        )


_UNCONFIRMED = "; kubelet's next reconcile may mend it"


def _usable(node: Node, cpus: CpuSet) -> CpuSet:
    """An effective cpuset never has an offline CPU."""
    return cpus & node.online if node.online else cpus


def _off_the_pool(node: Node) -> list[Container]:
    # Strict reservation can empty the pool, and kubelet then leaves shared containers where they are.
    if not node.pool or not node.pool.value or not node.state:
        return []
    pool = _usable(node, node.pool.value)
    shared = (each for each in node.running if each.pool == "shared" and each.pod_uid not in node.state.pod_cpus)
    return [each for each in shared if each.cgroup and each.cgroup.value != pool]


def _confirmed(node: Node, find: Callable[[Node], list[Container]]) -> tuple[list[Container], Severity | None]:
    """Shared containers follow the pool late. Only one that has not moved since an earlier sample is at fault."""
    found = find(node)
    if node.earlier is None:
        return found, "warning"
    before = {each.id: value_of(each.cgroup) for each in find(node.earlier)}
    return [each for each in found if before.get(each.id) == value_of(each.cgroup)], None


def _holders(node: Node) -> list[Container]:
    """In a paste no container is known to run, so there any that has not exited counts."""
    return [
        each
        for each in node.pinned
        if each.state == "running" or (each.state == "unknown" and not node.census.complete)
    ]


def _trespassing_shared(node: Node) -> list[Container]:
    held = CpuSet.union(value_of(holder.assigned) for holder in _holders(node))
    suspects = (each for each in node.running if each.pool == "shared" and each.cgroup and each.cgroup.value & held)
    return [each for each in suspects if _victims(node, each, value_of(each.cgroup) or NO_CPUS)]


def _victims(node: Node, container: Container, cpus: CpuSet) -> list[Container]:
    return [
        holder
        for holder in _holders(node)
        if holder.assigned
        and holder.assigned.value & cpus
        and None not in (holder.pod_key, container.pod_key)
        and holder.pod_key != container.pod_key
    ]


def exclusive_overlap(node: Node) -> Iterator[Fault]:
    held = CpuSet.union(value_of(holder.assigned) for holder in _holders(node))
    keyed_by_id = bool(node.state and any(entry.container_id for entry in node.state.entries))
    for container in node.containers:
        # Up to 1.17 the entry of a container that exited lingers after its CPUs were handed on.
        if container.pool == "shared" or not container.assigned or (keyed_by_id and container.state == "exited"):
            continue
        reach = CpuSet.union((container.assigned.value, value_of(container.cgroup)))
        victims = _victims(node, container, reach) if reach & held else []
        if victims:
            cpus = reach & CpuSet.union(value_of(victim.assigned) for victim in victims)
            by_entry = bool(container.assigned.value & cpus)
            yield Fault(
                f"its {'entry' if by_entry else 'cgroup'} has {cpus.in_words}, "
                f"which {listing(map(str, victims))} {verb(len(victims), 'holds', 'hold')} exclusively",
                quotes(container.assigned if by_entry else container.cgroup)
                + first_quotes(v.assigned for v in victims),
                cpus,
                container,
                witness="state" if by_entry else "cgroups",
                eviction_helps=True,
                may_mend=True,
            )
    trespassers, severity = _confirmed(node, _trespassing_shared)
    if trespassers:
        cpus = held & CpuSet.union(value_of(each.cgroup) for each in trespassers)
        yield Fault(
            f"{count(len(trespassers), 'shared container')} can use exclusive {cpus.in_words}: "
            f"{listing(map(str, trespassers))}{_UNCONFIRMED if severity else ''}",
            first_quotes(each.cgroup for each in trespassers)
            + first_quotes(each.assigned for each in _holders(node) if each.assigned and each.assigned.value & cpus),
            cpus,
            witness="cgroups",
            severity=severity,
            may_mend=severity is not None,
        )


def not_pinned(node: Node) -> Iterator[Fault]:
    for container in node.running:
        pod, spec = container.api_pod, container.spec
        if container.pool != "shared" or not pod or not spec or pod.deleted or pod.finished:
            continue
        # A kubelet that pins platform pods does that first, whatever they request.
        if node.pins_platform_pods and not node.witnesses.management_cpus and _is_platform_to_kubelet(node, container):
            continue
        if owed := _owed(node, pod, spec):
            request = Evidence(
                "Kubernetes API", None, f"pod {pod.namespace}/{pod.name} is {pod.qos}; {spec.name} requests {owed}"
            )
            yield Fault(
                f"it qualifies for {owed}, but has no entry and runs in the shared pool",
                [request, *quotes(node.pool, container.cgroup)],
                value_of(node.cpus_of(container)),
                container,
                witness="api",
                eviction_helps=True,
                may_mend=True,
            )


def _is_platform_to_kubelet(node: Node, container: Container) -> bool:
    return container.namespace == "kube-system" or bool(node.has_platform_label(container))


def _owed(node: Node, pod: Pod, spec: ContainerSpec) -> str | None:
    if whole := pod.exclusive_cpus(spec):
        return count(whole, "exclusive CPU")
    if not spec.isolated or not node.pins_platform_pods:
        return None
    # From 1.26 StarlingX passes over Guaranteed pods and fractional requests.
    takes_any_pod = node.kubernetes is not None and node.kubernetes < (1, 26)
    qualifies = takes_any_pod or (pod.qos != "Guaranteed" and spec.millicores % 1000 == 0)
    return count(spec.isolated, "isolated CPU") if qualifies else None


def stranded_cpus(node: Node) -> Iterator[Fault]:
    in_use = CpuSet.union(value_of(each.assigned) for each in node.pinned if each.state != "exited")
    running_pods = {each.pod_key for each in node.running}
    live_pods = {place.pod_uid for place in node.census.places.values()} | running_pods
    for container in node.pinned:
        is_absent = container.state == "unknown" and not container.api_pod and not node.api.why_no_pods
        if container.assigned is None or not (container.state == "exited" or (is_absent and not node.census.complete)):
            continue
        idle = container.assigned.value - (NO_CPUS if is_absent else in_use)
        found = _why_stranded(node, container, container.pod_key in live_pods, container.pod_key in running_pods)
        if idle and found:
            reason, severity, remedy = found
            yield Fault(
                f"kubelet holds {idle.in_words} for {reason}",
                quotes(container.assigned),
                idle,
                container,
                witness="state",
                severity=severity,
                remedy=remedy,
                may_mend=severity is None,
            )


def _why_stranded(
    node: Node, container: Container, pod_lives: bool, pod_runs: bool
) -> tuple[str, Severity | None, str | None] | None:
    pod, spec = container.api_pod, container.spec
    until_the_pod_ends = (
        "They return when the pod ends. Request no more CPUs for it than for the pod's other containers."
    )
    if pod and pod.finished:
        return "a pod that has finished", "info", None
    if spec:
        # Any other container is between restarts, and needs its CPUs back.
        return (
            ("an init container that has finished", "info", until_the_pod_ends)
            if spec.kind == "init" and pod_runs
            else None
        )
    if pod_lives:
        return (
            ("a container that has exited, probably an init container", "info", until_the_pod_ends)
            if pod_runs
            else None
        )
    if node.api.why_no_pods:
        # Kubelet keeps a pod's logs until it is deleted. Without cgroups, the pod may just be restarting.
        folders = {who.pod_uid for who in node.witnesses.log_names if who.pod_uid}
        if container.pod_uid in folders:
            return ("a pod that has finished", "info", None) if node.census.saw_kernel else None
        if not folders and not node.census.saw_kernel:
            return None
    return "a pod that is gone", None, None
