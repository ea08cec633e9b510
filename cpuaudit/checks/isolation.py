"""Are isolated and exclusive CPUs as undisturbed as their holders expect?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.checks.fault import Fault, first_quotes, quotes
from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import ISOLATED_RESOURCE, Container, Fact, value_of
from cpuaudit.node import Node
from cpuaudit.text import count, listing


def isolated_cpu_misuse(node: Node) -> Iterator[Fault]:
    if node.cpu_manager_policy == "none":
        return  # every container may use every CPU, and the scheduler leaves isolated ones alone
    pooled = node.pool.value & node.isolated if node.pool else NO_CPUS
    if pooled:
        yield Fault(
            f"the shared pool includes isolated {pooled.in_words}", quotes(node.pool, node.topology.isolated), pooled
        )
    for container in node.containers:
        allowed = node.cpus_of(container)
        if container.state == "exited" or not allowed:
            continue
        used = allowed.value & node.isolated - (pooled if container.pool == "shared" else NO_CPUS)
        if used and (objection := _objection(node, container, used)):
            yield Fault(
                f"it has isolated {used.in_words}, {objection}",
                quotes(allowed, node.topology.isolated),
                used,
                container,
                remedy=f"Request {ISOLATED_RESOURCE} only from pods that are not Guaranteed, check that "
                "kubelet's reservation covers the isolated CPUs, and recreate the pod.",
                may_mend=container.assigned is None or container.assigned.value != allowed.value,
            )


def _objection(node: Node, container: Container, used: CpuSet) -> str | None:
    pod, spec, devices = container.api_pod, container.spec, node.witnesses.devices
    if container.pool == "platform":
        return "though it is placed as a platform container"
    if not node.hands_out_isolated:
        return None
    granted = devices.held.get((container.pod_uid, container.name), NO_CPUS) if devices and container.pod_uid else None
    if granted and not used <= granted:
        return f"but was given {granted}"
    if not granted and (not spec.isolated if spec else granted is not None and container.name is not None):
        return f"but did not ask for {ISOLATED_RESOURCE}"
    passes_over_guaranteed = node.kubernetes is not None and node.kubernetes >= (1, 26)
    if (pod and spec and pod.exclusive_cpus(spec)) or (container.qos == "Guaranteed" and passes_over_guaranteed):
        return "which a Guaranteed pod should not get"
    return None


def _active(node: Node) -> Iterator[tuple[Container, Fact[CpuSet]]]:
    return ((each, each.assigned) for each in node.pinned if each.assigned and each.state != "exited")


def split_core(node: Node) -> Iterator[Fault]:
    if node.kubelet.has("distribute-cpus-across-cores"):
        return
    core_of = {cpu: core for core in node.topology.cores for cpu in core}
    owned = CpuSet.union((value_of(node.pool), value_of(node.platform), *(entry.value for _, entry in _active(node))))
    for container, entry in _active(node):
        siblings = CpuSet.union(core_of.get(cpu) for cpu in entry.value) - entry.value
        if others := siblings & owned:
            is_promised = node.kubelet.has("full-pcpus-only") and container.pool == "exclusive"
            yield Fault(
                f"it has {entry.value.in_words}, and others use the sibling {others.in_words}",
                quotes(entry),
                entry.value,
                container,
                severity="error" if is_promised else None,
                remedy="It was admitted before full-pcpus-only took effect. Recreate the pod." if is_promised else None,
                eviction_helps=is_promised,
            )


def split_numa(node: Node) -> Iterator[Fault]:
    if node.kubelet.has("distribute-cpus-across-numa") or node.kubelet.has("align-by-socket"):
        return
    for container, entry in _active(node):
        spanned = [str(number) for number, cpus in node.topology.numa.items() if cpus & entry.value]
        if len(spanned) > 1:
            message = f"its CPUs {entry.value} span NUMA nodes {listing(spanned)}"
            yield Fault(message, quotes(entry), entry.value, container)


def host_work_on_exclusive(node: Node) -> Iterator[Fault]:
    exclusive = CpuSet.union(entry.value for _, entry in _active(node))
    masks = [
        (process.name, mask)
        for process in node.witnesses.processes
        if exclusive and "kubepods" not in process.cgroup and not process.cgroup.startswith("shim:")
        if (mask := process.main_mask()) and mask.value & exclusive
    ]
    interrupts = [irq for irq in node.witnesses.interrupts if irq.value & exclusive]
    parts = [f"host processes ({listing(sorted(name for name, _ in masks))})"] if masks else []
    parts += [count(len(interrupts), "device interrupt")] if interrupts else []
    if parts:
        facts = [*(mask for _, mask in masks), *interrupts]
        cpus = CpuSet.union(fact.value for fact in facts) & exclusive
        yield Fault(
            f"{' and '.join(parts)} may run on exclusive {cpus.in_words}", first_quotes(facts), cpus, witness="masks"
        )
