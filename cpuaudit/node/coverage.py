"""A pass must prove its coverage. This decides what a host's evidence accounts for."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.capture import Kind
from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Container, Gap, value_of
from cpuaudit.node.host import Node
from cpuaudit.parsers import cgroups
from cpuaudit.text import listing, printable


def has_kubelet(node: Node) -> bool:
    seen = node.witnesses
    denied = any(missing.kind in (Kind.STATE, Kind.CGROUPS) for missing in node.capture.missing)
    evidence = (node.capture.of(Kind.STATE), node.kubelet.seen, node.history.lines, seen.table, seen.log_names)
    return denied or any(evidence) or node.census.saw_kernel or bool(node.containers)


def why_not_applicable(node: Node) -> str | None:
    """Positive evidence that the host has no platform/application split."""
    setting = node.witnesses.setting
    is_static = node.cpu_manager_policy == "static"
    if setting("nodetype") == "storage":
        return "a storage node runs no applications"
    if setting("nodetype") == "controller" and "worker" not in (setting("subfunction") or "worker"):
        return "all the CPUs of a standard controller are platform CPUs"
    if setting("distributed_cloud_role") == "systemcontroller" and setting("nodetype") != "worker":
        return "all the CPUs of a system controller are platform CPUs"
    if (setting("virtual_system") or "").lower() == "true" and not is_static:
        return "a virtual system does not pin pods"
    if node.api.node and node.api.node.openstack_compute and not is_static:
        return "an OpenStack compute keeps every pod on the platform CPUs by design"
    if (
        node.platform_source == "worker_reserved.conf"
        and node.platform
        and node.online
        and node.online <= node.platform.value
    ):
        return "every CPU of this host is a platform CPU"
    if not node.platform and node.kubelet.fully_known and node.cpu_manager_policy == "none" and not node.is_starlingx:
        return "this kubelet reserves no CPUs; give --platform-cpus if some are meant for the platform"
    return None


def root_cpus(node: Node) -> CpuSet:
    return cgroups.allowed_by(node.witnesses.cgroups.roots)


def may_be_openstack_compute(node: Node) -> bool:
    """Only the node's label tells that design from Launchpad 1851569, where the same thing was a bug."""
    if not node.is_starlingx or node.cpu_manager_policy != "none" or not node.platform or node.api.node:
        return False
    unpinned = CpuSet.union(value_of(each.cgroup or each.runtime) for each in node.running)
    return (root_cpus(node) or unpinned).confined_to(node.platform.value)


def unmasked(node: Node) -> list[Container]:
    """Running containers whose masks are needed and missing. One that only just started is let off."""
    if node.cpu_manager_policy != "none":
        return []
    before = {each.id for each in node.earlier.running if not each.threads} if node.earlier else None
    return [each for each in node.running if not each.threads and (before is None or each.id in before)]


def gaps(node: Node) -> Iterator[Gap]:
    """What keeps a host with a platform/application split from being `audited`."""
    table = node.witnesses.table
    if not node.platform:
        yield Gap("the platform CPUs are unknown; give them with --platform-cpus")
    if table and not table.whole:
        yield Gap("the kube-cpusets table is cut short; paste all of it", vital=not node.state)
    accounted = node.state or node.census.saw_kernel or (table and table.whole)
    already_told = node.capture.of(Kind.STATE) or any(m.kind is Kind.STATE for m in node.capture.missing)
    if not accounted and not already_told:
        yield Gap("no state file or cgroups account for the containers; add /var/lib/kubelet/cpu_manager_state")
    if may_be_openstack_compute(node):
        yield Gap(
            "every pod is confined to the platform CPUs, which is right only on an OpenStack compute; "
            "give --kubeconfig or --kube-json, so that the node's label can be read"
        )
    elif node.cpu_manager_policy == "none" and not node.census.processes:
        yield Gap("under policy none only the threads' masks show where containers run; scan the host itself")
    elif lacking := unmasked(node):
        yield Gap(f"no thread masks were read for {listing(map(str, lacking))}")
    elif not node.state and (unseen := [each for each in node.running if not node.runs_on(each)]):
        yield Gap(f"nothing shows the CPUs of {listing(map(str, unseen))}; add /var/lib/kubelet/cpu_manager_state")
    if node.platform and node.pool and node.pool.value.confined_to(node.platform.value) and not node.census.complete:
        yield Gap(
            "the shared pool holds only platform CPUs, and the containers in it are unknown; scan the host itself"
        )
    for container in node.containers:
        if printable(str(container)) != str(container):
            yield Gap(f"the name {printable(str(container))} holds control characters, so the evidence was altered")
