"""A host's CPUs, grouped as kubelet groups them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from cpuaudit.model.cpuset import CpuSet


@dataclass(frozen=True)
class Machine:
    """The CPUs of each NUMA node, socket and physical core. Each list is in the order of kubelet's IDs."""

    numa_nodes: tuple[CpuSet, ...]
    sockets: tuple[CpuSet, ...]
    cores: tuple[CpuSet, ...]

    @cached_property
    def cpus(self) -> CpuSet:
        return CpuSet.union(self.numa_nodes)

    @property
    def threads_per_core(self) -> int:
        return max(map(len, self.cores), default=1)

    @property
    def levels(self) -> tuple[tuple[CpuSet, ...], ...]:
        """The groups of CPUs, from the largest kind to the smallest. A socket may hold NUMA nodes, or be in one."""
        if len(self.sockets) >= len(self.numa_nodes):
            return self.numa_nodes, self.sockets, self.cores
        return self.sockets, self.numa_nodes, self.cores

    def with_siblings(self, cpus: CpuSet) -> CpuSet:
        """Return all the threads of the cores that these CPUs are on."""
        return cpus | CpuSet.union(core for core in self.cores if core.overlaps(cpus))
