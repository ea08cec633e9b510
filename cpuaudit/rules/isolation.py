"""Are isolated and exclusive CPUs as undisturbed as their holders expect?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.containers import ISOLATED_RESOURCE, Container
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact, evidence_of
from cpuaudit.node import Node
from cpuaudit.remedies import kubelet_settings, kubelet_state, requests
from cpuaudit.remedies.cause import Cause
from cpuaudit.rules import inputs
from cpuaudit.rules.cgroup_causes import why_misplaced
from cpuaudit.rules.rule import SHOW_STATE, Shown, rule
from cpuaudit.rules.symptom import Symptom
from cpuaudit.text import count


@rule(
    "isolated-cpu-misuse",
    severity="warning",
    title="Containers and their isolated CPUs do not match",
    shown=Shown("is misusing isolated CPUs", "is no longer misusing isolated CPUs"),
    meaning="On a node that hands out windriver.com/isolcpus, a container uses isolated CPUs that it did not ask for,"
    " or that its QoS class does not get. Or it was granted some, and runs elsewhere. "
    "Or a stock kubelet gave it several CPUs, some isolated. On any node, the shared pool includes them.",
    why="The kernel does not balance load on isolated CPUs: threads that land there pile up, and disturb the "
    "workload that the CPUs were set aside for.",
    confirm=f"cat /sys/devices/system/cpu/isolated; {SHOW_STATE}",
    remedy="Stock kubelets ignore isolcpus: reserve those CPUs with strict-cpu-reservation, or stop isolating them. "
    "On StarlingX, lock and unlock the host so that kubelet's reservation covers them.",
    needs=[inputs.ISOLATED_CPUS, inputs.KNOWN_POLICY],
    reads=[inputs.ASSIGNMENTS],
    helped_by=[inputs.DEVICES, inputs.PODS, inputs.CGROUPS],
)
def isolated_cpu_misuse(node: Node) -> Iterator[Symptom]:
    if node.cpu_manager_policy == "none":
        return  # every container may use every CPU, and the scheduler leaves isolated ones alone
    pooled = node.pool.value & node.isolated if node.pool else NO_CPUS
    if pooled:
        yield Symptom(
            _why_isolated(node, pooled),
            f"the shared pool includes isolated {pooled.in_words}",
            evidence_of(node.pool, node.topology.isolated),
            pooled,
            rests_on=(inputs.ASSIGNMENTS,),
        )
    for container in node.containers:
        allowed = node.cpus_of(container)
        if container.state == "exited" or not allowed:
            continue
        if symptom := _granted_but_unused(node, container, allowed):
            yield symptom
        used = allowed.value & node.isolated - (pooled if container.pool == "shared" else NO_CPUS)
        if used and (objection := _objection(node, container, used)):
            yield Symptom(
                _why_it_has_them(node, container, used),
                f"it has isolated {used.in_words}, {objection}",
                evidence_of(allowed, node.topology.isolated),
                used,
                container,
                transient=container.assigned is None or container.assigned.value != allowed.value,
            )


def _why_isolated(node: Node, cpus: CpuSet) -> Cause:
    """Return the cause for which isolated CPUs are among those that kubelet gives to pods that did not ask."""
    if node.hands_out_isolated or node.distribution.knows_isolated_cpus:
        return kubelet_state.why_not_set_aside(node, cpus)
    return kubelet_settings.isolcpus_ignored


def _why_it_has_them(node: Node, container: Container, used: CpuSet) -> Cause:
    has_asked = node.granted_isolated(container) or (container.spec and container.spec.isolated)
    by_kubelet = requests.isolated_request.about_workload_of(container) if has_asked else _why_isolated(node, used)
    return why_misplaced(node, container, otherwise=by_kubelet)


def _granted_but_unused(node: Node, container: Container, allowed: Fact[CpuSet]) -> Symptom | None:
    """Find a container that was granted isolated CPUs, which nobody else can then have, and runs elsewhere."""
    granted, requested = node.granted_isolated(container), container.spec.isolated if container.spec else 0
    if allowed.value & node.isolated or container.state != "running" or not (granted or requested):
        return None
    what = f"isolated {granted.in_words}" if granted else count(requested, "isolated CPU")
    return Symptom(
        why_misplaced(node, container, otherwise=requests.isolated_request.about_workload_of(container)),
        f"it was granted {what}, and runs on {allowed.value.in_words} instead",
        evidence_of(allowed, node.topology.isolated),
        granted,
        container,
        rests_on=(inputs.DEVICES if granted else inputs.PODS, inputs.ASSIGNMENTS),
    )


def _objection(node: Node, container: Container, used: CpuSet) -> str | None:
    spec = container.spec
    if container.pool == "platform":
        return "though it is placed as a platform container"
    if not node.hands_out_isolated:
        has_several_cpus = container.pool == "exclusive" and container.assigned and len(container.assigned.value) > 1
        return "across which the kernel does not balance its threads" if has_several_cpus else None
    granted = node.granted_isolated(container)
    if granted and not used <= granted:
        return f"but was given {granted}"
    is_known_not_to_ask = not spec.isolated if spec else granted is not None and container.name is not None
    if not granted and is_known_not_to_ask:
        return f"but did not ask for {ISOLATED_RESOURCE}"
    if node.distribution.withholds_isolated_cpus(container):
        return "which a Guaranteed pod should not get"
    return None


def active_entries(node: Node) -> Iterator[tuple[Container, Fact[CpuSet]]]:
    """Each container that holds exclusive or isolated CPUs and has not exited, with its entry."""
    return ((each, each.assigned) for each in node.pinned if each.assigned and each.state != "exited")
