"""Would kubelet start again? It validates its state only then, so every refusal can be predicted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cpuaudit.distributions.interface import ReservedCpus
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact, Gap, value_of
from cpuaudit.node import Node, coverage
from cpuaudit.parsers import kubelet_log
from cpuaudit.parsers.kubelet_log import RefusalCause
from cpuaudit.parsers.state import CpuManagerState
from cpuaudit.rules import inputs
from cpuaudit.rules.fault import Fault, evidence_of
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import SHOW_STATE, rule


class _Contradiction(NamedTuple):
    """Two settings that cannot both be right."""

    message: str
    cpus: CpuSet
    facts: list[Fact[CpuSet] | None]
    rests_on: tuple[Input, ...]


Objection = tuple[str, list[Evidence]]
_VALIDATED = (inputs.STATE_FILE, inputs.KUBELET_SETTINGS, inputs.ONLINE_CPUS)
_ANY_WORD_FROM_KUBELET = inputs.fact(
    "kubelet",
    lambda node: node.state or node.parsed.unreadable_state or node.history.lines or node.kubelet.fully_known,
    "it needs the state file or the log",
)
_BY_ROOT = (inputs.CGROUPS, inputs.ROOT_CGROUP, inputs.PLATFORM_CPUS, inputs.ONLINE_CPUS)
_RESERVATION = inputs.fact(
    "reservation", lambda node: node.kubelet.reserved or node.kubelet.fully_known, "it needs kubelet's reservation"
)
_RESERVATION_OR_CGROUPS = inputs.fact(
    "reservation-or-cgroups",
    lambda node: node.kubelet.reserved or node.parsed.cgroups.roots,
    "it needs kubelet's reservation or the cgroups",
)


@rule(
    "kubelet-will-not-restart",
    severity="error",
    title="Kubelet will not start",
    meaning="Kubelet's start-up validation would refuse its state file or its settings, or its latest start was "
    "refused.",
    why="A running kubelet does not check again, so the node fails at the next restart, reboot or upgrade. Pods "
    "keep running meanwhile, and systemd may still call kubelet active.",
    confirm=f"{SHOW_STATE}; sudo grep -h 'cpu manager' /var/log/daemon.log | tail -n 1",
    remedy="Undo the configuration change. To keep it: drain the node, stop kubelet, delete cpu_manager_state, start"
    " kubelet. On StarlingX, lock and unlock the host.",
    needs=[_ANY_WORD_FROM_KUBELET],
    reads=_VALIDATED,
    helped_by=[inputs.LOG],
    is_urgent=True,
)
def kubelet_will_not_restart(node: Node) -> Iterator[Fault | Gap]:
    objections = list(_objections(node))
    refusal = node.history.refusal
    if not objections and not refusal:
        return
    if refusal and node.state and not objections and node.capture.may_be_cut(refusal.evidence):
        yield Gap(f"{refusal.evidence.file} is cut short; if no good start followed, kubelet is refusing to start")
        return
    reasons = "; ".join(reason for reason, _ in objections)
    message = f"kubelet would refuse to start: {reasons}"
    evidence = [quote for _, quoted in objections for quote in quoted]
    if refusal:
        message = ": ".join(filter(None, ("kubelet's latest start was refused", refusal.value or reasons)))
        evidence.insert(0, refusal.evidence)
    yield Fault(
        message,
        list(dict.fromkeys(evidence)),
        rests_on=_VALIDATED if objections else (inputs.LOG,),
        rests_on_settings=not refusal,
        title="Kubelet is refusing to start" if refusal else "Kubelet will fail at its next restart",
        remedy=_remedy(node),
        # An allocation is two writes, and a reader can land between them.
        transient=not refusal and node.state is not None and bool(_unaccounted(node, node.state)),
    )


def _remedy(node: Node) -> str:
    refusal = node.history.refusal
    cause = kubelet_log.cause_of_refusal(refusal.evidence.text) if refusal else RefusalCause.STATE_FILE
    if cause is RefusalCause.NO_RESERVATION or _lacks_a_reservation(node):
        return (
            "Reserve some CPUs with reservedSystemCPUs, or use the policy none. Deleting the state file does not help."
        )
    if cause is RefusalCause.SETTINGS:
        return "Correct the setting that kubelet names. Deleting the state file does not help."
    return node.distribution.remedy_for_state_file


def _lacks_a_reservation(node: Node) -> bool:
    return value_of(node.kubelet.policy) == "static" and node.kubelet.reserves_nothing


def _objections(node: Node) -> Iterator[Objection]:
    """What kubelet's start-up validation would object to."""
    state, configured, damage = node.state, node.kubelet.policy, node.parsed.unreadable_state
    if configured and _lacks_a_reservation(node):
        absence = Evidence(configured.evidence.file, None, "no CPUs are reserved")
        yield "the static policy needs reserved CPUs, and none are set", [configured.evidence, absence]
    if damage:
        yield f"its state file is corrupt: {damage.value}", [damage.evidence]
    if state is None:
        return
    if state.checksum and not state.checksum.value and not node.capture.pasted:
        yield "the state file does not match its checksum", evidence_of(state.checksum)
    if configured and configured.value != state.policy.value:
        reason = f"its policy is {configured.value}, but the state file's is {state.policy.value}"
        yield reason, evidence_of(configured, state.policy)
    elif state.policy.value == "static":
        yield from _static_objections(node, state)


