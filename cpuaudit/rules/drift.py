"""Do the containers' cgroups agree with kubelet's state?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.containers import PINNED_POOLS, Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Fact, evidence_of, value_of
from cpuaudit.node import Node
from cpuaudit.remedies import cgroups, kubelet_state
from cpuaudit.rules import inputs
from cpuaudit.rules.cgroup_causes import cause_above, confirmed, explained
from cpuaudit.rules.rule import SHOW_CGROUP, SHOW_STATE, Shown, rule
from cpuaudit.rules.symptom import Symptom, sample_evidence_of
from cpuaudit.text import count, listing, verb


@rule(
    "cpuset-drift",
    severity="error",
    title="Containers are not on the CPUs that kubelet assigned",
    shown=Shown("is not on the CPUs that kubelet assigned", "is on the CPUs that kubelet assigned", marks="difference"),
    meaning="Under the static policy, a running container's cgroup differs from its entry, or from the shared pool if"
    " it has none. Kubelet updates unpinned containers up to 10 s after the pool changes, so they share one finding "
    "for the host, which is a warning unless a second reading confirms it. Where the cause is a narrow parent cgroup, "
    "a cpuset controller that is off or an offline CPU, the finding names it.",
    why="Kubelet compares with its own memory, not with the cgroup, so it never repairs an outside change.",
    confirm=f"{SHOW_STATE}; {SHOW_CGROUP}",
    remedy="Unless kubelet-will-not-restart is reported too, restart kubelet, which rewrites every cpuset and leaves "
    "the pods running. Then find what wrote to the cgroup.",
    needs=[inputs.STATIC_POLICY, inputs.KNOWN_POLICY, inputs.STATE_FILE, inputs.SOME_CGROUPS],
    helped_by=[inputs.ONLINE_CPUS, inputs.MASKS],
)
def cpuset_drift(node: Node) -> Iterator[Symptom]:
    for container in node.running:
        if container.assigned and container.cgroup:
            yield from _off_its_entry(node, container, container.assigned, container.cgroup)
    yield from _without_a_cpuset(node)
    drifted, severity = confirmed(node, _off_the_pool)
    if drifted and node.pool:
        symptom = Symptom(
            cgroups.rewritten,
            f"{count(len(drifted), 'shared container')} {verb(len(drifted), 'is', 'are')} not on the shared pool "
            f"{node.pool.value}: {listing(map(str, drifted))}",
            evidence_of(node.pool) + sample_evidence_of(each.cgroup for each in drifted),
            CpuSet.union(value_of(each.cgroup) for each in drifted),
            rests_on=(inputs.CGROUPS,),
            severity=severity,
            transient=severity is not None,
            members=tuple(drifted),
        )
        yield explained(node, symptom, drifted)


def _off_its_entry(node: Node, container: Container, entry: Fact[CpuSet], cgroup: Fact[CpuSet]) -> Iterator[Symptom]:
    usable = node.online_of(entry.value)  # an effective cpuset never has an offline CPU
    if (offline := entry.value - usable) and container.pool in PINNED_POOLS:
        yield Symptom(
            kubelet_state.offline_cpus,
            f"it has lost {len(offline)} of its {count(len(entry.value), f'{container.pool} CPU')}: "
            f"{offline.in_words} {verb(len(offline), 'is', 'are')} offline",
            evidence_of(entry, node.topology.online, cgroup),
            offline,
            container,
            rests_on=(inputs.CGROUPS, inputs.ONLINE_CPUS),
            title="Pinned containers have lost CPUs that went offline",
        )
    elif cgroup.value - container.crio_shared != usable:
        symptom = Symptom(
            cgroups.rewritten,
            f"its cgroup has {cgroup.value.in_words}, but kubelet's entry says {entry.value}",
            evidence_of(entry, cgroup),
            cgroup.value,
            container,
            rests_on=(inputs.CGROUPS,),
            eviction_helps=True,
            transient=True,
        )
        yield explained(node, symptom, [container])


def _without_a_cpuset(node: Node) -> Iterator[Symptom]:
    unconfined = [each for each in node.running if each.cgroup is None and cause_above(node, each)]
    if unconfined:
        cpus = CpuSet.union(map(node.runs_on, unconfined))
        symptom = Symptom(
            cgroups.controller_off,
            f"{count(len(unconfined), 'container')} may run on {cpus.in_words}, with no cpuset of "
            f"{verb(len(unconfined), 'its', 'their')} own: {listing(map(str, unconfined))}",
            sample_evidence_of(each.masks[0].cpus for each in unconfined),
            cpus,
            rests_on=(inputs.CGROUPS, inputs.MASKS),
            title="The kernel does not enforce kubelet's cpusets",
            transient=True,
            members=tuple(unconfined),
        )
        yield explained(node, symptom, unconfined)


def _off_the_pool(node: Node) -> list[Container]:
    # Strict reservation can empty the pool, and kubelet then leaves shared containers where they are.
    if not node.pool or not node.pool.value or not node.state:
        return []
    pool = node.online_of(node.pool.value)
    shared = (each for each in node.running if each.pool == "shared" and each.pod_uid not in node.state.pod_cpus)
    return [each for each in shared if each.cgroup and each.cgroup.value != pool]
