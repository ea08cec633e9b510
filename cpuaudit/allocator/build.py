"""Sets an Allocator up as a host's kubelet stands now."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cpuaudit.allocator import hints
from cpuaudit.allocator.admission import Allocator
from cpuaudit.allocator.behaviour import MODELLED_OPTIONS, NEWEST, OLDEST, OPTIONS_SINCE, Behaviour, Unknown
from cpuaudit.allocator.machine import Machine
from cpuaudit.distributions.interface import PlatformPods
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Gap, value_of
from cpuaudit.node import Node
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import listing

_MOST_NUMA_NODES = 8  # the topology manager's own limit
_MOST_NUMA_NODES_TO_SPREAD = 4  # beyond that, kubelet's search overwrites its own best result


def allocator_of(node: Node) -> Allocator:
    """Return what a host's kubelet would do with its next pod."""
    machine = _machine(node)
    behaviour = _behaviour(node)
    unknowns = [*_unknown_pools(node), *_unmodelled(node, behaviour, machine), *_unseen(node, behaviour)]
    unknown = next((each for each in unknowns if not each.fit_is_known), next(iter(unknowns), None))
    # Kubelet drops the entries of pods that have ended before it admits another.
    holders = of_live_pods(node)
    held = CpuSet.union(value_of(each.assigned) for each in holders)
    ended = CpuSet.union(value_of(each.assigned) for each in node.pinned if each.pool == "exclusive") - held
    isolated = _offered_isolated_cpus(node)
    return Allocator(
        machine,
        replace(behaviour, unknown=unknown),
        pool=CpuSet.union((value_of(node.pool), ended)),
        reserved=value_of(node.kubelet.reserved) or value_of(node.platform) or NO_CPUS,
        isolated=isolated,
        free_isolated=isolated - held - CpuSet.union(map(node.granted_isolated, holders)),
        unrequested=_unrequested(node),
    )


def of_live_pods(node: Node) -> list[Container]:
    """Return the containers of all pods but those that the API shows to have finished or gone."""
    may_run = {each.pod_uid for each in node.containers if each.state != "exited"}

    def is_live(container: Container) -> bool:
        if container.api_pod:
            return not container.api_pod.finished
        return container.pod_uid is None or container.pod_uid in may_run or bool(node.api.why_no_pods)

    return list(filter(is_live, node.containers))


def _offered_isolated_cpus(node: Node) -> CpuSet:
    """Return the isolated CPUs that pods can request. A stock kubelet treats them as any other CPU."""
    is_offered = node.hands_out_isolated or (node.parsed.devices is None and node.distribution.pins_platform_pods)
    return node.isolated if is_offered else NO_CPUS


def _unrequested(node: Node) -> dict[str, int] | None:
    if node.api.node is None or not node.api.node.allocatable:
        return None
    requests = [pod.requests for pod in node.api.pods if not pod.finished]
    return {
        name: amount - sum(each.get(name, 0) for each in requests) for name, amount in node.api.node.allocatable.items()
    }


def _machine(node: Node) -> Machine:
    """Group the CPUs. Whatever the evidence lacks is filled in, which serves for counting them."""
    topology, cpus = node.topology, _known_cpus(node)
    numa = tuple(topology.numa.values()) if _covers(node, list(topology.numa.values())) else (cpus,)
    sockets = tuple(socket for _, socket in sorted(topology.sockets.items()))
    cores = tuple(topology.cores) if _covers(node, topology.cores) else tuple(CpuSet.of([cpu]) for cpu in cpus)
    return Machine(numa, sockets if _covers(node, list(sockets)) else numa, cores)


def _known_cpus(node: Node) -> CpuSet:
    in_state = node.state.pool_and_entries if node.state else value_of(node.pool)
    return node.online or CpuSet.union((in_state, value_of(node.platform)))


def _covers(node: Node, groups: list[CpuSet]) -> bool:
    """Return whether each of the host's CPUs is in exactly one of some groups."""
    cpus = _known_cpus(node)
    return bool(groups) and CpuSet.union(groups) == cpus and sum(map(len, groups)) == len(cpus)


