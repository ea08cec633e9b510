"""What disturbs a pinned container, although kubelet gave it the right CPUs?"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.containers import Container, CrioRequest
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact, evidence_of, value_of
from cpuaudit.node import Node
from cpuaudit.remedies import affinity, cgroups
from cpuaudit.rules import inputs
from cpuaudit.rules.host_work import HostWork
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.isolation import active_entries
from cpuaudit.rules.rule import Shown, rule
from cpuaudit.rules.symptom import Symptom, sample_evidence_of
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import count, listing

_MEMORY_THREAD = re.compile(r"(?:kswapd|kcompactd)\d+|khugepaged|ksmd")
# A container is often throttled a few times as it starts.
_FEWEST_THROTTLED_PERIODS = 20
_LEAST_THROTTLED_SHARE = 0.01


@rule(
    "exclusive-intruder",
    severity="warning",
    title="Host threads or interrupts are on a container's own CPUs",
    shown=Shown(
        "is sharing pinned CPUs with host work", "is no longer sharing pinned CPUs with host work", culprit="Intruders"
    ),
    meaning="A host thread is pinned onto a container's exclusive or isolated CPUs. Or an interrupt is routed there, "
    "and those CPUs are isolated or the pod asked CRI-O for none there. Per-CPU kernel threads do not count, nor do "
    "the interrupts that the kernel places itself: a storage device's queues that divide all the CPUs among them.",
    why="Each time the intruder runs, the container waits. A DU or a DPDK application then drops packets.",
    confirm="ps -eLo pid,tid,psr,rtprio,comm; grep . /proc/irq/*/effective_affinity_list",
    remedy="Move each thread to the platform CPUs with `taskset -pc`, and each interrupt through "
    "/proc/irq/N/smp_affinity_list. Then find what pinned it, so that it stays there.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.PROCESSES_OR_INTERRUPTS],
    reads=[inputs.HOST_PROCESSES, inputs.INTERRUPTS],
    helped_by=[inputs.ISOLATED_CPUS, inputs.PODS, inputs.CORES],
)
def exclusive_intruder(node: Node) -> Iterator[Symptom]:
    holders = _running_holders(node)
    # The host belongs on the platform CPUs, even if kubelet has handed one of them out.
    platform = value_of(node.platform) or NO_CPUS
    for_pods = (CpuSet.union(entry.value for _, entry in holders) | node.isolated) - platform
    work = HostWork(node, for_pods)
    for container, entry in holders:
        cpus = entry.value - platform
        processes = work.processes_on(entry.value)
        routed = work.interrupts_on(_protected_from_interrupts(node, container, cpus), among=cpus)
        threads = [(affinity.name_of(each), mask) for each in processes for mask in each.all_masks()]
        if found := threads + [(str(each), each.cpus) for each in routed]:
            rests_on = _inputs_for(has_processes=bool(threads), has_interrupts=bool(routed))
            if routed:
                rests_on += (inputs.ISOLATED_CPUS if entry.value & node.isolated else inputs.PODS,)
            named = (f"{name} on {(mask.value & entry.value).in_words}" for name, mask in found)
            yield Symptom(
                affinity.why_off_the_platform(processes) if processes else affinity.stray_interrupts,
                f"its CPUs {entry.value} are also used by {listing(named, 10)}",
                sample_evidence_of(mask for _, mask in found) + evidence_of(entry),
                CpuSet.union(mask.value for _, mask in found) & entry.value,
                container,
                rests_on=rests_on,
                intruders=tuple(dict.fromkeys(name for name, _ in found)),
                processes=tuple(processes),
                interrupts=tuple(routed),
            )


def _running_holders(node: Node) -> list[tuple[Container, Fact[CpuSet]]]:
    return [(container, entry) for container, entry in active_entries(node) if container.state == "running"]


def _inputs_for(*, has_processes: bool, has_interrupts: bool) -> tuple[Input, ...]:
    for_processes = (inputs.MASKS, inputs.HOST_PROCESSES) if has_processes else ()
    return (*for_processes, inputs.INTERRUPTS) if has_interrupts else for_processes


def _protected_from_interrupts(node: Node, container: Container, cpus: CpuSet) -> CpuSet:
    if container.asked_crio_for(CrioRequest.INTERRUPTS_ON_FIRST_CORE) and cpus and node.topology.cores:
        return cpus - CpuSet.union(core for core in node.topology.cores if min(cpus) in core)
    return cpus if container.asked_crio_for(CrioRequest.NO_INTERRUPTS) else cpus & node.isolated


@rule(
    "reclaim-on-exclusive",
    severity="warning",
    title="The kernel's memory threads may run on pinned CPUs",
    shown=Shown(mended="the kernel's memory threads are off the pinned CPUs"),
    meaning="On a low-latency StarlingX host, kswapd may run on a container's exclusive or isolated CPUs. Info where "
    "only kcompactd, khugepaged or ksmd may, since StarlingX itself moves only kswapd.",
    why="When memory runs short or is fragmented, they wake up and take the CPU from the container. The kernel "
    "gives kswapd and kcompactd all the CPUs of their NUMA node, isolated ones too.",
    confirm="for p in $(pgrep 'kswapd|kcompactd|khugepaged|ksmd'); do taskset -pc $p; done",
    remedy="Move each to the platform CPUs with `taskset -pc`.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.HOST_PROCESSES],
)
def reclaim_on_exclusive(node: Node) -> Iterator[Symptom]:
    if not node.distribution.is_low_latency:
        return
    holders = _running_holders(node)
    held = CpuSet.union(entry.value for _, entry in holders) - (value_of(node.platform) or NO_CPUS)
    threads = [each for each in node.host_processes if each.is_kernel_thread and _MEMORY_THREAD.fullmatch(each.name)]
    # One that can run nowhere else is an exclusive-intruder.
    strays = [each for each in threads if each.cpus & held and not each.cpus <= held | node.isolated]
    if strays:
        cpus, names = CpuSet.union(each.cpus for each in strays) & held, sorted(each.name for each in strays)
        victims = tuple(container for container, entry in holders if entry.value & cpus)
        yield Symptom(
            affinity.memory_threads,
            f"{listing(names)} may run on {cpus.in_words} of {listing(map(str, victims))}",
            sample_evidence_of(mask for each in strays for mask in each.all_masks()),
            cpus,
            rests_on=(inputs.HOST_PROCESSES,),
            severity=None if any(name.startswith("kswapd") for name in names) else "info",
            intruders=tuple(names),
            processes=tuple(strays),
            victims=victims,
        )


def _counts_every_holders_periods(node: Node) -> bool:
    counters = (node.parsed.cpu_stats.get(each.id or "") for each in node.pinned if each.state == "running")
    return all(stats and stats.counts_periods for stats in counters)


_CPU_STATS = inputs.fact(
    "cpu-stats",
    lambda node: node.index.has_cgroups and node.parsed.cpu_stats,
    "it needs the cgroups' cpu.stat",
    Kind.CPU_STATS,
)
_THROTTLING = inputs.fact("throttling", _counts_every_holders_periods, "a pinned container's cpu.stat is missing")


@rule(
    "cpu-throttled",
    severity="warning",
    title="Pinned containers are throttled by a CFS quota",
    shown=Shown("is throttled by a CFS quota", "is no longer throttled", culprit="CFS quota", marks="none"),
    meaning="A CFS quota, its own or its pod's, has throttled a container that has exclusive or isolated CPUs, in at "
    f"least {_FEWEST_THROTTLED_PERIODS} periods and {_LEAST_THROTTLED_SHARE:.0%} of all since it started.",
    why="The container is stopped until the period ends, while its CPUs stand idle.",
    confirm="sudo find /sys/fs/cgroup -path '*CONTAINER_ID*' -name cpu.stat -exec grep -H nr_ {} +",
    remedy="Take the quota off pinned containers: Kubernetes 1.33 and later do, and so does CRI-O's annotation "
    "cpu-quota.crio.io. Otherwise set cpuCFSQuota: false in kubelet, or raise the limit of a container on "
    "isolated CPUs.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, _CPU_STATS],
    reads=[_THROTTLING],
    helped_by=[inputs.evidence(Kind.CPU_QUOTA)],
)
def cpu_throttled(node: Node) -> Iterator[Symptom]:
    for container, entry in active_entries(node):
        for whose, owner in (("its", container.id), ("its pod's", container.pod_uid)):
            stats, quota = node.parsed.cpu_stats.get(owner or ""), node.parsed.quotas.get(owner or "")
            if not stats or not stats.throttled or (quota and not quota.value):
                continue
            share = stats.throttled.value / stats.periods
            # A pod's count includes its sandbox's start. The container was throttled at most as often as it ran.
            own = node.parsed.cpu_stats.get(container.id or "")
            periods = min(stats.throttled.value, own.periods) if own and own.periods else stats.throttled.value
            if periods >= _FEWEST_THROTTLED_PERIODS and share >= _LEAST_THROTTLED_SHARE:
                yield Symptom(
                    cgroups.quota.about_workload_of(container),
                    f"it has {entry.value.in_words} to itself, yet {whose} CFS quota throttled it in {share:.0%} "
                    f"of periods",
                    [stats.throttled.evidence, *evidence_of(quota)],
                    entry.value,
                    container,
                    rests_on=(inputs.CGROUPS, _THROTTLING),
                )
                break


@rule(
    "host-work-on-exclusive",
    severity="info",
    title="Host work may run on exclusive CPUs",
    shown=Shown(mended="host work is off the exclusive CPUs"),
    meaning="Host processes or device interrupts may run on exclusive CPUs.",
    why="Kubelet keeps other pods away from those CPUs, but not the host itself.",
    confirm="grep Cpus_allowed_list /proc/[0-9]*/status; grep . /proc/irq/*/effective_affinity_list",
    remedy="Set CPUAffinity= in systemd's system.conf, and irqaffinity= on the kernel command line, to the platform "
    "CPUs.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.PROCESSES_OR_INTERRUPTS],
    reads=[inputs.HOST_PROCESSES, inputs.INTERRUPTS],
)
def host_work_on_exclusive(node: Node) -> Iterator[Symptom]:
    exclusive = CpuSet.union(entry.value for _, entry in active_entries(node))
    candidates = node.host_processes if exclusive else []
    processes = [each for each in candidates if not each.is_kernel_thread and each.cpus & exclusive]
    routed = [each for each in node.parsed.interrupts if each.cpus.value & exclusive]
    names = sorted({each.name for each in processes})
    parts = [f"host processes ({listing(names)})"] if names else []
    if routed:
        parts.append(count(len(routed), "device interrupt"))
    if parts:
        masks = (mask for each in processes[:5] for mask in each.all_masks() if mask.value & exclusive)
        cpus = CpuSet.union((*(each.cpus for each in processes), *(each.cpus.value for each in routed))) & exclusive
        yield Symptom(
            affinity.host_unconfined,
            f"{' and '.join(parts)} may run on exclusive {cpus.in_words}",
            sample_evidence_of((*masks, *(each.cpus for each in routed))),
            cpus,
            rests_on=_inputs_for(has_processes=bool(names), has_interrupts=bool(routed)),
            intruders=(*names, *map(str, routed)),
        )
