"""Says which devices a container was given, and on which NUMA nodes they are."""

from __future__ import annotations

from cpuaudit.distributions.interface import version_in
from cpuaudit.model.containers import Container, Device, device_resources
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact
from cpuaudit.model.method import Method
from cpuaudit.node.node import Node

# Earlier kubelets list a device that has no NUMA node under node 0.
_RECORDS_NO_NODE_SINCE = (1, 23)


def devices_of(node: Node, container: Container) -> list[Device]:
    """Return a container's devices, other than isolated CPUs, each with the best word on its NUMA node."""
    granted = node.parsed.devices.others if node.parsed.devices else None
    return [
        device._replace(numa_nodes=_numa_nodes(node, device))
        for device in (granted or {}).get((container.pod_uid, container.name), ())
    ]


def _numa_nodes(node: Node, device: Device) -> Fact[CpuSet]:
    # The checkpoint has only what a plugin reported, and some report nothing.
    if by_kernel := node.parsed.pci_nodes.get(device.id):
        return by_kernel
    version = version_in(node.kubelet_version)
    if version and version < _RECORDS_NO_NODE_SINCE and device.numa_nodes.value == CpuSet.of([0]):
        return Fact(NO_CPUS, device.numa_nodes.evidence)
    return device.numa_nodes


def shows_pinned_containers_devices(node: Node) -> bool:
    """Return whether the evidence shows each pinned container's devices, or that it has none."""
    pinned, checkpoint = [each for each in node.pinned if each.state != "exited"], node.parsed.devices
    if checkpoint and checkpoint.others is not None:
        return not checkpoint.others or all(each.pod_uid and each.name for each in pinned)
    specs = [each.spec for each in pinned if each.spec]
    if len(specs) == len(pinned):
        return not any(device_resources(spec.requests) for spec in specs)
    # Kubelet writes no checkpoint until a plugin registers. A bundle never has the file.
    return checkpoint is None and node.index.has_cgroups and node.capture.method is not Method.BUNDLE
