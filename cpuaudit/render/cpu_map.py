"""A host's CPU map for the HTML page, as plain data."""

from __future__ import annotations

from typing import NamedTuple

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.report import Host
from cpuaudit.render.view.hosts import Verdicts
from cpuaudit.render.view.wrong_values import marked_cpus

POOL_LETTERS = {"platform": "P", "exclusive": "X", "isolated": "I", "shared": "S", "other": "·"}
_MOST_CPUS = 1024


class Cell(NamedTuple):
    """One CPU on the map."""

    cpu: int
    pool: str
    also_shared: bool  # a platform or isolated CPU that is in the shared pool too


class Area(NamedTuple):
    """One NUMA node on the map."""

    title: str
    cores: list[list[Cell]]


def marks(host: Host) -> dict[int, str]:
    """Map each CPU that is wrong to the worst severity of its findings."""
    verdicts = Verdicts(host)
    worst_last = sorted(host.findings, key=lambda finding: finding.severity == "error")
    return {cpu: each.severity for each in worst_last for cpu in marked_cpus(host, each, verdicts.container_of(each))}


def areas(host: Host) -> list[Area]:
    pools = host.pools()

    def cell(cpu: int) -> Cell:
        unpinned = "shared" if host.cpu_manager_policy == "none" else "other"
        pool = next((name for name, cpus in pools.items() if cpu in cpus), unpinned)
        return Cell(cpu, pool, pool != "shared" and cpu in pools["shared"])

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
    return [Area("NUMA nodes and cores unknown", [[cell(cpu)] for cpu in cpus])] if cpus else []
