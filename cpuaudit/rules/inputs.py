"""What a rule can read. From these, the engine works out how much of each rule it could check on a host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cpuaudit.distributions.interface import PlatformPods
from cpuaudit.node import Node, coverage
from cpuaudit.sources.evidence import Kind


@dataclass(frozen=True, eq=False)
class Input:
    """Something that a rule reads: a kind of evidence, or a fact that is worked out from some."""

    name: str  # in saved results
    why_missing: Callable[[Node], str | None]
    kinds: tuple[Kind, ...] = ()  # the evidence that it comes from
    is_precondition: bool = False  # without it the rule has nothing to find, as opposed to no way of finding it

    def why_lost(self, node: Node) -> str | None:
        """Say why some of its evidence could not be read. What was read of it may then mislead."""
        return next(filter(None, (node.parsed.status(kind).reason for kind in self.kinds)), None)


def evidence(kind: Kind) -> Input:
    """Make an input of one kind of evidence."""
    return fact(kind.value, lambda node: node.capture.of(kind), f"it needs {kind.title}", kind)


def fact(name: str, is_known: Callable[[Node], object], reason: str, *kinds: Kind) -> Input:
    """Make an input that is missing, for this reason, wherever `is_known` gives nothing."""
    return Input(name, lambda node: None if is_known(node) else reason, kinds)


NOT_STATIC = "the CPU manager's policy is not static"
STATIC_POLICY = Input(
    "static-policy", lambda node: NOT_STATIC if node.cpu_manager_policy == "none" else None, is_precondition=True
)
PLATFORM_SPLIT = Input("platform-split", coverage.why_not_applicable, is_precondition=True)

# Kubelet's side.
STATE_FILE = fact("state", lambda node: node.state, "it needs the state file", Kind.STATE)
LOG = fact("log", lambda node: node.history.lines, "it needs kubelet's log", Kind.LOG, Kind.ROTATED_LOG)
KUBE_CPUSETS = fact("kube-cpusets", lambda node: node.parsed.table, "it needs kube-cpusets", Kind.KUBE_CPUSETS)
PODS = Input("api", lambda node: node.api.why_no_pods)
DEVICES = evidence(Kind.DEVICES)
ASSIGNMENTS = fact("assignments", lambda node: node.shows_assignments, "it needs the state file")
KNOWN_POLICY = fact("known-policy", lambda node: not node.has_unknown_policy, "the CPU manager's policy is unknown")
EXCLUSIVE_ENTRIES = (
    STATIC_POLICY,
    KNOWN_POLICY,
    ASSIGNMENTS,
    fact(
        "exclusive-entries", lambda node: node.can_tell_exclusive, "exclusive entries cannot be told from platform ones"
    ),
)
SHARED_POOL = fact(
    "shared-pool", lambda node: node.pool or node.cpu_manager_policy == "none", "it needs the state file"
)
KUBELET_SETTINGS = fact("kubelet-settings", lambda node: node.kubelet.has_cpu_settings, "it needs kubelet's settings")
KNOWN_KUBELET = fact(
    "known-kubelet",
    lambda node: node.distribution.platform_pods is not PlatformPods.UNKNOWN,
    "nothing says whether kubelet pins platform pods",
)

# The host.
PLATFORM_CPUS = fact("platform-cpus", lambda node: node.platform, "the platform CPUs are unknown")
NODE_LABELS = fact(
    "node-labels", lambda node: not coverage.may_be_openstack_compute(node), "the node's labels are unknown"
)
ONLINE_CPUS = fact("online-cpus", lambda node: node.online, "the online CPUs are unknown")
ISOLATED_CPUS = fact("isolated-cpus", lambda node: node.topology.isolated, "the isolated CPUs are unknown")
CORES = fact("cores", lambda node: node.topology.cores, "it needs the CPU topology")
NUMA_NODES = fact("numa-nodes", lambda node: node.topology.numa, "it needs the CPU topology")
RUNNING_CONTAINERS = fact(
    "running-containers", lambda node: node.index.complete or node.api.pods, "nothing says which containers run"
)

# The kernel's side.
CGROUPS = fact("cgroups", lambda node: node.index.has_cgroups, "it needs the cgroups", Kind.CGROUPS)
SOME_CGROUPS = fact("some-cgroups", lambda node: node.parsed.cgroups.leaves, "it needs the cgroups", Kind.CGROUPS)
ROOT_CGROUP = fact("root-cgroup", lambda node: node.parsed.cgroups.roots, "it needs the pods' root cgroup")
MASKS = fact("masks", lambda node: node.shows_masks, "it needs the containers' thread masks", Kind.PROCESSES)
HOST_PROCESSES = fact(
    "host-processes", lambda node: node.host_processes, "it needs the host's processes", Kind.PROCESSES
)
INTERRUPTS = fact(
    "interrupts", lambda node: node.parsed.interrupts, "it needs /proc/irq", Kind.INTERRUPTS, Kind.INTERRUPT_NAMES
)
PROCESSES_OR_INTERRUPTS = fact(
    "processes-or-interrupts",
    lambda node: node.host_processes or node.parsed.interrupts,
    "it needs the host's processes",
)

# The JSON's `witnesses`: the inputs that say where a container runs.
WITNESSES = (STATE_FILE, LOG, CGROUPS, MASKS, KUBE_CPUSETS, PODS)
