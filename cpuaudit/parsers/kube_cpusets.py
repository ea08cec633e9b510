"""The output of StarlingX's `kube-cpusets`.

... INFO kube_cpusets: host:controller-0, system_type=All-in-one, ..., cpumanager_policy=static
| namespace | pod.name | container.name | container.id  | state | QoS | shares | group | cpus |
| Node | Total | Platform | Isolated_used | Isolated_free | Guaranteed | Default |
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cpuaudit.model.containers import ContainerIdentity, State
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers.topology import Topology

_QOS = {"guaranteed": "Guaranteed", "burstable": "Burstable", "besteffort": "BestEffort"}
_STATES: dict[str, State] = {"CONTAINER_RUNNING": "running", "CONTAINER_EXITED": "exited"}
_HEADER = re.compile(r"host:([\w.-]+)(?:, (?:system_type|nodetype|subfunction)=[\w,-]*?)*, cpumanager_policy=[\w-]+")
_OWN_LINE = re.compile(
    r"\+-[+-]*"  # a rule
    r"|\|(?:\s*(?:namespace|pod.name|container.name|container.id|state|QoS|shares|group|cpus)\s*\|)+"
    r"|\|\s*Node\s*\|\s*Total\s*\|(?:\s*\w+\s*\|)*"
    r"|\|(?:\s*[a-z0-9.-]+\s*\|){3}\s*[0-9a-f]{12,64}\s*\|(?:[\w\s,;-]*\|)+"  # a container
    r"|\|(?:[\d\s,-]*\|){6,}"  # a NUMA node
)
_LOST_ROWS = "| ..."
_COLUMNS = ("namespace", "pod.name", "container.name", "container.id", "state", "QoS", "shares", "group", "cpus")
_POOLS = ("Total", "Platform", "Isolated_used", "Isolated_free", "Guaranteed", "Default")


class Row(NamedTuple):
    """One container's row."""

    identity: ContainerIdentity
    qos: str | None
    shares: int | None
    group: str
    cpus: Fact[CpuSet] | None


