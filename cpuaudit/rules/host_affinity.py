"""Are the host's own services where they belong, and do containers escape their affinity?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cpuaudit.model.containers import Process
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact, Gap, evidence_of, value_of
from cpuaudit.node import Node
from cpuaudit.parsers.processes import RUNTIMES
from cpuaudit.remedies import affinity
from cpuaudit.remedies.affinity import BOOT_HELPER
from cpuaudit.remedies.cause import Cause
from cpuaudit.rules import inputs
from cpuaudit.rules.rule import Shown, rule
from cpuaudit.rules.symptom import Symptom, sample_evidence_of
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import count, listing, verb

_LONGEST_BOOT_SECONDS = 3600
_SERVICE_AFFINITY = inputs.evidence(Kind.SERVICE_AFFINITY)
_SHOW_SERVICES = "grep -E '^(Name|Cpus_allowed_list)' /proc/[0-9]*/status"


@rule(
    "inherited-mask",
    severity="warning",
    title="Containers have inherited the runtime's affinity mask",
    shown=Shown(mended="no container is held back by the runtime's affinity mask"),
    meaning="Containers have the mask of the container runtime, and so cannot use all of their cpuset. From Linux 6.2 "
    "a process keeps its mask when it joins a cgroup.",
    why="Kubelet's state and the cgroups look right, while the containers crowd onto the CPUs of the host's services.",
    confirm=_SHOW_SERVICES,
    remedy="Use a runtime that resets the mask (runc 1.3.1 or later), then recreate the pods.",
    needs=[inputs.SOME_CGROUPS, inputs.MASKS, inputs.HOST_PROCESSES],
)
def inherited_mask(node: Node) -> Iterator[Symptom]:
    runtime = next((each.main_mask() for each in node.host_processes if each.name in RUNTIMES), None)
    if runtime is None:
        return
    # Where the two have no CPU in common, the kernel gives the process its whole cpuset.
    exposed = [
        (each, each.cgroup.value)
        for each in node.running
        if each.masks and each.cgroup and each.cgroup.value & runtime.value and each.cgroup.value - runtime.value
    ]
    heirs = [(each, cpuset) for each, cpuset in exposed if node.runs_on(each) == cpuset & runtime.value]
    # One container among several that did not inherit it has pinned itself.
    if len(heirs) > 1 or (heirs and len(exposed) == 1):
        unused = CpuSet.union(cpuset for _, cpuset in heirs) - runtime.value
        members = tuple(each for each, _ in heirs)
        yield Symptom(
            affinity.inherited_mask,
            f"{count(len(members), 'container')} {verb(len(members), 'has', 'have')} the runtime's mask "
            f"{runtime.value}, "
            f"and cannot use {unused.in_words}: {listing(map(str, members))}",
            evidence_of(runtime, members[0].masks[0].cpus, members[0].cgroup),
            runtime.value,
            rests_on=(inputs.MASKS,),
            members=members,
        )


def _runs_boot_helper(node: Node) -> bool:
    return any(each.name == BOOT_HELPER for each in node.host_processes)


def _is_booting(node: Node) -> bool:
    uptime = node.parsed.uptime
    return _runs_boot_helper(node) and uptime is not None and uptime.value <= _LONGEST_BOOT_SECONDS


_NOT_BOOTING = inputs.fact(
    "not-booting", lambda node: not _is_booting(node), f"{BOOT_HELPER} is running, so the host may still be booting"
)
_BOOT_IS_KNOWN = inputs.fact(
    "boot-known", lambda node: node.parsed.uptime or not _runs_boot_helper(node), "it needs /proc/uptime"
)


@rule(
    "host-off-platform",
    severity="warning",
    title="The host's services may run on application CPUs",
    shown=Shown(mended="the host's services are off the application CPUs"),
    meaning="On a host that confines its own services (StarlingX, OpenShift's workload partitioning, or systemd's "
    "CPUAffinity=), some may run on application CPUs. Virtual switches, virtual machines and login sessions do not "
    f"count. An all-in-one host is not judged while {BOOT_HELPER} runs, for up to an hour after it boots.",
    why="They take time from applications, pinned ones too, and escape the accounting of the platform CPUs.",
    confirm=_SHOW_SERVICES,
    remedy="Check CPUAffinity= in systemd's system.conf and in those units, then restart them. Under cgroup v2, "
    "enabling the cpuset controller can reset masks, so set AllowedCPUs= on their slice as well.",
    needs=[inputs.PLATFORM_SPLIT, inputs.PLATFORM_CPUS, inputs.HOST_PROCESSES, _NOT_BOOTING],
    helped_by=[_SERVICE_AFFINITY, _BOOT_IS_KNOWN],
)
def host_off_platform(node: Node) -> Iterator[Symptom | Gap]:
    configured = node.parsed.service_affinity
    is_confining = node.distribution.confines_services or (
        configured and node.online and node.online - configured.value
    )
    if not is_confining:
        return
    allowed = node.platform_share | (value_of(configured) or NO_CPUS)
    strays = [each for each in node.host_processes if each.cpus - allowed and _is_a_service(each)]
    if strays:
        names = sorted(
            {each.unit.removesuffix(".service") if each.unit and each.pid != 1 else each.name for each in strays}
        )
        cpus = CpuSet.union(each.cpus for each in strays) - allowed
        masks = (mask for each in strays[:5] for mask in each.all_masks() if mask.value - allowed)
        configured_by = () if node.distribution.confines_services else (_SERVICE_AFFINITY,)
        symptom = Symptom(
            _why_astray(strays, allowed),
            f"{count(len(names), 'host service')} may run on application {cpus.in_words}: {listing(names)}",
            sample_evidence_of(masks) + evidence_of(configured, node.platform),
            cpus,
            rests_on=(inputs.MASKS, _BOOT_IS_KNOWN, *configured_by),
            intruders=tuple(names),
            processes=tuple(strays),
        )
        yield _with_stuck_boot_helper(symptom, node.parsed.uptime) if _runs_boot_helper(node) else symptom


def _why_astray(strays: list[Process], allowed: CpuSet) -> Cause:
    were_let_loose = any(each.cpus & allowed for each in strays)  # and not pinned elsewhere
    return affinity.stray_services if were_let_loose else affinity.why_off_the_platform(strays)


def _with_stuck_boot_helper(symptom: Symptom, uptime: Fact[int] | None) -> Symptom | Gap:
    """Add to a symptom that the boot helper never ended. Without the uptime, the host may only be booting."""
    if uptime is None:
        return Gap(f"{symptom.message}; that is right only while the host boots, so add /proc/uptime", vital=False)
    hours = count(uptime.value // 3600, "hour")
    return replace(
        symptom,
        cause=affinity.boot_helper_stuck,
        message=f"{symptom.message}; {BOOT_HELPER} has not ended, {hours} after the boot",
        evidence=[*symptom.evidence, uptime.evidence],
    )


def _is_a_service(process: Process) -> bool:
    if process.is_kernel_thread or affinity.MEANT_FOR_OTHER_CPUS.match(process.name) or "machine" in process.cgroup:
        return False
    return (
        process.pid == 1
        or process.unit is None
        or (process.unit.endswith(".service") and not process.unit.startswith("user@"))
    )
