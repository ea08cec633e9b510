"""The static policy's usual choice of CPUs: as few sockets, NUMA nodes and cores as it can, the fullest first."""

from __future__ import annotations

from collections.abc import Sequence

from cpuaudit.allocator.machine import Machine
from cpuaudit.model.cpuset import NO_CPUS, CpuSet


def pack(machine: Machine, free: CpuSet, count: int) -> CpuSet:
    """Choose some of the free CPUs: whole sockets and NUMA nodes, then whole cores, then single threads."""
    taken, needed = NO_CPUS, count
    for depth, level in enumerate(machine.levels, 1):
        if needed < min(map(len, level)):
            continue
        for group in fullest_first(machine.levels[:depth], free - taken):
            if len(group) <= needed and group <= free - taken:
                taken, needed = taken | group, needed - len(group)
    if not needed:
        return taken
    left = free - taken
    threads = [cpu for core in fullest_first(machine.levels, left) for cpu in core & left]
    return taken | CpuSet.of(threads[:needed])


def fullest_first(levels: Sequence[Sequence[CpuSet]], free: CpuSet) -> list[CpuSet]:
    """Return the last level's groups that have a free CPU. At each level, the group with the fewest comes first."""
    ordered = [free]
    for level in levels:
        by_room = sorted(level, key=lambda group: len(group & free))  # stable, so the lowest ID wins a tie
        ordered = [group for outer in ordered for group in by_room if group.mask & outer.mask & free.mask]
    return ordered
