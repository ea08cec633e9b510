"""Do the platform CPUs, kubelet's reservation and the pods' cgroups agree?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact, evidence_of, value_of
from cpuaudit.node import Node, coverage
from cpuaudit.parsers.cgroups import is_qos_class
from cpuaudit.remedies import kubelet_settings, kubelet_state
from cpuaudit.remedies.cause import Cause
from cpuaudit.remedies.cgroups import narrow, narrow_root
from cpuaudit.rules import inputs
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import Shown, rule
from cpuaudit.rules.symptom import Symptom
from cpuaudit.text import listing


class _Contradiction(NamedTuple):
    """Two settings that cannot both be right."""

    cause: Cause
    message: str
    cpus: CpuSet
    facts: list[Fact[CpuSet] | None]
    rests_on: tuple[Input, ...]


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
    "platform-config-mismatch",
    severity="error",
    title="CPU settings contradict each other",
    shown=Shown(mended="the CPU settings agree"),
    meaning="The platform CPUs are not all reserved, or the reserved CPUs are not all online, or a cgroup above the "
    "pods lacks CPUs that they need.",
    why="Kubelet can hand a platform CPU to an application, or fail to start, or confine every pod to the wrong CPUs.",
    confirm="grep PLATFORM_CPU_LIST /etc/platform/worker_reserved.conf; cat /sys/devices/system/cpu/online; sudo grep"
    " -si reserved /etc/default/kubelet /etc/sysconfig/kubelet /var/lib/kubelet/config.yaml",
    remedy="Make the settings agree. On StarlingX, check `system host-cpu-list`, then lock and unlock the host so "
    "that they are written again.",
    needs=[_RESERVATION_OR_CGROUPS],
    reads=[_RESERVATION, inputs.ROOT_CGROUP, inputs.ONLINE_CPUS],
    helped_by=[inputs.PLATFORM_CPUS, inputs.PODS],
)
def platform_config_mismatch(node: Node) -> Iterator[Symptom]:
    found = [*_in_reservation(node), *_in_root_cgroup(node), *_below_the_pool(node)]
    if found:
        yield Symptom(
            found[0].cause,
            "; ".join(each.message for each in found),
            evidence_of(*(fact for each in found for fact in each.facts)),
            CpuSet.union(each.cpus for each in found),
            rests_on=tuple(dict.fromkeys(source for each in found for source in each.rests_on)),
            rests_on_settings=True,
        )


def _in_reservation(node: Node) -> Iterator[_Contradiction]:
    platform, reserved, online = node.platform, node.kubelet.reserved, node.topology.online
    if reserved is None:
        return
    is_comparable = not node.kubelet.reserved_is_estimate and not coverage.why_not_applicable(node)
    if platform and is_comparable and (loose := platform.value - reserved.value):
        message = f"platform CPUs {loose} are not reserved in kubelet"
        yield _Contradiction(
            kubelet_settings.unreserved, message, loose, [platform, reserved], (_RESERVATION, inputs.PLATFORM_CPUS)
        )
    if online and (offline := reserved.value - online.value):
        message = f"reserved CPUs {offline} are not online"
        yield _Contradiction(
            kubelet_state.offline_cpus, message, offline, [reserved, online], (_RESERVATION, inputs.ONLINE_CPUS)
        )


def _in_root_cgroup(node: Node) -> Iterator[_Contradiction]:
    platform, cgroups, root = node.platform, node.parsed.cgroups, coverage.root_cpus(node)
    may_be_cut = any(node.capture.may_be_cut(each.evidence, [node.online or NO_CPUS]) for each in cgroups.roots)
    if not platform or not root or may_be_cut or coverage.may_be_openstack_compute(node):
        return
    facts: list[Fact[CpuSet] | None] = [*cgroups.roots, platform]
    if node.distribution.confines_every_pod:
        # Under cgroup v2 StarlingX does not narrow the root.
        if cgroups.is_version_1 and (wider := root - platform.value):
            message = f"the pods' root cgroup lets them onto the VMs' CPUs {wider}"
            yield _Contradiction(kubelet_settings.root_unlike_role, message, wider, facts, (*_BY_ROOT, inputs.PODS))
    elif not coverage.why_not_applicable(node) and (lacking := _needed_in_root(node, platform.value) - root):
        message = f"the pods' root cgroup has CPUs {root}, and lacks {lacking}{_consequence(node, lacking)}"
        yield _Contradiction(narrow_root, message, lacking, facts, _BY_ROOT)


def _needed_in_root(node: Node, platform: CpuSet) -> CpuSet:
    needed = (node.online or NO_CPUS) - node.isolated - (value_of(node.kubelet.reserved) or NO_CPUS) - platform
    if node.distribution.defines_platform_cpus:
        needed |= node.online_of(platform)
    if node.parsed.cgroups.is_version_1:
        return needed | _pool(node)
    # Under cgroup v2, an isolated partition takes its CPUs out of every ancestor's effective list.
    return needed - CpuSet.union(value_of(each.cgroup) for each in node.pinned)


def _below_the_pool(node: Node) -> Iterator[_Contradiction]:
    """Find the QoS classes' cgroups that lack CPUs of the shared pool, although the root above them has those."""
    cgroups = node.parsed.cgroups
    if not cgroups.is_version_1:
        return  # cgroup v2 narrows the containers instead, which cpuset-drift reports
    for folder, cpus in cgroups.parents.items():
        above = cgroups.parents.get(folder.rpartition("/")[0])
        if not above or not is_qos_class(folder) or node.capture.may_be_cut(cpus.evidence, [above.value]):
            continue
        if lacking := (_pool(node) & above.value) - cpus.value:
            message = f"the cgroup {folder} has CPUs {cpus.value}, and lacks {lacking}{_consequence(node, lacking)}"
            yield _Contradiction(narrow(folder), message, lacking, [cpus, node.pool], _BY_ROOT)


def _pool(node: Node) -> CpuSet:
    return node.online_of(value_of(node.pool) or NO_CPUS)


def _consequence(node: Node, lacking: CpuSet) -> str:
    """Say what follows under cgroup v1, where a container cannot be given a CPU that its parent lacks."""
    if not node.parsed.cgroups.is_version_1 or not lacking & _pool(node):
        return ""
    pods = (pod for pod in node.api.pods if not pod.finished)
    failing = [
        f"{pod.namespace}/{pod.name}"
        for pod in pods
        if any(spec.state == "exited" and spec.kind == "app" for spec in pod.containers)
    ]
    return ", so no unpinned container can start there" + (f" (not running: {listing(failing)})" if failing else "")