def _static_objections(node: Node, state: CpuManagerState) -> Iterator[Objection]:
    pool, reserved = state.pool, None if node.kubelet.reserved_is_estimate else node.kubelet.reserved
    if not pool.value:
        if state.entries:
            yield "the shared pool is empty", evidence_of(pool)
        return
    if reserved and node.kubelet.has("strict-cpu-reservation"):
        if inside := reserved.value & pool.value:
            yield f"strictly reserved CPUs {inside} are in the shared pool", evidence_of(reserved, pool)
    elif reserved and _keeps_reserved_in_pool(node) and (outside := reserved.value - pool.value):
        yield f"reserved CPUs {outside} are not in the shared pool", evidence_of(reserved, pool)
    overlapping = [entry.cpus for entry in state.entries if entry.cpus.value & pool.value]
    if overlapping:
        cpus = CpuSet.union(entry.value for entry in overlapping) & pool.value
        yield f"CPUs {cpus} are both in an entry and in the shared pool", evidence_of(*overlapping[:3], pool)
    if stray := _unaccounted(node, state):
        yield f"the state file and the online CPUs differ in {stray}", evidence_of(pool, node.topology.online)


def _keeps_reserved_in_pool(node: Node) -> bool:
    """If the options are unknown, a reserved CPU in the pool shows that the reservation is not strict."""
    reserved, pool = node.kubelet.reserved, node.pool
    is_known = node.kubelet.options is not None or bool(reserved and pool and reserved.value & pool.value)
    return node.distribution.reserved_cpus is ReservedCpus.IN_POOL and is_known


def _unaccounted(node: Node, state: CpuManagerState) -> CpuSet:
    """The CPUs that are online or in kubelet's state, but not both."""
    if not node.online or state.policy.value != "static" or not state.pool.value:
        return NO_CPUS
    in_state = CpuSet.union((state.pool_and_entries, *state.pod_cpus.values()))
    reserved = value_of(node.kubelet.reserved)
    if _keeps_reserved_in_pool(node) and not node.kubelet.has("strict-cpu-reservation"):
        reserved = NO_CPUS
    unlisted = NO_CPUS if reserved is None else node.online - in_state - reserved
    return (in_state - node.online) | unlisted


@rule(
    "state-checksum",
    severity="warning",
    title="The pasted state file may have been edited",
    meaning="A pasted state file does not match its checksum. When the file was read from a host, the same fault is "
    "reported as kubelet-will-not-restart.",
    why="The findings are only as true as the paste.",
    confirm=SHOW_STATE,
    remedy="Ask for the file as it is on the host, or for a `cpuaudit capture`.",
    needs=[inputs.STATE_FILE],
)
def state_checksum(node: Node) -> Iterator[Fault]:
    checksum = node.state.checksum if node.state else None
    if checksum and not checksum.value and node.capture.pasted:
        yield Fault("the state file does not match its checksum, so it may have been edited", evidence_of(checksum))


