"""The choice of isolated CPUs. StarlingX's kubelet hands them out as devices, each named by its CPU's number."""

from __future__ import annotations

from cpuaudit.allocator.machine import Machine
from cpuaudit.model.cpuset import NO_CPUS, CpuSet


def take_isolated(machine: Machine, count: int, *sources: CpuSet) -> CpuSet:
    """Choose isolated CPUs from some sets. Each set is used up before the next is touched."""
    taken = NO_CPUS
    for source in sources:
        needed = count - len(taken)
        taken |= CpuSet.of(_in_order(machine, source - taken, needed)[:needed])
    return taken


def _in_order(machine: Machine, free: CpuSet, needed: int) -> list[int]:
    """Put whole cores first. An odd request starts with a lone thread if there is one, so that no core is split."""
    if machine.threads_per_core == 1:
        return sorted(free, key=str)  # kubelet sorts the devices' names, so 10 comes before 9
    paired = [cpu for core in machine.cores if core <= free for cpu in core]
    lone = list(free - CpuSet.of(paired))
    first = needed % 2
    return lone[:first] + paired + lone[first:]
