"""The evidence that a rule can need. Without it, the rule is skipped and says why."""

from __future__ import annotations

from collections.abc import Callable

from cpuaudit.distributions.interface import PlatformPods
from cpuaudit.node import Node, coverage

Need = Callable[[Node], "str | None"]  # None if it is met, or else the reason to skip


def _need(is_met: Callable[[Node], object], reason: str) -> Need:
    return lambda node: None if is_met(node) else reason


def _pods(node: Node) -> str | None:
    return node.api.why_no_pods


PODS: Need = _pods
PLATFORM_CPUS = _need(lambda node: node.platform, "the platform CPUs are unknown")
NODE_LABELS = _need(lambda node: not coverage.may_be_openstack_compute(node), "the node's labels are unknown")
NOT_STATIC = "the CPU manager's policy is not static"
STATIC_POLICY = _need(lambda node: node.cpu_manager_policy in (None, "static"), NOT_STATIC)
STATE_FILE = _need(lambda node: node.state, "it needs the state file")
ENTRIES = _need(lambda node: node.state or node.parsed.table, "it needs the state file")
SHARED_POOL = _need(lambda node: node.pool or node.cpu_manager_policy == "none", "it needs the state file")
CGROUPS = _need(lambda node: node.parsed.cgroups.leaves, "it needs the cgroups")
KNOWN_KUBELET = _need(
    lambda node: node.distribution.platform_pods is not PlatformPods.UNKNOWN,
    "nothing says whether kubelet pins platform pods",
)
RUNNING_CONTAINERS = _need(lambda node: node.index.complete or node.api.pods, "nothing says which containers run")
CORES = _need(lambda node: node.topology.cores, "it needs the CPU topology")
NUMA_NODES = _need(lambda node: node.topology.numa, "it needs the CPU topology")
ISOLATED_CPUS = _need(lambda node: node.topology.isolated, "the isolated CPUs are unknown")
HOST_PROCESSES = _need(lambda node: node.host_processes or node.parsed.interrupts, "it needs the host's processes")
STATE_OR_LOG = _need(
    lambda node: node.state or node.history.lines or node.parsed.unreadable_state, "it needs the state file or the log"
)
RESERVATION_OR_CGROUPS = _need(
    lambda node: node.kubelet.reserved or node.parsed.cgroups.roots, "it needs kubelet's reservation or the cgroups"
)
MASKS = _need(lambda node: node.host_processes and node.index.processes, "it needs the processes' masks")
CPU_STATS = _need(lambda node: node.index.has_cgroups and node.parsed.cpu_stats, "it needs the cgroups' cpu.stat")
MEMORY_NODES = _need(lambda node: node.parsed.memory_nodes, "it needs the cgroups' cpuset.mems")
EXCLUSIVE_ENTRIES = (
    STATIC_POLICY,
    ENTRIES,
    _need(lambda node: node.can_tell_exclusive, "exclusive entries cannot be told from platform ones"),
)
