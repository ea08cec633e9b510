"""Builds the Node that a host would be after the change, for the rules to judge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cpuaudit.allocator import Allocator
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact
from cpuaudit.node import Node
from cpuaudit.parsers.devices import DeviceCheckpoint
from cpuaudit.parsers.state import CpuManagerState, Entry
from cpuaudit.planning.hosted_pods import HostedPod

PLANNED = Evidence("the plan", None, "kubelet's state after the change")


def forecast(node: Node, allocator: Allocator, hosted_pods: Sequence[HostedPod]) -> Node:
    """Return a host with these pods on it, and with the state file that kubelet would have written for them."""
    containers = tuple(_with_cpus(node, each) for hosted in hosted_pods for each in hosted.containers)
    pool = Fact(allocator.pool, PLANNED) if node.pool else None
    held = {(each.pod_uid, each.name): hosted.isolated[each.name] for hosted in hosted_pods for each in hosted.holders}
    return replace(
        node,
        parsed=replace(
            node.parsed,
            state=_state(node, pool, containers),
            devices=DeviceCheckpoint(bool(allocator.isolated), held),
        ),
        api=replace(node.api, pods=[hosted.pod for hosted in hosted_pods if hosted.pod]),
        pool=pool,
        containers=containers,
    )


def _with_cpus(node: Node, container: Container) -> Container:
    """Say where a container would run, if kubelet's state will not: the runtime pins it, or nothing does."""
    if container.assigned:
        return container
    if container.pool == "platform" and node.platform:
        return container._replace(runtime=node.platform)
    if container.pool == "shared" and node.cpu_manager_policy == "none":
        return container._replace(runtime=node.topology.online)
    return container


def _state(node: Node, pool: Fact[CpuSet] | None, containers: Sequence[Container]) -> CpuManagerState | None:
    policy = node.cpu_manager_policy
    if policy is None or (pool is None and policy != "none"):
        return None
    entries = tuple(
        Entry(None, each.pod_key or each.id, each.name, each.assigned) for each in containers if each.assigned
    )
    pod_cpus = node.state.pod_cpus if node.state else {}
    return CpuManagerState(Fact(policy, PLANNED), pool or Fact(NO_CPUS, PLANNED), entries, pod_cpus, checksum=None)
