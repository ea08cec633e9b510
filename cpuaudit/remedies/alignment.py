"""The causes for which a pod's CPUs are not whole cores, or are far from each other or from its devices."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.allocator.hints import REFUSING_POLICIES
from cpuaudit.model.faults import Step
from cpuaudit.remedies import pods, room
from cpuaudit.remedies.cause import Scene, cause


@cause("part-of-a-core", "{} has only part of a physical core")
def part_of_a_core(scene: Scene) -> Iterator[Step]:
    text = (
        f"Request a multiple of {room.core_size(scene.node)} CPUs in its manifest. The option full-pcpus-only enforces "
        "that, by refusing every pod that does not."
    )
    yield pods.show(text, scene.containers[0], pods.RESOURCES)


@cause("across-numa-nodes", "Kubelet has spread the CPUs of {} over NUMA nodes")
def across_numa_nodes(scene: Scene) -> Iterator[Step]:
    node, policy = scene.node, scene.node.kubelet.topology_policy
    if policy not in REFUSING_POLICIES:
        has = f"This kubelet has {policy}" if policy else "No such setting was seen here"
        yield room.show_the_node(
            node,
            f"Only the topology manager policy single-numa-node prevents that. {has}. That policy refuses any pod that "
            "does not fit on one NUMA node, so check with `cpuaudit capacity` that they all do before you choose it.",
        )
    elif room.is_enough(node, scene.containers, lambda each: len(room.held_by(each))):
        yield from pods.recreate(node, scene.containers)
    else:
        yield room.make_some(node, f"Kubelet's policy is {policy} already, and no NUMA node has room for the pod.")


@cause("across-caches", "Kubelet has spread the CPUs of {} over L3 caches")
def across_caches(scene: Scene) -> Iterator[Step]:
    largest = max(map(len, scene.node.topology.l3_caches))
    text = (
        f"One cache has at most {largest} CPUs here, so a larger container cannot help it. For a smaller one, the "
        "option prefer-align-cpus-by-uncorecache (Kubernetes 1.32 and later) makes kubelet try for one cache when it "
        "admits the pod."
    )
    yield pods.show(text, scene.containers[0], pods.RESOURCES)


@cause("device-elsewhere", "Kubelet gave {} its CPUs and its devices on different NUMA nodes")
def device_elsewhere(scene: Scene) -> Iterator[Step]:
    # Which devices are free is not modelled, so no step deletes the pod: the node might refuse the new one.
    node, policy = scene.node, scene.node.kubelet.topology_policy
    if policy in REFUSING_POLICIES:
        text = (
            f"Under {policy}, either the pod was admitted before that policy was set, or a device plugin does not tell "
            "kubelet its NUMA nodes. A new pod helps only in the first case, and is refused unless one NUMA node has "
            "both the CPUs and the devices free."
        )
    else:
        text = (
            "The topology manager policy single-numa-node keeps a pod's CPUs and devices together, from the next time "
            "that it is admitted. It refuses any pod for which no NUMA node has both free, so check that before you "
            "choose it."
        )
    yield room.show_the_node(node, f"{text} `cpuaudit capacity` shows the free CPUs of each NUMA node.")
