"""Does kubelet's state agree with the kernel, and with itself?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from cpuaudit.model.containers import Container, Moment
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact, Severity, value_of
from cpuaudit.node import Node
from cpuaudit.rules import inputs
from cpuaudit.rules.fault import Fault, evidence_of, sample_evidence_of
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import SHOW_CGROUP, SHOW_STATE, rule
from cpuaudit.text import count, listing, verb


@rule(
    "cpuset-drift",
    severity="error",
    title="Cgroups differ from kubelet's state",
    meaning="Under the static policy, a running container's cgroup differs from its entry, or from the shared pool if"
    " it has none. Kubelet updates unpinned containers up to 10 s after the pool changes, so they share one finding "
    "for the host, which is a warning unless a second reading confirms it.",
    why="Kubelet compares with its own memory, not with the cgroup, so it never repairs an outside change.",
    confirm=f"{SHOW_STATE}; {SHOW_CGROUP}",
    remedy="Restart kubelet, which rewrites every cpuset and leaves the pods running. Then find what wrote to the "
    "cgroup.",
    needs=[inputs.STATIC_POLICY, inputs.KNOWN_POLICY, inputs.STATE_FILE, inputs.SOME_CGROUPS],
)
def cpuset_drift(node: Node) -> Iterator[Fault]:
    for container in node.running:
        entry, cgroup = container.assigned, container.cgroup
        if entry and cgroup and cgroup.value - container.crio_shared != _usable(node, entry.value):
            yield Fault(
                f"its cgroup has {cgroup.value.in_words}, but kubelet's entry says {entry.value}",
                evidence_of(entry, cgroup),
                cgroup.value,
                container,
                rests_on=(inputs.CGROUPS,),
                eviction_helps=True,
                transient=True,
            )
    drifted, severity = _confirmed(node, _off_the_pool)
    if drifted and node.pool:
        yield Fault(
            f"{count(len(drifted), 'shared container')} {verb(len(drifted), 'is', 'are')} not on the shared pool "
            f"{node.pool.value}: {listing(map(str, drifted))}{_UNCONFIRMED if severity else ''}",
            evidence_of(node.pool) + sample_evidence_of(each.cgroup for each in drifted),
            CpuSet.union(value_of(each.cgroup) for each in drifted),
            rests_on=(inputs.CGROUPS,),
            severity=severity,
            transient=severity is not None,
            members=tuple(drifted),
        )


_MOST_VICTIMS = 5
_RESTART_KUBELET = "Restart kubelet, which rewrites every cpuset and leaves the pods running."
_UNCONFIRMED = "; kubelet may correct this within 10 s"


def _usable(node: Node, cpus: CpuSet) -> CpuSet:
    """The online ones among some CPUs. An effective cpuset never has an offline CPU."""
    return cpus & node.online if node.online else cpus


def _off_the_pool(node: Node) -> list[Container]:
    # Strict reservation can empty the pool, and kubelet then leaves shared containers where they are.
    if not node.pool or not node.pool.value or not node.state:
        return []
    pool = _usable(node, node.pool.value)
    shared = (each for each in node.running if each.pool == "shared" and each.pod_uid not in node.state.pod_cpus)
    return [each for each in shared if each.cgroup and each.cgroup.value != pool]


def _confirmed(node: Node, find: Callable[[Node], list[Container]]) -> tuple[list[Container], Severity | None]:
    """The containers that `find` gives, and the severity to use.

    Shared containers follow the pool late. Only one that has not moved since an earlier sample is at fault.
    """
    found = find(node)
    if node.earlier is None:
        return found, "warning"
    before = {each.id: value_of(each.cgroup) for each in find(node.earlier)}
    return [each for each in found if before.get(each.id) == value_of(each.cgroup)], None


class _Holders:
    """The containers that use their exclusive CPUs now, by CPU. In a paste any that has not exited counts."""

    def __init__(self, node: Node) -> None:
        self._by_cpu: dict[int, list[Container]] = {}
        for each in node.pinned:
            if each.assigned and (each.state == "running" or (each.state == "unknown" and not node.index.complete)):
                for cpu in each.assigned.value:
                    self._by_cpu.setdefault(cpu, []).append(each)
        self.cpus = CpuSet.of(self._by_cpu)

    def victims(self, container: Container, cpus: CpuSet) -> list[Container]:
        """The holders of these CPUs in other pods. At most a few for each CPU, which is enough to name."""
        found: dict[int, Container] = {}
        for cpu in cpus & self.cpus if container.pod_key else ():
            others = (each for each in self._by_cpu[cpu] if each.pod_key not in (None, container.pod_key))
            found.update((id(each), each) for each in islice(others, _MOST_VICTIMS))
        return list(found.values())


def _kernel_reach(container: Container) -> Fact[CpuSet] | None:
    """Where the kernel lets a container run: its cgroup, or in a bundle, which has none, its widest mask."""
    return container.cgroup or max(
        (mask.cpus for mask in container.masks), key=lambda cpus: len(cpus.value), default=None
    )


def _shared_on_exclusive(node: Node) -> list[Container]:
    holders, found = _Holders(node), []
    for container in node.running:
        reach = _kernel_reach(container) if container.pool == "shared" else None
        victims = holders.victims(container, reach.value) if reach else []
        # A bundle's masks are older than its state file, so only a holder that has masks too was there at the time.
        if any(container.cgroup or victim.masks or victim.pod_masks for victim in victims):
            found.append(container)
    return found


@rule(
    "exclusive-overlap",
    severity="error",
    title="Exclusive CPUs are used by another pod",
    meaning="Another pod's entry or running container has a CPU that a running container holds exclusively. Unpinned "
    "containers share one finding for the host, which is a warning unless a second reading confirms it.",
    why="The holder was promised those CPUs alone. Kubelet never checks that two entries are disjoint.",
    confirm=f"{SHOW_STATE}; {SHOW_CGROUP}",
    remedy="If a cgroup is at fault, restart kubelet. If two entries overlap, recreate one of the two pods.",
    needs=inputs.EXCLUSIVE_ENTRIES,
    reads=[inputs.MASKS],
    helped_by=[inputs.CGROUPS],
)
def exclusive_overlap(node: Node) -> Iterator[Fault]:
    holders = _Holders(node)
    keyed_by_id = any(entry.container_id for entry in node.parsed.entries)
    for container in node.containers:
        # Up to 1.17 the entry of a container that exited lingers after its CPUs were handed on.
        is_stale = container.moment is not Moment.SAME or (keyed_by_id and container.state == "exited")
        if container.pool == "shared" or not container.assigned or is_stale:
            continue
        in_kernel = _kernel_reach(container)
        reach = CpuSet.union((container.assigned.value, value_of(in_kernel)))
        if container.pool == "platform":
            reach -= node.platform_share  # a holder of those is the one at fault, under workload-on-platform
        if victims := holders.victims(container, reach):
            cpus = reach & CpuSet.union(value_of(victim.assigned) for victim in victims)
            by_entry = bool(container.assigned.value & cpus)
            what, source = _what_overlaps(container, by_entry=by_entry)
            yield Fault(
                f"its {what} has {cpus.in_words}, "
                f"which {listing(map(str, victims))} {verb(len(victims), 'holds', 'hold')} exclusively",
                evidence_of(container.assigned if by_entry else in_kernel)
                + sample_evidence_of(v.assigned for v in victims),
                cpus,
                container,
                rests_on=(source,),
                remedy="Recreate one of the two pods." if by_entry else _RESTART_KUBELET,
                eviction_helps=True,
                transient=True,
                victims=tuple(victims),
            )
    if fault := _shared_overlap(node, holders):
        yield fault


def _what_overlaps(container: Container, *, by_entry: bool) -> tuple[str, Input]:
    if by_entry:
        return "entry", inputs.STATE_FILE
    return ("cgroup", inputs.CGROUPS) if container.cgroup else ("mask", inputs.MASKS)


def _shared_overlap(node: Node, holders: _Holders) -> Fault | None:
    """One fault for all the shared containers that can use exclusive CPUs."""
    intruders, severity = _confirmed(node, _shared_on_exclusive)
    remedy = _RESTART_KUBELET
    if node.pool is not None and not node.pool.value:
        # Kubelet cannot give a container an empty cpuset, so no reconcile will move them.
        intruders, severity = _shared_on_exclusive(node), None
        remedy = "Exclusive pods have emptied the shared pool. Move one of them to another node."
    if not intruders:
        return None
    cpus = holders.cpus & CpuSet.union(value_of(_kernel_reach(each)) for each in intruders)
    victims = holders.victims(intruders[0], cpus)
    return Fault(
        f"{count(len(intruders), 'shared container')} can use exclusive {cpus.in_words} of "
        f"{listing(map(str, victims))}: "
        f"{listing(map(str, intruders))}{_UNCONFIRMED if severity else ''}",
        sample_evidence_of(map(_kernel_reach, intruders)) + sample_evidence_of(each.assigned for each in victims),
        cpus,
        rests_on=(inputs.CGROUPS if intruders[0].cgroup else inputs.MASKS,),
        severity=severity,
        remedy=remedy,
        transient=severity is not None,
        members=tuple(intruders),
        victims=tuple(victims),
    )


@rule(
    "stranded-cpus",
    severity="warning",
    title="Exclusive CPUs are held, and nothing uses them",
    meaning="Exclusive CPUs are held for a pod that is gone. Info where only a finished init container or a finished "
    "pod holds them.",
    why="The scheduler counts them as free, so it sends pods that kubelet must then refuse.",
    confirm=SHOW_STATE,
    remedy="Kubelet drops stale entries when it next admits a pod. If they stay, restart kubelet.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.RUNNING_CONTAINERS],
)
def stranded_cpus(node: Node) -> Iterator[Fault]:
    in_use = CpuSet.union(value_of(each.assigned) for each in node.pinned if each.state != "exited")
    running_pods = {each.pod_key for each in node.running}
    live_pods = {place.pod_uid for place in node.index.places.values()} | running_pods
    for container in node.pinned:
        is_absent = container.state == "unknown" and not container.api_pod and not node.api.why_no_pods
        if container.assigned is None or not (container.state == "exited" or (is_absent and not node.index.complete)):
            continue
        idle = container.assigned.value - (NO_CPUS if is_absent else in_use)
        found = _why_stranded(node, container, container.pod_key in live_pods, container.pod_key in running_pods)
        if idle and found:
            reason, severity, remedy = found
            uid = f" (UID {container.pod_uid})" if container.pod_uid and not container.pod else ""
            yield Fault(
                f"kubelet holds {idle.in_words} for {reason}{uid}",
                evidence_of(container.assigned),
                idle,
                container,
                rests_on=(inputs.STATE_FILE,),
                severity=severity,
                remedy=remedy,
                transient=severity is None,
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
        if spec.kind == "init" and pod_runs:
            return "an init container that has finished", "info", until_the_pod_ends
        return None  # any other container is between restarts, and needs its CPUs back
    if pod_lives:
        if pod_runs:
            return "a container that has exited, probably an init container", "info", until_the_pod_ends
        return None
    if node.api.why_no_pods:
        # Kubelet keeps a pod's logs until it is deleted. Without cgroups, the pod may just be restarting.
        folders = {who.pod_uid for who in node.parsed.log_names if who.pod_uid}
        if container.pod_uid in folders:
            return ("a pod that has finished", "info", None) if node.index.has_cgroups else None
        if not folders and not node.index.has_cgroups:
            return None
    return "a pod that is gone", None, None
