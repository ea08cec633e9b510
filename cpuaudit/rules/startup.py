"""Is kubelet down, and would it start again? It validates its state file only at a start, which can be predicted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cpuaudit.distributions.interface import ReservedCpus
from cpuaudit.model.containers import Container, Process
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact, Gap, value_of
from cpuaudit.node import Node
from cpuaudit.parsers import refusals
from cpuaudit.parsers.processes import RUNTIMES, SHIMS
from cpuaudit.parsers.refusals import RefusalCause
from cpuaudit.parsers.state import CpuManagerState
from cpuaudit.rules import inputs
from cpuaudit.rules.fault import Fault, evidence_of
from cpuaudit.rules.rule import SHOW_STATE, rule
from cpuaudit.sources.kernel import KUBELET_NAMES
from cpuaudit.text import listing


class _Objection(NamedTuple):
    """One reason for which kubelet would refuse to start."""

    reason: str
    evidence: list[Evidence]


_VALIDATED = (inputs.STATE_FILE, inputs.KUBELET_SETTINGS, inputs.ONLINE_CPUS)
_STATE_LOG_OR_SETTINGS = inputs.fact(
    "kubelet",
    lambda node: node.state or node.parsed.unreadable_state or node.history.lines or node.kubelet.fully_known,
    "it needs the state file or the log",
)
_LATEST_START = inputs.fact(
    "latest-start",
    lambda node: node.history.refusal or node.history.shows_a_start or _has_kubelet_process(node),
    "nothing shows whether kubelet has started",
)
_REMEDIES = {
    RefusalCause.NO_RESERVATION: "Reserve some CPUs with reservedSystemCPUs, or use the policy none. Deleting the "
    "state file does not help.",
    RefusalCause.MEMORY_STATE: "Undo the change to the memory or its reservation. To keep it: drain the node, stop "
    "kubelet, delete memory_manager_state, start kubelet. Leave cpu_manager_state alone: it is not the cause.",
    RefusalCause.CPUSET: "Kubelet could not write a cpuset. Check that the cgroups above it have those CPUs, that all "
    "of them are online, and that the cpuset controller is on. Deleting the state file does not help.",
    RefusalCause.OTHER: "Correct what kubelet names; its log has the whole error. Do not delete cpu_manager_state "
    "for this.",
}


@rule(
    "kubelet-will-not-restart",
    severity="error",
    title="Kubelet will not start",
    meaning="Kubelet's start-up validation would refuse its state file or its settings. Or its latest start was "
    "refused, for any reason, or it is not running.",
    why="A running kubelet does not check again, so the node fails at the next restart, reboot or upgrade. Pods "
    "keep running meanwhile, and systemd may still call kubelet active.",
    confirm=f"{SHOW_STATE}; sudo grep -hE 'ContainerManager|run Kubelet' /var/log/daemon.log | tail -n 1",
    remedy="Undo the configuration change. To keep it: drain the node, stop kubelet, delete cpu_manager_state, start"
    " kubelet. On StarlingX, lock and unlock the host.",
    needs=[_STATE_LOG_OR_SETTINGS],
    reads=_VALIDATED,
    helped_by=[inputs.LOG, inputs.HOST_PROCESSES, _LATEST_START],
    is_urgent=True,
)
def kubelet_will_not_restart(node: Node) -> Iterator[Fault | Gap]:
    objections, refusal = list(_objections(node)), node.history.refusal
    would_start_now = node.state and not objections
    if refusal and would_start_now and node.capture.may_be_cut(refusal.evidence):
        yield Gap(f"{refusal.evidence.file} is cut short; if no good start followed, kubelet is refusing to start")
    elif refusal:
        yield _refused(node, refusal, objections)
    elif objections:
        yield Fault(
            f"kubelet would refuse to start: {'; '.join(each.reason for each in objections)}",
            _quotes(objections),
            rests_on=_VALIDATED,
            rests_on_settings=True,
            title="Kubelet will fail at its next restart",
            remedy=_remedy(node, RefusalCause.CPU_STATE),
            victims=tuple(_holders_of(node, _offline(node))),
            # An allocation is two writes, and a reader can land between them.
            transient=bool(_unaccounted(node)),
        )
    elif runtime := _runtime_without_kubelet(node):
        yield Fault(
            f"{runtime.name} runs containers here, but there is no kubelet process",
            evidence_of(runtime.main_mask()),
            rests_on=(inputs.HOST_PROCESSES,),
            title="Kubelet is not running",
            remedy="Find why it stopped, in its log and with `systemctl status`. Until it runs, no pod is admitted, "
            "and no cpuset is updated.",
            transient=True,  # it may be restarting
            is_outage=True,
        )


def restart_advice(node: Node) -> str:
    """Say how to restart kubelet on this host, or why that has to wait. No remedy advises a restart by itself."""
    command = f"`{node.distribution.restart_kubelet}`"
    if node.history.refusal or any(_objections(node)):
        return "Mend kubelet-will-not-restart first: kubelet would not start again."
    if node.kubelet.state_removal:
        return f"Drain the node first, since kubelet's unit deletes the state file. Then restart kubelet: {command}."
    if any(each.why_missing(node) for each in _VALIDATED) or any(gap.vital for gap in node.kubelet.gaps):
        return (
            "Too little was read to know that kubelet would start again, so first scan the host itself, with no gap "
            f"and no kubelet-will-not-restart. Then restart kubelet: {command}."
        )
    return f"Restart kubelet, which leaves the pods running: {command}."


def _refused(node: Node, refusal: Fact[str], objections: list[_Objection]) -> Fault:
    cause, reasons = refusals.cause_in(refusal.evidence.text), "; ".join(each.reason for each in objections)
    message = ": ".join(filter(None, ("kubelet's latest start was refused", refusal.value or reasons)))
    # Where kubelet's own words are about the same thing, only the holders of offline CPUs are news.
    would_repeat = cause in (RefusalCause.CPU_STATE, RefusalCause.NO_RESERVATION) and not _offline(node)
    if refusal.value and reasons and not would_repeat:
        message += f". Its state file would be refused now: {reasons}"
    return Fault(
        message,
        list(dict.fromkeys((refusal.evidence, *_quotes(objections)))),
        rests_on=_VALIDATED if objections else (inputs.LOG, _LATEST_START),
        title="Kubelet is refusing to start",
        remedy=_remedy(node, cause),
        victims=tuple(_holders_of(node, _offline(node))),
        is_outage=True,
    )


def _quotes(objections: list[_Objection]) -> list[Evidence]:
    return list(dict.fromkeys(quote for each in objections for quote in each.evidence))


def _remedy(node: Node, cause: RefusalCause) -> str:
    if _lacks_a_reservation(node):
        return _REMEDIES[RefusalCause.NO_RESERVATION]
    if cause is not RefusalCause.CPU_STATE:
        return _REMEDIES[cause]
    if offline := _offline(node):
        otherwise = node.distribution.replace_state_file
        if offline & (value_of(node.kubelet.reserved) or NO_CPUS):
            otherwise = f"reserve only online CPUs, then {otherwise}"
        return f"Bring {offline.in_words} online again. If that cannot be done: {otherwise}."
    return f"Undo the configuration change. To keep it: {node.distribution.replace_state_file}."


def _runtime_without_kubelet(node: Node) -> Process | None:
    """Return the container runtime, if the list of the host's processes has it and its shims, but no kubelet."""
    has_shims = any(each.name.startswith(SHIMS) for each in (*node.host_processes, *node.parsed.processes))
    if not has_shims or _has_kubelet_process(node):
        return None
    return next((each for each in node.host_processes if each.name in RUNTIMES), None)


