"""Does anything else run on a container's exclusive CPUs?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice

from cpuaudit.model.containers import Container, Moment
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Fact, evidence_of, value_of
from cpuaudit.node import Node
from cpuaudit.remedies import cgroups, kubelet_state, requests
from cpuaudit.rules import inputs
from cpuaudit.rules.cgroup_causes import confirmed, explained
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import SHOW_CGROUP, SHOW_STATE, Shown, rule
from cpuaudit.rules.symptom import Symptom, sample_evidence_of
from cpuaudit.text import count, listing, verb

_MOST_VICTIMS = 5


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
        """Return the containers of other pods that hold these CPUs. A few for each CPU are enough to name."""
        if container.pod_key is None:
            return []
        found: dict[int, Container] = {}
        for cpu in cpus & self.cpus:
            others = (each for each in self._by_cpu[cpu] if each.pod_key not in (None, container.pod_key))
            found.update((id(each), each) for each in islice(others, _MOST_VICTIMS))
        return list(found.values())


def _kernel_reach(container: Container) -> Fact[CpuSet] | None:
    """Return a container's cgroup, or else its widest mask. A bundle has masks, but no cgroups."""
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
    shown=Shown("is on another pod's exclusive CPUs", "is off other pods' exclusive CPUs"),
    meaning="Another pod's entry or running container has a CPU that a running container holds exclusively, or a "
    "running sidecar shares its pod's. Unpinned "
    "containers share one finding for the host, which is a warning unless a second reading confirms it.",
    why="The holder was promised those CPUs alone. Kubelet never checks that two entries are disjoint.",
    confirm=f"{SHOW_STATE}; {SHOW_CGROUP}",
    remedy="If a cgroup is at fault, mend it as for cpuset-drift. If two entries overlap, drain the node and "
    "replace kubelet's state file: deleting one of the pods would put the other's CPUs into the shared pool.",
    needs=inputs.EXCLUSIVE_ENTRIES,
    reads=[inputs.MASKS],
    helped_by=[inputs.CGROUPS],
)
def exclusive_overlap(node: Node) -> Iterator[Symptom]:
    holders = _Holders(node)
    keyed_by_id = any(entry.container_id for entry in node.parsed.entries)
    for container in node.containers:
        # Up to 1.17 the entry of a container that exited lingers after its CPUs were handed on.
        is_stale = container.moment is not Moment.SAME or (keyed_by_id and container.state == "exited")
        if container.pool != "shared" and container.assigned and not is_stale:
            yield from _with_other_pods(node, container, container.assigned, holders)
    yield from _inside_pods(node)
    if symptom := _shared_overlap(node, holders):
        yield symptom


def _with_other_pods(node: Node, container: Container, entry: Fact[CpuSet], holders: _Holders) -> Iterator[Symptom]:
    in_kernel = _kernel_reach(container)
    reach = CpuSet.union((entry.value, value_of(in_kernel)))
    if container.pool == "platform":
        reach -= node.platform_share  # a holder of those is the one at fault, under workload-on-platform
    victims = holders.victims(container, reach)
    if not victims:
        return
    cpus = reach & CpuSet.union(value_of(victim.assigned) for victim in victims)
    by_entry = entry.value.overlaps(cpus)
    what, source = _what_overlaps(container, by_entry=by_entry)
    symptom = Symptom(
        kubelet_state.stale_state if by_entry else cgroups.rewritten,
        f"its {what} has {cpus.in_words}, "
        f"which {listing(map(str, victims))} {verb(len(victims), 'holds', 'hold')} exclusively",
        evidence_of(entry if by_entry else in_kernel) + sample_evidence_of(victim.assigned for victim in victims),
        cpus,
        container,
        rests_on=(source,),
        eviction_helps=not by_entry,  # kubelet would put CPUs that the other pod still holds into the shared pool
        transient=True,
        victims=tuple(victims),
    )
    yield symptom if by_entry else explained(node, symptom, [container])


def _inside_pods(node: Node) -> Iterator[Symptom]:
    """Find running containers of one pod whose entries overlap. Only an init container that has finished may do so."""
    pod_level = node.state.pod_cpus if node.state else {}  # there, the containers share the pod's own CPUs
    pods: dict[str, list[tuple[Container, Fact[CpuSet]]]] = {}
    for each in node.pinned:
        is_init = each.spec is not None and each.spec.kind == "init"
        if each.assigned and each.pod_key and each.state == "running" and not is_init and each.pod_uid not in pod_level:
            pods.setdefault(each.pod_key, []).append((each, each.assigned))
    for members in pods.values():
        members.sort(key=lambda member: not (member[0].spec and member[0].spec.kind == "sidecar"))
        for (container, entry), (other, others_entry) in combinations(members, 2):
            if container.name != other.name and (cpus := entry.value & others_entry.value):
                yield Symptom(
                    requests.sidecar_reused,
                    f"its entry has {cpus.in_words}, which {other} holds too, and both are running",
                    evidence_of(entry, others_entry),
                    cpus,
                    container,
                    rests_on=(inputs.ASSIGNMENTS, inputs.CGROUPS),
                    title="Containers of one pod share their exclusive CPUs",
                    transient=True,  # an init container may have ended during the scan
                    victims=(other,),
                )


def _what_overlaps(container: Container, *, by_entry: bool) -> tuple[str, Input]:
    if by_entry:
        return "entry", inputs.STATE_FILE
    return ("cgroup", inputs.CGROUPS) if container.cgroup else ("mask", inputs.MASKS)


def _shared_overlap(node: Node, holders: _Holders) -> Symptom | None:
    """Make one symptom of all the shared containers that can use exclusive CPUs."""
    intruders, severity = confirmed(node, _shared_on_exclusive)
    is_pool_empty = node.pool is not None and not node.pool.value
    is_in_the_state = is_pool_empty or bool(node.pool and node.pool.value & holders.cpus)
    if is_in_the_state:
        # No reconcile will move them. Nor can kubelet give a container an empty cpuset.
        intruders, severity = _shared_on_exclusive(node), None
    if not intruders:
        return None
    cpus = holders.cpus & CpuSet.union(value_of(_kernel_reach(each)) for each in intruders)
    victims = holders.victims(intruders[0], cpus)
    symptom = Symptom(
        cgroups.rewritten,
        f"{count(len(intruders), 'shared container')} can use exclusive {cpus.in_words} of "
        f"{listing(map(str, victims))}: {listing(map(str, intruders))}",
        sample_evidence_of(map(_kernel_reach, intruders)) + sample_evidence_of(each.assigned for each in victims),
        cpus,
        rests_on=(inputs.CGROUPS if intruders[0].cgroup else inputs.MASKS,),
        severity=severity,
        transient=severity is not None,
        members=tuple(intruders),
        victims=tuple(victims),
    )
    if is_in_the_state:
        return replace(symptom, cause=requests.pool_exhausted if is_pool_empty else kubelet_state.stale_state)
    return explained(node, symptom, intruders)
