"""Which CPUs exist and how they are grouped: sysfs, `lscpu` and `lscpu -e`.

CPU NODE SOCKET CORE L1d:L1i:L2:L3 ONLINE
0   0    0      0    0:0:0:0       yes
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import HIGHEST_CPU, NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item

_HEADING = re.compile(r"CPU\s[\w\s:]*CORE[\w\s:]*")
_ROW = re.compile(r"\d+\s[\d\s:.,yesno-]+")
_CPU_LIST = re.compile(r"(?:On-line CPU\(s\) list|NUMA node(\d{1,4}) CPU\(s\)):\s*([\d,-]+)")


@dataclass
class Topology:
    """A host's CPUs, by NUMA node, socket, L3 cache and physical core."""

    online: Fact[CpuSet] | None = None
    isolated: Fact[CpuSet] | None = None
    numa: dict[int, CpuSet] = field(default_factory=dict)
    cores: list[CpuSet] = field(default_factory=list)
    sockets: dict[int, CpuSet] = field(default_factory=dict)
    nodes_with_memory: CpuSet | None = None  # node numbers are written as CPU lists are
    listed: CpuSet = NO_CPUS  # the CPUs that lscpu has a row for, online or not
    l3_caches: list[CpuSet] = field(default_factory=list)  # the CPUs under each

    def fill_from(self, other: Topology) -> None:
        """Take from another source whatever is still unknown."""
        self.online, self.isolated = self.online or other.online, self.isolated or other.isolated
        self.numa, self.cores = self.numa or other.numa, self.cores or other.cores
        self.sockets, self.l3_caches = self.sockets or other.sockets, self.l3_caches or other.l3_caches

    def numa_nodes_of(self, cpus: CpuSet) -> CpuSet:
        """Return the numbers of the NUMA nodes that have any of these CPUs."""
        return CpuSet.of(number for number, members in self.numa.items() if members & cpus)

    def siblings_of(self, cpus: CpuSet) -> CpuSet:
        """Return the other threads of the cores that these CPUs are on."""
        return CpuSet.union(core for core in self.cores if core & cpus) - cpus


def cpu_list(item: Item) -> Fact[CpuSet]:
    """Read a file that holds one CPU list."""
    text = item.text.strip()
    return Fact(CpuSet.parse(text), Evidence(item.path, item.line, text))


def from_sysfs(items: list[Item]) -> Topology:
    found, cores = Topology(), set()
    for item in items:
        if item.path.endswith("/online"):
            found.online = cpu_list(item) if item.text.strip() else None  # a copy that lost its content
        elif item.path.endswith("/has_memory"):
            found.nodes_with_memory = cpu_list(item).value
        elif item.path.endswith("/thread_siblings_list"):
            cores.add(CpuSet.parse(item.text.strip()))
        elif cpu := re.search(r"/cpu(\d+)/topology/physical_package_id$", item.path):
            if re.fullmatch(r"-?\d{1,9}", socket := item.text.strip()):  # -1 where the firmware does not say
                found.sockets[int(socket)] = found.sockets.get(int(socket), NO_CPUS) | CpuSet.parse(cpu[1])
        elif node := re.search(r"/node(\d+)/cpulist$", item.path):
            found.numa[int(node[1])] = CpuSet.parse(item.text.strip())
        elif item.path.endswith(("/isolated", "/host.info")):  # a bundle has a copy in host.info
            found.isolated = None if item.text.strip() == "(null)" else cpu_list(item)
        else:
            raise ParseError(f"no parser knows {item.path}")
    found.numa = {node: cpus for node, cpus in sorted(found.numa.items()) if cpus}
    found.cores = sorted(filter(None, cores), key=min)
    return found


def l3_caches(items: list[Item]) -> list[CpuSet]:
    """Return the CPUs under each L3 cache, from the list that sysfs has for each CPU."""
    return sorted(filter(None, {cpu_list(item).value for item in items}), key=min)


def redact_lscpu(text: str) -> str:
    """Keep the table of `lscpu -e`, and the CPU lists of plain `lscpu`. Other lines are left blank."""
    kept, is_in_table = [], False
    for line in map(str.strip, text.split("\n")):
        is_in_table = bool(_HEADING.fullmatch(line) or (is_in_table and _ROW.fullmatch(line)))
        kept.append(line if is_in_table or _CPU_LIST.fullmatch(line) else "")
    return "\n".join(kept).rstrip()


def from_lscpu(items: list[Item]) -> Topology:
    """The last table of `lscpu -e`, which has the cores, or else the lists of plain `lscpu`."""
    for item in reversed(items):
        lines = [line.strip() for line in item.text.split("\n")]
        if headings := [index for index, line in enumerate(lines) if _HEADING.fullmatch(line)]:
            table = [lines[headings[-1]], *filter(_ROW.fullmatch, lines[headings[-1] :])]
            return _from_table(item, [line.split() for line in table])
    found = Topology()
    for item in items:
        for number, line in item.lines():
            if listed := _CPU_LIST.fullmatch(line.strip()):
                cpus = CpuSet.parse(listed[2])
                if listed[1]:
                    found.numa[int(listed[1])] = cpus
                else:
                    found.online = Fact(cpus, Evidence(item.path, number, line))
    found.listed = CpuSet((1 << HIGHEST_CPU) - 1)  # a list loses no row
    return found


def _from_table(item: Item, rows: list[list[str]]) -> Topology:
    numa: dict[int, CpuSet] = {}
    sockets: dict[int, CpuSet] = {}
    cores: dict[tuple[str, str], CpuSet] = {}
    caches: dict[str, CpuSet] = {}
    for row in (dict(zip(rows[0], cells)) for cells in rows[1:] if len(cells) >= min(len(rows[0]), 4)):
        if not row.get("CPU", "").isdecimal() or not row.get("CORE", "").isdecimal():
            continue  # an offline CPU has no core
        cpu = CpuSet.parse(row["CPU"])
        node = int(row["NODE"]) if row.get("NODE", "").isdecimal() else 0
        core = (row.get("SOCKET", ""), row["CORE"])
        if row.get("ONLINE") != "no":
            numa[node] = CpuSet.union((numa.get(node), cpu))
            cores[core] = CpuSet.union((cores.get(core), cpu))
            if l3 := re.fullmatch(r"(?:\d+:){3}(\d+)", row.get("L1d:L1i:L2:L3", "")):
                caches[l3[1]] = CpuSet.union((caches.get(l3[1]), cpu))
            if core[0].isdecimal():
                sockets[int(core[0])] = CpuSet.union((sockets.get(int(core[0])), cpu))
    online = CpuSet.union(numa.values())
    fact = Fact(online, Evidence(item.path, item.line, f"lscpu -e lists CPUs {online}")) if online else None
    listed = CpuSet.union(CpuSet.parse(row[0]) for row in rows if row[0].isdecimal())
    by_node, by_core = dict(sorted(numa.items())), sorted(cores.values(), key=min)
    return Topology(fact, None, by_node, by_core, sockets, listed=listed, l3_caches=list(caches.values()))