def _has_kubelet_process(node: Node) -> bool:
    return any(re.fullmatch(KUBELET_NAMES, each.name) for each in node.parsed.processes)


def _lacks_a_reservation(node: Node) -> bool:
    return value_of(node.kubelet.policy) == "static" and node.kubelet.reserves_nothing


def _objections(node: Node) -> Iterator[_Objection]:
    """Yield what kubelet's start-up validation would object to."""
    state, configured, damage = node.state, node.kubelet.policy, node.parsed.unreadable_state
    if configured and _lacks_a_reservation(node):
        absence = Evidence(configured.evidence.file, None, "no CPUs are reserved")
        yield _Objection("the static policy needs reserved CPUs, and none are set", [configured.evidence, absence])
    if node.kubelet.state_removal:
        return  # the rest is about a file that kubelet will never see
    if damage:
        yield _Objection(f"its state file is corrupt: {damage.value}", [damage.evidence])
    if state is None:
        return
    if state.checksum and not state.checksum.value and not node.capture.pasted:
        yield _Objection("the state file does not match its checksum", evidence_of(state.checksum))
    if configured and configured.value != state.policy.value:
        reason = f"its policy is {configured.value}, but the state file's is {state.policy.value}"
        yield _Objection(reason, evidence_of(configured, state.policy))
    elif state.policy.value == "static" and state.pool.value:
        yield from _about_reserved_cpus(node, state)
        yield from _about_other_cpus(node, state)
    elif state.policy.value == "static" and state.entries:
        yield _Objection("the shared pool is empty", evidence_of(state.pool))


