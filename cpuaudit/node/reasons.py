"""Says why a container is where it is."""

from __future__ import annotations

from cpuaudit.distributions.stock import why_exclusive
from cpuaudit.model.containers import ISOLATED_RESOURCE, Container
from cpuaudit.node.node import Node
from cpuaudit.text import count


def why(node: Node, container: Container) -> str:
    return f"{container.pool}: {_REASONS[container.pool](node, container)}"


def _exclusive(node: Node, container: Container) -> str:
    if container.assigned is None:
        return "kubelet gave it CPUs of its own"
    held, owed = len(container.assigned.value), node.distribution.entitlement(container)
    if owed.pool != "unknown" and owed.cpus != held:
        return f"its entry has {count(held, 'CPU')}, although {owed.reason}"
    return why_exclusive(held) + ("; the entry outlives the container" if container.state == "exited" else "")


def _shared(node: Node, container: Container) -> str:
    if node.others_set_cpusets:
        return "the CPU manager's policy is none, and something other than kubelet sets cpusets"
    owed = node.distribution.entitlement(container)
    if owed.pool == "shared":
        return owed.reason
    if owed.pool == "unknown":
        return f"kubelet has no entry for it; {owed.reason}"
    return f"it qualifies for {owed.pool} CPUs, yet kubelet has no entry for it"


def _unknown(node: Node, container: Container) -> str:
    if node.has_unknown_policy:
        return node.distribution.entitlement(container).reason
    if container.assigned:
        return "several containers have this entry, and nothing says whether these are the platform CPUs"
    return "it cannot be matched to an entry" if node.state else "kubelet's state file was not read"


_REASONS = {
    "platform": lambda node, container: node.distribution.why_on_platform(container),
    "exclusive": _exclusive,
    "isolated": lambda node, container: f"kubelet gave it isolated CPUs, as it does for {ISOLATED_RESOURCE}",
    "shared": _shared,
    "unknown": _unknown,
}
