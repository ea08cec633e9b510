"""Starts a host's kubelet afresh under new settings, and admits its pods again."""

from __future__ import annotations

from dataclasses import replace

from cpuaudit.allocator import Allocator, allocator_of
from cpuaudit.model.containers import ISOLATED_RESOURCE, Pool
from cpuaudit.model.plan import Restart
from cpuaudit.node import Node, startup
from cpuaudit.parsers.devices import IsolatedDevices
from cpuaudit.parsers.kube import ApiNode
from cpuaudit.planning.host import PlannedHost
from cpuaudit.planning.settings import NewSettings, applied
from cpuaudit.planning.tenants import Tenant


def restart(host: PlannedHost, settings: NewSettings) -> None:
    """Empty a host, give it some settings, and admit its pods again, the oldest first."""
    old, old_allocator, returning = host.node, host.allocator, host.tenants
    node = applied(old, settings, old_allocator.machine.cpus)
    host.restart = _with_old_state_file(node)

    offers_isolated = node.distribution.knows_isolated_cpus if settings.isolated else bool(old_allocator.isolated)
    parsed = replace(node.parsed, state=None, unreadable_state=None, devices=IsolatedDevices(offers_isolated, {}))
    host.node, host.tenants = replace(node, parsed=parsed, containers=(), api=replace(node.api, pods=[])), []
    allocator = allocator_of(host.node)
    host.allocator = replace(allocator, unrequested=_allocatable(old.api.node, old_allocator, allocator))

    if _is_another_release(old, node):
        host.seen_namespaces.clear()
    pool = _pool_without_the_api(old, node)
    for tenant in returning:
        _readmit(host, tenant, pool)
    pinned = [each.tenant for each in host.arrivals if each.tenant.exclusive or each.tenant.isolated]
    if len(pinned) > 1 and not all(each.pod and each.pod.created for each in pinned):
        host.note("the pods' ages are unknown, and another order of admission may give other CPUs")


def _with_old_state_file(node: Node) -> Restart:
    if objections := [each.reason for each in startup.objections(node)]:
        return Restart(starts=False, why="; ".join(objections))
    if node.state is None or not startup.has_known_settings(node):
        return Restart(starts=None, why="its state file, its settings or the online CPUs were not read")
    return Restart(starts=True, why=None)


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


def _pool_without_the_api(old: Node, new: Node) -> Pool | None:
    """Return the pool of a container whose requests and labels are unknown. None: the one that it has now."""
    if new.cpu_manager_policy == "none":
        return "shared"
    return "unknown" if old.cpu_manager_policy == "none" or _is_another_release(old, new) else None


def _readmit(host: PlannedHost, tenant: Tenant, pool: Pool | None) -> None:
    if tenant.pod and not tenant.pod.deleted:
        host.receive(Tenant.of(tenant.pod), host.try_to_admit(tenant.pod), tenant)
    elif not tenant.pod and any(each.state != "exited" for each in tenant.containers):
        host.receive(tenant, host.allocator.admit(tenant.demand_as_placed(pool)), tenant)
