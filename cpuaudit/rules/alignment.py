"""Are a container's CPUs whole cores, close to each other and to its memory and devices?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.allocator.hints import REFUSING_POLICIES
from cpuaudit.model.containers import PINNED_POOLS, Device, Interrupt, Process
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import evidence_of, value_of
from cpuaudit.node import Node
from cpuaudit.node.devices import devices_of, shows_pinned_containers_devices
from cpuaudit.remedies import affinity, alignment, cgroups, requests
from cpuaudit.rules import inputs
from cpuaudit.rules.host_work import HostWork
from cpuaudit.rules.isolation import active_entries
from cpuaudit.rules.rule import SHOW_STATE, SHOW_TOPOLOGY, Shown, rule
from cpuaudit.rules.symptom import Symptom, sample_evidence_of
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import grouped, listing, verb


@rule(
    "split-core",
    severity="info",
    title="Physical cores are split between two owners",
    shown=Shown("is sharing a physical core", "is no longer sharing a physical core"),
    meaning="An exclusive set shares a physical core with another owner, or with host work that is pinned to the "
    "sibling thread. An error under full-pcpus-only.",
    why="Sibling threads share caches and execution units, so the neighbour's load shows as jitter.",
    confirm=SHOW_TOPOLOGY,
    remedy="Request whole cores, and turn on the full-pcpus-only policy option.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.CORES],
)
def split_core(node: Node) -> Iterator[Symptom]:
    if node.kubelet.has("distribute-cpus-across-cores"):
        return
    owned = CpuSet.union(
        (value_of(node.pool), value_of(node.platform), *(entry.value for _, entry in active_entries(node)))
    )
    for container, entry in active_entries(node):
        siblings = node.topology.siblings_of(entry.value)
        processes, routed = _host_work_on_spare(node, entry.value, siblings, owned)
        if siblings & owned or processes or routed:
            names = [*map(affinity.name_of, processes), *map(str, routed)]
            is_promised = node.kubelet.has("full-pcpus-only") and container.pool == "exclusive"
            yield Symptom(
                (requests.admitted_earlier if is_promised else alignment.part_of_a_core).about_workload_of(container),
                f"it has {entry.value.in_words}, and others use the sibling {(siblings & owned or siblings).in_words}"
                + (f": {listing(names)}" if names else ""),
                evidence_of(entry),
                entry.value,
                container,
                severity="error" if is_promised else None,
                eviction_helps=is_promised,
                processes=tuple(processes),
                interrupts=tuple(routed),
            )


def _host_work_on_spare(
    node: Node, cpus: CpuSet, siblings: CpuSet, owned: CpuSet
) -> tuple[list[Process], list[Interrupt]]:
    """Return the host's work on those siblings that kubelet gives to nobody, such as a spare isolated CPU."""
    spare = siblings - owned
    if not spare:
        return [], []
    work = HostWork(node, cpus | siblings | node.isolated)
    return work.processes_on(spare), work.interrupts_on(spare, among=siblings)


@rule(
    "split-numa",
    severity="info",
    title="Exclusive CPUs span NUMA nodes",
    shown=Shown("is spread over NUMA nodes", "is no longer spread over NUMA nodes"),
    meaning="An exclusive set spans NUMA nodes.",
    why="Some of its memory and devices are then remote, which costs latency.",
    confirm=SHOW_TOPOLOGY,
    remedy="Under the topology manager policy single-numa-node, recreate the pod. That policy refuses any pod that "
    "does not fit on one NUMA node, so check that they all do before you choose it.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.NUMA_NODES],
)
def split_numa(node: Node) -> Iterator[Symptom]:
    if _spreads_over_numa_nodes(node):
        return
    for container, entry in active_entries(node):
        spanned = node.topology.numa_nodes_of(entry.value)
        if len(spanned) > 1:
            message = f"its CPUs {entry.value} span NUMA nodes {listing(map(str, spanned))}"
            yield Symptom(
                alignment.across_numa_nodes.about_workload_of(container),
                message,
                evidence_of(entry),
                entry.value,
                container,
            )


def _spreads_over_numa_nodes(node: Node) -> bool:
    """Return whether kubelet was told to spread a container's CPUs over NUMA nodes."""
    return node.kubelet.has("distribute-cpus-across-numa") or node.kubelet.has("align-by-socket")


def _shows_pinned_cpus_caches(node: Node) -> bool:
    pinned = node.online_of(CpuSet.union(entry.value for _, entry in active_entries(node)))
    return bool(node.topology.l3_caches) and pinned <= CpuSet.union(node.topology.l3_caches)


_L3_CACHES = inputs.fact("l3-caches", _shows_pinned_cpus_caches, f"it needs {Kind.L3_CACHES.title}", Kind.L3_CACHES)


@rule(
    "split-cache",
    severity="info",
    title="Exclusive CPUs span L3 caches",
    shown=Shown("is spread over L3 caches", "is no longer spread over L3 caches"),
    meaning="An exclusive set spans L3 caches. Some processors have several in each NUMA node.",
    why="Data that its threads share then travels between the caches, which is slower than a hit in one.",
    confirm=f"lscpu -e=CPU,NODE,CORE,CACHE; {SHOW_STATE}",
    remedy="Ask for no more CPUs than one cache has. From Kubernetes 1.32, the policy option "
    "prefer-align-cpus-by-uncorecache makes kubelet try to keep them under one.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, _L3_CACHES],
)
def split_cache(node: Node) -> Iterator[Symptom]:
    for container, entry in active_entries(node):
        parts = [cache & entry.value for cache in node.topology.l3_caches if cache & entry.value]
        spans_numa_nodes = len(node.topology.numa_nodes_of(entry.value)) > 1
        if len(parts) > 1 and not (spans_numa_nodes and _spreads_over_numa_nodes(node)):
            cause = alignment.across_numa_nodes if spans_numa_nodes else alignment.across_caches
            message = f"its CPUs are under {len(parts)} L3 caches: {listing(map(str, parts), separator='; ')}"
            yield Symptom(cause.about_workload_of(container), message, evidence_of(entry), entry.value, container)


