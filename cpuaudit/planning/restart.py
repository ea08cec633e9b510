"""Starts a host's kubelet afresh under new settings, and admits its pods again."""

from __future__ import annotations

from dataclasses import replace

from cpuaudit.allocator import Allocator, allocator_of
from cpuaudit.allocator.behaviour import alpha_options
from cpuaudit.model.containers import ISOLATED_RESOURCE, Pool
from cpuaudit.model.plan import Restart
from cpuaudit.node import Node, startup
from cpuaudit.parsers.devices import DeviceCheckpoint
from cpuaudit.parsers.kube import ApiNode
from cpuaudit.planning.host import PlannedHost
from cpuaudit.planning.hosted_pods import HostedPod
from cpuaudit.planning.settings import NewSettings, applied
from cpuaudit.text import listing


def restart(host: PlannedHost, settings: NewSettings) -> None:
    """Empty a host, give it some settings, and admit its pods again, the oldest first."""
    old, old_allocator, returning = host.node, host.allocator, host.hosted_pods
    node = applied(old, settings, old_allocator.machine.cpus)
    gate = _missing_feature_gate(old, node)
    host.restart = _with_old_state_file(node, gate)

    offers_isolated = node.distribution.knows_isolated_cpus if settings.isolated else bool(old_allocator.isolated)
    parsed = replace(node.parsed, state=None, unreadable_state=None, devices=DeviceCheckpoint(offers_isolated, {}))
    host.node, host.hosted_pods = replace(node, parsed=parsed, containers=(), api=replace(node.api, pods=[])), []
    allocator = allocator_of(host.node)
    host.allocator = replace(allocator, unrequested=_allocatable(old.api.node, old_allocator, allocator))

    if gate:
        host.note(gate)
    if _is_another_release(old, node):
        host.seen_namespaces.clear()
    for hosted in returning:
        _readmit(host, hosted, old)
    pinned = [each.hosted for each in host.arrivals if each.hosted.exclusive or each.hosted.isolated]
    if len(pinned) > 1 and not all(each.pod and each.pod.created for each in pinned):
        host.note("the pods' ages are unknown, and another order of admission may give other CPUs")


def _missing_feature_gate(old: Node, new: Node) -> str | None:
    """Name the feature gate that the new options need, unless the present ones show that it is on."""
    needing = alpha_options(new.kubelet.options, new.distribution.traces.kubernetes)
    if not needing or alpha_options(old.kubelet.options, old.distribution.traces.kubernetes):
        return None
    return f"this kubelet starts with {listing(needing)} only if the feature gate CPUManagerPolicyAlphaOptions is on"


def _with_old_state_file(node: Node, missing_gate: str | None) -> Restart:
    """Say whether kubelet would start under its new settings, if its state file were left in place."""
    if objections := [each.reason for each in startup.objections(node)]:
        return Restart(starts=False, why="; ".join(objections))
    if node.state is None or not startup.has_known_settings(node):
        return Restart(starts=None, why="its state file, its settings or the online CPUs were not read")
    return Restart(starts=None, why=missing_gate) if missing_gate else Restart(starts=True, why=None)


def _allocatable(node: ApiNode | None, old: Allocator, new: Allocator) -> dict[str, int] | None:
    """Return what the node would report as allocatable, once other CPUs are reserved or isolated."""
    if node is None or not node.allocatable:
        return None
    amounts = dict(node.allocatable)
    if "cpu" in amounts:
        amounts["cpu"] -= 1000 * (len(new.reserved) - len(old.reserved))
    if new.isolated != old.isolated:
        amounts[ISOLATED_RESOURCE] = 1000 * len(new.isolated)
    return amounts


def _is_another_release(old: Node, new: Node) -> bool:
    return new.distribution.traces.settings != old.distribution.traces.settings


def _pool_without_the_api(old: Node, new: Node, present: Pool) -> Pool:
    """Return the new pool of a container whose requests and labels are unknown."""
    if new.cpu_manager_policy == "none":
        return "shared"
    return "unknown" if old.cpu_manager_policy == "none" or _is_another_release(old, new) else present


def _readmit(host: PlannedHost, hosted: HostedPod, old: Node) -> None:
    if hosted.pod and not hosted.pod.deleted:
        host.receive(HostedPod.of(hosted.pod), host.try_to_admit(hosted.pod), hosted)
    elif not hosted.pod and any(each.state != "exited" for each in hosted.containers):
        pools = [_pool_without_the_api(old, host.node, each.pool) for each in hosted.containers]
        host.receive(hosted, host.allocator.admit(hosted.demand_in(pools)), hosted)
