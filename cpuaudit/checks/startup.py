"""Would kubelet start again? It validates its state only then, so every refusal can be predicted."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.checks.fault import Fault, quotes
from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import Evidence, Fact, value_of
from cpuaudit.node import Node, coverage
from cpuaudit.parsers.state import CpuManagerState

Objection = tuple[str, list[Evidence]]


def kubelet_will_not_restart(node: Node) -> Iterator[Fault]:
    objections = list(_objections(node))
    refusal = node.history.refusal
    if objections or refusal:
        reasons = "; ".join(reason for reason, _ in objections)
        opening = "kubelet's latest start was refused" if refusal else "kubelet would refuse to start"
        evidence = [*([refusal] if refusal else []), *(quote for _, quoted in objections for quote in quoted)]
        yield Fault(
            f"{opening}: {reasons}" if reasons else opening,
            list(dict.fromkeys(evidence)),
            witness="state" if objections else "log",
            # An allocation is two writes, and a reader can land between them.
            may_mend=not refusal and node.state is not None and bool(_unaccounted(node, node.state)),
        )


def _objections(node: Node) -> Iterator[Objection]:
    state, configured, damage = node.state, node.kubelet.policy, node.witnesses.unreadable_state
    # A bundle's copy went through other tools, and a paste through a person.
    if damage and node.capture.method not in ("paste", "bundle"):
        yield f"its state file is corrupt: {damage.value}", [damage.evidence]
    if state is None:
        return
    if state.checksum and not state.checksum.value and not node.capture.pasted:
        yield "the state file does not match its checksum", quotes(state.checksum)
    if configured and configured.value != state.policy.value:
        reason = f"its policy is {configured.value}, but the state file's is {state.policy.value}"
        yield reason, quotes(configured, state.policy)
    elif state.policy.value == "static":
        yield from _static_objections(node, state)


def _static_objections(node: Node, state: CpuManagerState) -> Iterator[Objection]:
    pool, reserved = state.pool, node.kubelet.reserved
    if not pool.value:
        if state.entries:
            yield "the shared pool is empty", quotes(pool)
        return
    if reserved and node.kubelet.has("strict-cpu-reservation"):
        if inside := reserved.value & pool.value:
            yield f"strictly reserved CPUs {inside} are in the shared pool", quotes(reserved, pool)
    elif reserved and _keeps_reserved_in_pool(node) and (outside := reserved.value - pool.value):
        yield f"reserved CPUs {outside} are not in the shared pool", quotes(reserved, pool)
    overlapping = [entry.cpus for entry in state.entries if entry.cpus.value & pool.value]
    if overlapping:
        cpus = CpuSet.union(entry.value for entry in overlapping) & pool.value
        yield f"CPUs {cpus} are both in an entry and in the shared pool", quotes(*overlapping[:3], pool)
    if stray := _unaccounted(node, state):
        yield f"the state file and the online CPUs differ in {stray}", quotes(pool, node.topology.online)


def _keeps_reserved_in_pool(node: Node) -> bool:
    return node.pins_platform_pods is False and node.kubelet.options is not None and not node.is_starlingx


def _unaccounted(node: Node, state: CpuManagerState) -> CpuSet:
    """The CPUs that are online or in kubelet's books, but not both."""
    if not node.online or state.policy.value != "static" or not state.pool.value:
        return NO_CPUS
    booked = CpuSet.union((state.pool.value, *(entry.cpus.value for entry in state.entries), *state.pod_cpus.values()))
    reserved = value_of(node.kubelet.reserved)
    if _keeps_reserved_in_pool(node) and not node.kubelet.has("strict-cpu-reservation"):
        reserved = NO_CPUS
    unbooked = NO_CPUS if reserved is None else node.online - booked - reserved
    return (booked - node.online) | unbooked


def state_checksum(node: Node) -> Iterator[Fault]:
    checksum = node.state.checksum if node.state else None
    if checksum and not checksum.value and node.capture.pasted:
        yield Fault("the state file does not match its checksum, so it may have been edited", quotes(checksum))


def platform_config_mismatch(node: Node) -> Iterator[Fault]:
    found = list(_contradictions(node))
    if found:
        facts = (fact for _, _, quoted in found for fact in quoted)
        by_cgroup = any("cgroup" in reason for reason, _, _ in found)
        yield Fault(
            "; ".join(reason for reason, _, _ in found),
            quotes(*facts),
            CpuSet.union(cpus for _, cpus, _ in found),
            witness="cgroups" if by_cgroup else None,
        )


def _contradictions(node: Node) -> Iterator[tuple[str, CpuSet, list[Fact[CpuSet] | None]]]:
    platform, reserved, online = node.platform, node.kubelet.reserved, node.topology.online
    is_compute = bool(node.api.node and node.api.node.openstack_compute)
    has_split = not coverage.why_not_applicable(node)
    if platform and reserved and has_split and (loose := platform.value - reserved.value):
        yield f"platform CPUs {loose} are not reserved in kubelet", loose, [platform, reserved]
    if reserved and online and (offline := reserved.value - online.value):
        yield f"reserved CPUs {offline} are not online", offline, [reserved, online]
    roots, root = node.witnesses.cgroups.roots, coverage.root_cpus(node)
    if not platform or not root or coverage.may_be_openstack_compute(node):
        return
    if is_compute and not has_split:
        # Under cgroup v2 StarlingX does not narrow the root.
        if (wider := root - platform.value) and all("/cpuset/" in each.evidence.file for each in roots):
            yield f"the pods' root cgroup lets them onto the VMs' CPUs {wider}", wider, [*roots, platform]
    elif has_split:
        needed = (node.online or NO_CPUS) - node.isolated - (value_of(reserved) or NO_CPUS) - platform.value
        if node.is_starlingx or node.pins_platform_pods:
            needed |= platform.value & (node.online or platform.value)
        if lacking := needed - root:
            yield f"the pods' root cgroup has CPUs {root}, and lacks {lacking}", lacking, [*roots, platform]