_EVERY_CONTAINERS_MEMORY_NODES = inputs.fact(
    "all-memory-nodes",
    lambda node: all(each.id in node.parsed.memory_nodes for each in node.running),
    "a container's cpuset.mems is missing",
)


@rule(
    "remote-memory",
    severity="warning",
    title="Containers are denied the memory of their own NUMA node",
    shown=Shown("is denied local NUMA memory", "is no longer denied local NUMA memory", culprit="Memory", marks="none"),
    meaning="A pinned container may not use the memory of a NUMA node that it runs on, or any other container the "
    "memory of none of its nodes. A node that has no memory does not count.",
    why="Every access then crosses the link between the sockets, and huge pages on its own node cannot be had.",
    confirm="sudo find /sys/fs/cgroup -path '*kubepods*' -name 'cpuset.*mems*' -exec grep -H . {} +",
    remedy="Widen cpuset.mems in its cgroup and those above it, and find what narrowed them. If kubelet's memory "
    "manager did, use the single-numa-node topology manager policy, and recreate the pod.",
    needs=[inputs.NUMA_NODES, inputs.evidence(Kind.MEMORY_NODES)],
    reads=[_EVERY_CONTAINERS_MEMORY_NODES],
)
def remote_memory(node: Node) -> Iterator[Symptom]:
    with_memory = node.topology.nodes_with_memory or CpuSet.of(node.topology.numa)
    for container in node.running:
        allowed = node.parsed.memory_nodes.get(container.id or "")
        if not allowed or with_memory <= allowed.value:
            continue
        cpus = node.runs_on(container) or NO_CPUS
        local = node.topology.numa_nodes_of(cpus) & with_memory
        denied = local - allowed.value
        if denied and (denied == local or container.pool in PINNED_POOLS):
            yield Symptom(
                cgroups.narrow_memory,
                f"it runs on NUMA node {local}, and may use only the memory of node {allowed.value}",
                evidence_of(allowed, container.cgroup),
                cpus,
                container,
                rests_on=(inputs.CGROUPS, _EVERY_CONTAINERS_MEMORY_NODES),
            )


_GRANTED_DEVICES = inputs.fact(
    "granted-devices", shows_pinned_containers_devices, f"it needs {Kind.DEVICES.title}", Kind.DEVICES, Kind.PCI_NODES
)


@rule(
    "remote-device",
    severity="warning",
    title="Pinned containers have devices on another NUMA node",
    shown=Shown(
        "is using a device on another NUMA node",
        "is no longer using a device on another NUMA node",
        culprit="Device",
        marks="none",
    ),
    meaning="A device that a container was given is on a NUMA node where it has none of its exclusive or isolated "
    "CPUs. The node is the one in sysfs if the device's ID is a PCI address, and otherwise the one that its plugin "
    "told kubelet. A device with no NUMA node does not count, and those of DRA drivers are not seen.",
    why="Each packet or buffer then crosses the link between the sockets, which adds latency and jitter.",
    confirm="sudo jq -c '.Data.PodDeviceEntries[] | del(.AllocResp)' "
    f"/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint; {SHOW_TOPOLOGY}",
    remedy="Under the topology manager policy single-numa-node, recreate the pod. That policy refuses any pod whose "
    "CPUs and devices do not fit on one NUMA node, so check that they all do before you choose it.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.NUMA_NODES, _GRANTED_DEVICES],
)
def remote_device(node: Node) -> Iterator[Symptom]:
    # A GPU can be a NUMA node of its own, which no CPU is on.
    with_cpus = CpuSet.of(node.topology.numa)
    for container, entry in active_entries(node):
        local = node.topology.numa_nodes_of(entry.value)
        placed = (each for each in devices_of(node, container) if each.numa_nodes.value & with_cpus)
        remote = [each for each in placed if not each.numa_nodes.value & local]
        if local and remote:
            yield Symptom(
                alignment.device_elsewhere.about_workload_of(container),
                f"{where_devices_are(remote)}, but it has {entry.value.in_words} on NUMA node {local}; "
                f"{_what_allowed_it(node)}",
                sample_evidence_of(each.numa_nodes for each in remote) + evidence_of(entry),
                entry.value,
                container,
                rests_on=(_GRANTED_DEVICES,),
            )


def where_devices_are(devices: list[Device]) -> str:
    """Say which NUMA node each of some devices is on."""
    clauses = []
    for alike in grouped(devices, lambda each: each.numa_nodes.value):
        nodes = alike[0].numa_nodes.value
        where = f"on NUMA node {nodes}" if nodes else "not tied to a NUMA node"
        subject = f"{verb(len(alike), 'device', 'devices')} {listing(map(str, alike))}"
        clauses.append(f"{subject} {verb(len(alike), 'is', 'are')} {where}")
    return ", and ".join(clauses)


def _what_allowed_it(node: Node) -> str:
    policy = node.kubelet.topology_policy
    if policy in REFUSING_POLICIES:
        return f"the topology manager policy is {policy} now, which should have prevented that"
    if policy:
        return f"the topology manager policy {policy} allows that"
    if node.kubelet.fully_known:
        return "the default topology manager policy, none, allows that"
    return "the topology manager policy is unknown"
