"""A host's CPU map for the HTML page, as plain data."""

from __future__ import annotations

from typing import NamedTuple

from cpuaudit.cpuset import CpuSet
from cpuaudit.render.summary import is_open
from cpuaudit.result import Host

POOL_LETTERS = {"platform": "P", "exclusive": "X", "isolated": "I", "shared": "S", "other": "·"}
_MOST_CPUS = 1024


class Cell(NamedTuple):
    cpu: int
    pool: str
    also_shared: bool  # a platform or isolated CPU that is in the shared pool too
    fault: str  # error, warning, or empty


class Area(NamedTuple):
    title: str
    cores: list[list[Cell]]


def areas(host: Host) -> list[Area]:
    pools = host.pools()
    faulty = {
        severity: CpuSet.union(f.cpus for f in host.findings if is_open(f) and f.severity == severity)
        for severity in ("error", "warning")
    }

    def cell(cpu: int) -> Cell:
        unpinned = "shared" if host.cpu_manager_policy == "none" else "other"
        pool = next((name for name, cpus in pools.items() if cpu in cpus), unpinned)
        fault = next((severity for severity, cpus in faulty.items() if cpu in cpus), "")
        return Cell(cpu, pool, pool != "shared" and cpu in pools["shared"], fault)

    if host.numa:
        return [
            Area(
                f"NUMA node {numa.id}",
                [list(map(cell, core)) for core in numa.cores] or [[cell(cpu)] for cpu in numa.cpus],
            )
            for numa in host.numa
        ]
    seen = CpuSet.union((*pools.values(), *(container.cpus for container in host.containers)))
    cpus = host.cpus.online or range(min(seen.mask.bit_length(), _MOST_CPUS))
    return [Area("By number: the evidence has no topology", [[cell(cpu)] for cpu in cpus])] if cpus else []