def _behaviour(node: Node) -> Behaviour:
    kubelet = node.kubelet
    return Behaviour(
        version=node.distribution.traces.kubernetes or NEWEST,
        options=kubelet.options or frozenset(),
        topology_policy=kubelet.topology_policy or "none",
        topology_scope=kubelet.topology_scope or (None if node.capture.of(Kind.OLD_FORMAT) else "container"),
        has_memory_manager=(kubelet.memory_policy or "").lower() == "static",
        aligns_isolated_cpus=node.distribution.aligns_isolated_cpus,
        assumptions=tuple(_assumptions(node)),
    )


def _assumptions(node: Node) -> Iterator[Gap]:
    if node.distribution.traces.kubernetes is None:
        yield Gap("kubelet's version is unknown, and is assumed to be a recent one", vital=False)
    if not _covers(node, list(node.topology.sockets.values())):
        yield Gap("the evidence lacks the CPUs' sockets, so each NUMA node is assumed to be one socket", vital=False)
    if not node.kubelet.fully_known:
        text = "not all of kubelet's configuration was read, so any setting that was not seen has its default"
        yield Gap(text, vital=not (node.distribution.sets_cpus_by_flags and node.kubelet.has_cpu_settings))


def _unknown_pools(node: Node) -> Iterator[Unknown]:
    if node.has_unknown_policy:
        reason = f"cpuaudit does not model the CPU manager policy {node.cpu_manager_policy!r}"
        yield Unknown(reason, is_unmodelled=True, covers_every_pod=True)
    elif node.cpu_manager_policy != "none" and node.free is None:
        yield Unknown("it needs kubelet's state file, and its reserved CPUs", covers_every_pod=True)
    elif node.distribution.platform_pods is PlatformPods.UNKNOWN:
        reason = "nothing says whether kubelet pins platform pods"
        yield Unknown(reason, is_unmodelled=True, fit_is_known=True, covers_every_pod=True)


def _unmodelled(node: Node, behaviour: Behaviour, machine: Machine) -> Iterator[Unknown]:
    def unmodelled(what: str, *, fit_is_known: bool) -> Unknown:
        return Unknown(f"cpuaudit does not model {what}", is_unmodelled=True, fit_is_known=fit_is_known)

    policy, numa_nodes = behaviour.topology_policy, len(machine.numa_nodes)
    if not OLDEST <= behaviour.version <= NEWEST:
        yield unmodelled("kubelet {}.{}".format(*behaviour.version), fit_is_known=True)
    for option in sorted(behaviour.options - MODELLED_OPTIONS):
        may_refuse = option not in OPTIONS_SINCE or (option == "align-by-socket" and behaviour.refuses_by_topology)
        yield unmodelled(f"the CPU manager's option {option}", fit_is_known=not may_refuse)
    if policy not in hints.POLICIES or behaviour.topology_scope not in (*hints.SCOPES, None):
        yield unmodelled(
            f"the topology manager's policy {policy}, scope {behaviour.topology_scope}", fit_is_known=False
        )
    # Its options choose between several NUMA nodes by their distances, which differ only if there are more than two.
    if node.kubelet.topology_options and policy in ("best-effort", "restricted") and numa_nodes > 2:
        options = listing(sorted(node.kubelet.topology_options))
        yield unmodelled(f"the topology manager's option {options}", fit_is_known=True)
    if policy != "none" and numa_nodes > _MOST_NUMA_NODES:
        yield unmodelled(f"the topology manager on {numa_nodes} NUMA nodes", fit_is_known=False)
    if "distribute-cpus-across-numa" in behaviour.options and numa_nodes > _MOST_NUMA_NODES_TO_SPREAD:
        yield unmodelled(f"distribute-cpus-across-numa on {numa_nodes} NUMA nodes", fit_is_known=numa_nodes <= 8)
    if len(set(map(len, machine.cores))) > 1 or len(set(map(len, machine.sockets))) > 1:
        yield unmodelled("cores or sockets of different sizes", fit_is_known=not behaviour.wants_whole_cores)


def _unseen(node: Node, behaviour: Behaviour) -> Iterator[Unknown]:
    advice = "scan the host itself, or add the output of `lscpu -e`"
    if not _covers(node, list(node.topology.numa.values())):
        yield Unknown(f"the NUMA nodes are unknown; {advice}", fit_is_known=not behaviour.refuses_by_topology)
    if not _covers(node, node.topology.cores):
        yield Unknown(f"the physical cores are unknown; {advice}", fit_is_known=not behaviour.wants_whole_cores)
