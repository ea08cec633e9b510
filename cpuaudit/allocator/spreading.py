"""The choice of CPUs under the option distribute-cpus-across-numa."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from itertools import combinations, cycle

from cpuaudit.allocator.machine import Machine
from cpuaudit.allocator.packing import fullest_first, pack
from cpuaudit.model.cpuset import NO_CPUS, CpuSet

_Portions = list[tuple[CpuSet, int]]  # in the order of taking: a NUMA node, and how many of its CPUs


def spread(machine: Machine, free: CpuSet, count: int, unit: int) -> CpuSet:
    """Divide a request evenly over as few NUMA nodes as can hold it, in units of one CPU or of one core.

    Of the ways to do that, kubelet takes the one that leaves the NUMA nodes with the most equal numbers of free CPUs.
    """
    if count % unit:
        return pack(machine, free, count)
    down_to_numa = machine.levels[: machine.levels.index(machine.numa_nodes) + 1]
    room = {node: len(node & free) for node in fullest_first(down_to_numa, free)}
    units_per_node = math.ceil(math.ceil(len(machine.cpus) / unit) / len(machine.numa_nodes))
    for width in range(math.ceil(count / unit / units_per_node), min(count // unit, len(room)) + 1):
        ways = (way for nodes in combinations(room, width) for way in _ways_to_divide(room, nodes, count, unit))
        if best := min(ways, key=lambda portions: _imbalance(room, portions), default=None):
            taken = NO_CPUS
            for node, size in best:
                taken |= pack(machine, node & free - taken, size)
            return taken
    return pack(machine, free, count)


def _ways_to_divide(room: dict[CpuSet, int], nodes: Collection[CpuSet], count: int, unit: int) -> Iterator[_Portions]:
    """Yield each way to give some NUMA nodes an equal share, and to deal out the remainder among them."""
    share = count // len(nodes) // unit * unit
    spare_units = {node: (room[node] - share) // unit for node in nodes}
    if min(spare_units.values()) < 0:
        return
    equal = [(node, share) for node in nodes]
    remaining_units = (count - share * len(nodes)) // unit
    if not remaining_units:
        yield equal
        return
    able = [node for node in nodes if spare_units[node]]
    for size in range(len(able), 0, -1):
        for takers in combinations(able, size):
            if sum(spare_units[node] for node in takers) >= remaining_units:
                dealt = _deal({node: spare_units[node] for node in takers}, remaining_units)
                yield equal + [(node, unit) for node in dealt]


def _deal(spare_units: dict[CpuSet, int], units: int) -> list[CpuSet]:
    """Hand out units to NUMA nodes in turn, passing over any that is full."""
    dealt: list[CpuSet] = []
    turns = cycle(spare_units)
    while len(dealt) < units:
        node = next(turns)
        if dealt.count(node) < spare_units[node]:
            dealt.append(node)
    return dealt


def _imbalance(room: dict[CpuSet, int], portions: _Portions) -> float:
    """Return the standard deviation of what the NUMA nodes would have left. Kubelet's rounding decides ties."""
    left = [free - sum(size for taker, size in portions if taker == node) for node, free in room.items()]
    mean = _to_thousandths(sum(left) / len(left))
    return _to_thousandths(math.sqrt(sum((each - mean) ** 2 for each in left) / len(left)))


def _to_thousandths(number: float) -> float:
    return math.floor(number * 1000 + 0.5) / 1000