def _about_reserved_cpus(node: Node, state: CpuManagerState) -> Iterator[_Objection]:
    pool, reserved = state.pool, node.kubelet.reserved
    if reserved is None or node.kubelet.reserved_is_estimate:
        return
    evidence = evidence_of(reserved, pool)
    if node.distribution.reserved_cpus is ReservedCpus.NOWHERE:
        if held := reserved.value & state.pool_and_entries:
            yield _Objection(
                f"the state file holds reserved CPUs {held}, which workload partitioning forbids", evidence
            )
    elif node.kubelet.has("strict-cpu-reservation"):
        if inside := reserved.value & pool.value:
            yield _Objection(f"strictly reserved CPUs {inside} are in the shared pool", evidence)
    elif _keeps_reserved_in_pool(node) and (outside := reserved.value - pool.value):
        yield _Objection(f"reserved CPUs {outside} are not in the shared pool", evidence)


def _about_other_cpus(node: Node, state: CpuManagerState) -> Iterator[_Objection]:
    pool = state.pool
    if overlapping := [entry.cpus for entry in state.entries if entry.cpus.value & pool.value]:
        cpus = CpuSet.union(entry.value for entry in overlapping) & pool.value
        yield _Objection(
            f"CPUs {cpus} are both in an entry and in the shared pool", evidence_of(*overlapping[:3], pool)
        )
    evidence = evidence_of(pool, node.topology.online)
    if offline := _offline(node):
        holders = listing(map(str, _holders_of(node, offline)))
        held = f", for {holders}" if holders else ""
        yield _Objection(f"the state file has offline {offline.in_words}{held}", evidence)
    if unaccounted := _unaccounted(node):
        yield _Objection(f"the state file lacks online {unaccounted.in_words}", evidence)


def _keeps_reserved_in_pool(node: Node) -> bool:
    """Return whether kubelet is known to want its reserved CPUs in the shared pool.

    It does unless strict-cpu-reservation is on. Without its options, a reserved CPU in the pool rules that out.
    """
    reserved, pool = node.kubelet.reserved, node.pool
    is_known = node.kubelet.options is not None or bool(reserved and pool and reserved.value & pool.value)
    is_strict = node.kubelet.has("strict-cpu-reservation")
    return node.distribution.reserved_cpus is ReservedCpus.IN_POOL and is_known and not is_strict


def _in_state(node: Node) -> CpuSet | None:
    """Return all the CPUs of a static policy's state file. None if kubelet would not compare them with the host's."""
    state = node.state
    if state is None or state.policy.value != "static" or not state.pool.value or not node.online:
        return None
    return CpuSet.union((state.pool_and_entries, *state.pod_cpus.values()))


def _offline(node: Node) -> CpuSet:
    in_state = _in_state(node) or NO_CPUS
    return in_state - node.online_of(in_state)


def _holders_of(node: Node, cpus: CpuSet) -> list[Container]:
    return [each for each in node.pinned if each.assigned and each.assigned.value & cpus]


def _unaccounted(node: Node) -> CpuSet:
    """Return the online CPUs that kubelet would expect in its state file, and that are not there."""
    in_state = _in_state(node)
    left_out = NO_CPUS if _keeps_reserved_in_pool(node) else value_of(node.kubelet.reserved)
    if in_state is None or left_out is None or node.online is None:
        return NO_CPUS
    return node.online - in_state - left_out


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
