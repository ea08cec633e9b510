"""Says whether a node would admit a pod again. A remedy asks before it stops one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from cpuaudit.allocator import Allocator, Demand, allocator_of
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.model.faults import Step
from cpuaudit.node import Node
from cpuaudit.remedies import pods
from cpuaudit.text import count, shell_word


def is_enough(node: Node, containers: list[Container], size_of: Callable[[Container], int]) -> bool:
    """Return whether kubelet is sure to give each container that many exclusive CPUs, and to keep a shared pool."""
    by_pod: dict[str | None, list[Container]] = {}
    for each in {each.id or str(each): each for each in containers}.values():
        by_pod.setdefault(each.pod_key, []).append(each)
    demands = [_demand(members, size_of) for members in by_pod.values()]
    if not any(demand.claims for demand in demands):
        return True
    allocator = allocator_of(node).by_count().release(CpuSet.union(map(held_by, containers)))
    allocator = replace(allocator, unrequested=None)  # each new pod takes the place of an old one
    # The remedies of other faults may be followed first.
    for other in node.containers:
        if (owed := _still_owed(node, other)) and other not in containers:
            allocator = allocator.admit(Demand.of_sizes(owed)).after
    for demand in demands:
        admission = allocator.admit(demand)
        if not admission.is_surely_admitted:
            return False
        if not all(_is_aligned(allocator, grant.cpus or NO_CPUS) for grant in admission.grants):
            return False
        allocator = admission.after
    return bool(allocator.free)


def _demand(containers: list[Container], size_of: Callable[[Container], int]) -> Demand:
    pod = containers[0].api_pod
    demand = Demand.of_sizes(*map(size_of, containers))
    return replace(demand, requests=pod.requests if pod else {}, is_guaranteed=True)


def _is_aligned(allocator: Allocator, cpus: CpuSet) -> bool:
    """Return whether some CPUs are on whole cores, and on one NUMA node, if kubelet's settings aim at those."""
    machine, behaviour = allocator.machine, allocator.behaviour
    splits_a_core = behaviour.wants_whole_cores and machine.with_siblings(cpus) != cpus
    spans_numa_nodes = behaviour.refuses_by_topology and not any(cpus <= each for each in machine.numa_nodes)
    return not (splits_a_core or spans_numa_nodes)


def _still_owed(node: Node, container: Container) -> int:
    """Return how many exclusive CPUs a running container lacks, and would take once it is where it belongs."""
    stays_on_platform = container.pool == "platform" and container.role == "platform"
    if container.state != "running" or container.pool == "exclusive" or stays_on_platform:
        return 0
    return node.distribution.entitlement_by_request(container).cpus


def held_by(container: Container) -> CpuSet:
    return (value_of(container.assigned) if container.pool == "exclusive" else None) or NO_CPUS


def core_size(node: Node) -> int:
    return max(map(len, node.topology.cores), default=1)


def make_some(node: Node, why: str) -> Step:
    """Make the step that stands in for a remedy whose new pod might be refused."""
    free = "What is free is unknown" if node.free is None else f"The node has {count(len(node.free), 'free CPU')}"
    text = (
        f"{why} {free}. Lower the request or free some CPUs, and scan again. `cpuaudit capacity` shows where pods fit."
    )
    return show_the_node(node, text)


def show_the_node(node: Node, text: str) -> Step:
    name = pods.node_name(node)
    return Step(text, f"kubectl describe node {shell_word(name)}" if name else "kubectl get nodes", "cluster")