@rule(
    "platform-config-mismatch",
    severity="error",
    title="CPU settings contradict each other",
    meaning="The platform CPUs are not all reserved, or the reserved CPUs are not all online, or the pods' root "
    "cgroup contradicts them.",
    why="Kubelet can hand a platform CPU to an application, or fail to start, or confine every pod to the wrong CPUs.",
    confirm="grep PLATFORM_CPU_LIST /etc/platform/worker_reserved.conf; cat /sys/devices/system/cpu/online; sudo grep"
    " -si reserved /etc/default/kubelet /etc/sysconfig/kubelet /var/lib/kubelet/config.yaml",
    remedy="Make the settings agree. On StarlingX, check `system host-cpu-list`, then lock and unlock the host so "
    "that they are written again.",
    needs=[_RESERVATION_OR_CGROUPS],
    reads=[_RESERVATION, inputs.ROOT_CGROUP, inputs.ONLINE_CPUS],
    helped_by=[inputs.PLATFORM_CPUS, inputs.PODS],
)
def platform_config_mismatch(node: Node) -> Iterator[Fault]:
    found = list(_contradictions(node))
    if found:
        yield Fault(
            "; ".join(each.message for each in found),
            evidence_of(*(fact for each in found for fact in each.facts)),
            CpuSet.union(each.cpus for each in found),
            rests_on=tuple(dict.fromkeys(source for each in found for source in each.rests_on)),
            rests_on_settings=True,
        )


def _contradictions(node: Node) -> Iterator[_Contradiction]:
    platform, reserved, online = node.platform, node.kubelet.reserved, node.topology.online
    is_compute = node.distribution.confines_every_pod
    has_split = not coverage.why_not_applicable(node)
    if (
        platform
        and reserved
        and has_split
        and not node.kubelet.reserved_is_estimate
        and (loose := platform.value - reserved.value)
    ):
        yield _Contradiction(
            f"platform CPUs {loose} are not reserved in kubelet",
            loose,
            [platform, reserved],
            (_RESERVATION, inputs.PLATFORM_CPUS),
        )
    if reserved and online and (offline := reserved.value - online.value):
        yield _Contradiction(
            f"reserved CPUs {offline} are not online", offline, [reserved, online], (_RESERVATION, inputs.ONLINE_CPUS)
        )
    roots, root = node.parsed.cgroups.roots, coverage.root_cpus(node)
    is_cut = any(node.capture.may_be_cut(each.evidence, [node.online or NO_CPUS]) for each in roots)
    if not platform or not root or is_cut or coverage.may_be_openstack_compute(node):
        return
    if is_compute and not has_split:
        # Under cgroup v2 StarlingX does not narrow the root.
        if (wider := root - platform.value) and all("/cpuset/" in each.evidence.file for each in roots):
            yield _Contradiction(
                f"the pods' root cgroup lets them onto the VMs' CPUs {wider}",
                wider,
                [*roots, platform],
                (*_BY_ROOT, inputs.PODS),
            )
    elif has_split:
        needed = (node.online or NO_CPUS) - node.isolated - (value_of(reserved) or NO_CPUS) - platform.value
        if node.distribution.defines_platform_cpus:
            needed |= platform.value & (node.online or platform.value)
        # Under cgroup v2, an isolated partition takes its CPUs out of every ancestor's effective list.
        partitions = (
            each.cgroup for each in node.pinned if each.cgroup and "/cpuset/" not in each.cgroup.evidence.file
        )
        if lacking := needed - root - CpuSet.union(map(value_of, partitions)):
            yield _Contradiction(
                f"the pods' root cgroup has CPUs {root}, and lacks {lacking}", lacking, [*roots, platform], _BY_ROOT
            )
