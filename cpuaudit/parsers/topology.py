"""Which CPUs exist and how they are grouped: sysfs, `lscpu -e`, and interrupts' affinities.

CPU NODE SOCKET CORE L1d:L1i:L2:L3 ONLINE
0   0    0      0    0:0:0:0       yes
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cpuaudit.capture import Item
from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Evidence, Fact


@dataclass
class Topology:
    online: Fact[CpuSet] | None = None
    isolated: Fact[CpuSet] | None = None
    numa: dict[int, CpuSet] = field(default_factory=dict)
    cores: list[CpuSet] = field(default_factory=list)


def _fact(item: Item) -> Fact[CpuSet]:
    text = item.text.strip()
    return Fact(CpuSet.parse(text), Evidence(item.path, item.line, text))


def from_sysfs(items: list[Item]) -> Topology:
    found, cores = Topology(), set()
    for item in items:
        if item.path.endswith("/online"):
            found.online = _fact(item)
        elif item.path.endswith("/thread_siblings_list"):
            cores.add(CpuSet.parse(item.text.strip()))
        elif node := re.search(r"/node(\d+)/cpulist$", item.path):
            found.numa[int(node[1])] = CpuSet.parse(item.text.strip())
        elif item.text.strip() != "(null)":  # the isolated CPUs, from sysfs or a bundle's copy
            found.isolated = _fact(item)
    found.numa = {node: cpus for node, cpus in sorted(found.numa.items()) if cpus}
    found.cores = sorted(filter(None, cores), key=min)
    return found


def from_lscpu(item: Item) -> Topology:
    rows = [line.split() for line in item.text.split("\n") if line.strip()]
    numa: dict[int, CpuSet] = {}
    cores: dict[tuple[str, str], CpuSet] = {}
    for row in (dict(zip(rows[0], cells)) for cells in rows[1:]):
        if not row.get("CPU", "").isdecimal() or not row.get("CORE", "").isdecimal():
            continue  # an offline CPU has no core
        cpu = CpuSet.parse(row["CPU"])
        node = int(row["NODE"]) if row.get("NODE", "").isdecimal() else 0
        core = (row.get("SOCKET", ""), row["CORE"])
        if row.get("ONLINE") != "no":
            numa[node] = CpuSet.union((numa.get(node), cpu))
            cores[core] = CpuSet.union((cores.get(core), cpu))
    online = CpuSet.union(numa.values())
    fact = Fact(online, Evidence(item.path, item.line, f"lscpu -e lists CPUs {online}")) if online else None
    return Topology(fact, None, dict(sorted(numa.items())), sorted(cores.values(), key=min))


def interrupts(items: list[Item]) -> list[Fact[CpuSet]]:
    """Where each interrupt is delivered: the effective list if the kernel has one, else the allowed list."""
    by_irq = {item.path.rpartition("/")[0]: item for item in sorted(items, reverse=True)}
    return [_fact(item) for _, item in sorted(by_irq.items())]