@dataclass
class CpusetTable:
    """One run of kube-cpusets."""

    header: dict[str, Fact[str]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    whole: bool = False
    numa: dict[int, CpuSet] = field(default_factory=dict)
    pools: dict[str, Fact[CpuSet]] = field(default_factory=dict)

    @property
    def topology(self) -> Topology:
        if not self.pools:
            return Topology()
        used, free = self.pools.get("Isolated_used"), self.pools.get("Isolated_free")
        isolated = Fact(used.value | free.value, used.evidence) if used and free else None
        return Topology(self.pools["Total"], isolated, self.numa)

    @property
    def platform_row(self) -> Fact[CpuSet] | None:
        """The CPUs of a container in the platform group."""
        return next((row.cpus for row in self.rows if row.group == "platform"), None)


def host_in(text: str) -> str | None:
    """The host that a header line names."""
    header = _HEADER.search(text) if "cpumanager_policy=" in text else None
    return header[1] if header else None


def runs_in(text: str) -> Iterator[tuple[int, str]]:
    """Each run of kube-cpusets in some text, redacted, with the number of its first line."""
    lines = redact(text).split("\n")
    starts, has_rows = [0], False
    for index, line in enumerate(lines):
        if has_rows and (host_in(line) or "pod.name" in line):
            starts.append(index)
            has_rows = False
        has_rows = has_rows or "pod.name" in line
    for start, end in zip(starts, [*starts[1:], len(lines)]):
        first = next((index for index in range(start, end) if lines[index]), start)
        yield first + 1, "\n".join(lines[first:end]).rstrip()


def redact(text: str) -> str:
    """Blank all lines but those of kube-cpusets, which so keep their numbers."""
    kept = []
    for line in map(str.strip, text.split("\n")):
        if "cpumanager_policy=" in line and (header := _HEADER.search(line)):
            kept.append(header[0])
        elif _OWN_LINE.fullmatch(line):
            kept.append(line)
        else:
            kept.append(_LOST_ROWS if _stands_for_rows(line, kept) else "")
    return "\n".join(kept)


def with_lost_rows(table: str) -> str:
    """Mark a redacted table as one that may lack rows."""
    return re.sub(r"(pod\.name.*\n)\+-.*", rf"\1{_LOST_ROWS}", table)


def _stands_for_rows(line: str, kept: list[str]) -> bool:
    """Return whether a foreign line is in the place of rows: it is a damaged one, or is in a table, as `...` is."""
    before = [each for each in kept[-4:] if each] or [""]
    if line.startswith("|"):
        return before[-1].startswith(("|", "+-"))
    is_after_a_row = before[-1].startswith("|") and before[-1] != _LOST_ROWS
    is_after_the_heading = len(before) > 1 and "pod.name" in before[-2] and before[-1].startswith("+-")
    return bool(line) and (is_after_a_row or is_after_the_heading) and not re.search(r"\d\d:\d\d:\d\d|\.go:", line)


def parse(item: Item) -> CpusetTable:
    reader = _TableReader()
    for number, line in item.lines():
        line = line.strip()
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        evidence = Evidence(item.path, number, " | ".join(cells))
        if "cpumanager_policy=" in line:
            reader.add_header(line, evidence)
        elif line.startswith("+-"):
            reader.add_rule()
        elif line:
            reader.add_cells(cells, evidence, is_closed=line.endswith("|"))
    return reader.table


class _TableReader:
    """Reads the table of containers, then the table of pools, a line at a time."""

    def __init__(self) -> None:
        self.table = CpusetTable()
        self._columns: list[str] = []  # of the table that is open
        self._is_damaged = False
        self._pools: dict[str, Fact[CpuSet]] = {}

    def add_header(self, line: str, evidence: Evidence) -> None:
        pairs = re.findall(r"(\w+)[:=](\S+?)(?:, |$)", line.rpartition("kube_cpusets: ")[2])
        self.table, self._is_damaged = CpusetTable({key: Fact(value, evidence) for key, value in pairs}), False

    def add_rule(self) -> None:
        """Close the open table, if it has rows. Only its closing rule proves that no row was lost."""
        if "pod.name" in self._columns and self.table.rows:
            self.table.whole, self._columns = not self._is_damaged, []
        elif self._pools:
            self.table.pools, self._pools, self._columns = self._pools, {}, []

    def add_cells(self, cells: list[str], evidence: Evidence, *, is_closed: bool) -> None:
        table, columns = self.table, self._columns
        # A second table by node holds counts, not CPU lists.
        if "pod.name" in cells or (cells[:2] == ["Node", "Total"] and not table.pools):
            self._columns = cells
        elif not columns:
            if len(cells) == len(_COLUMNS) and cells[4] in _STATES:  # a row that grep picked out
                table.rows.append(_row(dict(zip(_COLUMNS, cells)), evidence))
                table.whole = False
        elif len(cells) != len(columns) or not is_closed:
            self._is_damaged, table.whole = True, False
        elif "pod.name" in columns:
            table.rows.append(_row(dict(zip(columns, cells)), evidence))
        elif cells[0].isdecimal():
            self._add_numa_node(cells, evidence)

    def _add_numa_node(self, cells: list[str], evidence: Evidence) -> None:
        row = {name: CpuSet.parse(cell.strip("-")) for name, cell in zip(self._columns, cells) if name in _POOLS}
        self.table.numa[int(cells[0])] = row["Total"]
        for name, cpus in row.items():
            so_far = self._pools.get(name, Fact(cpus, evidence))
            self._pools[name] = Fact(so_far.value | cpus, so_far.evidence)


def _row(cells: dict[str, str], evidence: Evidence) -> Row:
    lists = re.sub(r"node \d+", "", cells.get("cpus", "")).split(";")
    cpus = CpuSet.union(CpuSet.parse(part.strip(" -")) for part in lists)
    identity = ContainerIdentity(
        id=cells.get("container.id"),
        namespace=cells.get("namespace"),
        pod=cells["pod.name"],
        name=cells.get("container.name"),
        state=_STATES.get(cells.get("state", ""), "unknown"),
    )
    shares = int(cells["shares"][:9]) if cells.get("shares", "").isdecimal() else None
    return Row(
        identity, _QOS.get(cells.get("QoS", "")), shares, cells.get("group", ""), Fact(cpus, evidence) if cpus else None
    )
