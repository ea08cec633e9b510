"""The causes that are in kubelet's settings."""

from __future__ import annotations

from typing import Any

from cpuaudit.allocator.behaviour import OPTIONS_SINCE, alpha_options
from cpuaudit.distributions.interface import version_in
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.model.faults import Step
from cpuaudit.node import Node
from cpuaudit.remedies import kubelet
from cpuaudit.remedies.cause import Scene, cause

_STRICT = "strict-cpu-reservation"


@cause("no-reservation", "Kubelet's static policy has no reserved CPUs")
def no_reservation(scene: Scene) -> list[Step]:
    node = scene.node
    cpus = node.online_of(value_of(node.platform) or next(iter(node.topology.cores), NO_CPUS))
    what = f"reserve {cpus.in_words if cpus else 'some CPUs'} with reservedSystemCPUs"
    what += ", since deleting the state file alone does not help"
    patch = {"reservedSystemCPUs": str(cpus)} if cpus else None
    return kubelet.reconfigure(node) or kubelet.change_settings(node, what, patch)


@cause("unreserved-cpus", "Kubelet's reservation leaves out CPUs that are set aside")
def unreserved(scene: Scene) -> list[Step]:
    node = scene.node
    cpus = node.online_of(
        CpuSet.union((scene.cpus & node.isolated, *map(value_of, (node.kubelet.reserved, node.platform))))
    )
    patch = {"reservedSystemCPUs": str(cpus)} if _reserves_by_list(node) else None
    return kubelet.reconfigure(node) or kubelet.change_settings(node, f"reserve {cpus.in_words}", patch)


@cause("root-cgroup-unlike-role", "The pods' root cgroup does not fit the host's role")
def root_unlike_role(scene: Scene) -> list[Step]:
    return kubelet.reconfigure(scene.node)


@cause("policy-none", "The CPU manager's policy is none, so kubelet pins nothing")
def policy_none(scene: Scene) -> list[Step]:
    node = scene.node
    patch = {"cpuManagerPolicy": "static"} if _reserves_by_list(node) else None
    what = "use the static policy, with reserved CPUs"
    return kubelet.reconfigure(node, "static") or kubelet.change_settings(node, what, patch)


@cause("reserved-cpus-in-pool", "Kubelet lets unpinned containers onto its reserved CPUs")
def reserved_in_pool(scene: Scene) -> list[Step]:
    node = scene.node
    if not node.distribution.knows_isolated_cpus:
        return _reserve_strictly(node, NO_CPUS)
    if node.cpu_manager_policy == "none":
        return kubelet.reconfigure(node, "static")
    return [Step("This release's kubelet cannot keep them off. Releases from 21.05 do.", "cat /etc/build.info")]


@cause("isolcpus-ignored", "A stock kubelet ignores isolcpus")
def isolcpus_ignored(scene: Scene) -> list[Step]:
    node = scene.node
    if any(each.assigned and each.assigned.value & node.isolated for each in node.pinned):
        # Reserving the isolated CPUs would take them from a pod that may have been placed there on purpose.
        text = "Kubelet has handed out isolated CPUs. Have the application pin each thread, or stop isolating them."
        return [Step(text, "cat /proc/cmdline")]
    return _reserve_strictly(node, node.isolated)


def _reserve_strictly(node: Node, more: CpuSet) -> list[Step]:
    """Return the steps that keep the shared pool off the reserved CPUs, the platform's, and some more."""
    version = version_in(node.kubelet_version)
    if version and version < OPTIONS_SINCE[_STRICT] and not node.kubelet.has(_STRICT):
        text = "This kubelet cannot keep CPUs out of its shared pool. Kubernetes 1.32 and later can."
        return [Step(text, "kubectl get nodes", "cluster")]
    cpus = node.online_of(CpuSet.union((more, *map(value_of, (node.kubelet.reserved, node.platform)))))
    patch: dict[str, Any] = {"reservedSystemCPUs": str(cpus)}
    changes = [f"reserve {cpus.in_words}"]
    if not node.kubelet.has(_STRICT):
        patch["cpuManagerPolicyOptions"] = {_STRICT: "true"}
        changes.append(f"turn on the option {_STRICT}{'' if version else ' (Kubernetes 1.32 and later)'}")
    if version and version >= OPTIONS_SINCE[_STRICT] and alpha_options([_STRICT], version):
        patch["featureGates"] = {"CPUManagerPolicyAlphaOptions": True}
        changes.append("open the feature gate CPUManagerPolicyAlphaOptions")
    if node.cpu_manager_policy == "none":
        patch["cpuManagerPolicy"] = "static"
        changes.append("use the static policy")
    # With no CPU left in the pool, unpinned containers would stay wherever they are.
    leaves_a_pool = bool((value_of(node.pool) or node.online or NO_CPUS) - cpus)
    is_safe = _reserves_by_list(node) and leaves_a_pool and (version or node.kubelet.has(_STRICT))
    return kubelet.change_settings(node, ", and ".join(changes), patch if is_safe else None)


def _reserves_by_list(node: Node) -> bool:
    """Return whether kubelet's file lists its reserved CPUs. Where it does not, other settings may forbid a list."""
    reserved = node.kubelet.reserved
    return reserved is not None and reserved.evidence.text.startswith("reservedSystemCPUs")
