"""The output of StarlingX's `kube-cpusets`.

... INFO kube_cpusets: host:controller-0, system_type=All-in-one, ..., cpumanager_policy=static
| namespace | pod.name | container.name | container.id  | state | QoS | shares | group | cpus |
| Node | Total | Platform | Isolated_used | Isolated_free | Guaranteed | Default |
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from cpuaudit.capture import Item
from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Evidence, Fact, Sighting, State

_QOS = {"guaranteed": "Guaranteed", "burstable": "Burstable", "besteffort": "BestEffort"}
_STATES: dict[str, State] = {"CONTAINER_RUNNING": "running", "CONTAINER_EXITED": "exited"}
_POOLS = ("Total", "Platform", "Isolated_used", "Isolated_free", "Guaranteed", "Default")


class Row(NamedTuple):
    who: Sighting
    qos: str | None
    shares: int | None
    group: str
    cpus: Fact[CpuSet] | None


@dataclass
class CpusetTable:
    header: dict[str, Fact[str]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    whole: bool = False
    numa: dict[int, CpuSet] = field(default_factory=dict)
    pools: dict[str, Fact[CpuSet]] = field(default_factory=dict)


def keep_table(text: str) -> str:
    """Other lines are blanked, so that the table's keep their numbers."""
    return "\n".join(line if _is_part(line) else "" for line in text.split("\n"))


def _is_part(line: str) -> bool:
    return line.lstrip().startswith(("|", "+-")) or "cpumanager_policy=" in line


def parse(item: Item) -> CpusetTable:
    table = CpusetTable()
    columns: list[str] = []
    damaged = False
    pools: dict[str, Fact[CpuSet]] = {}
    for number, line in item.lines():
        line = line.strip()
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        evidence = Evidence(item.path, number, " | ".join(cells))
        if "cpumanager_policy=" in line:
            pairs = re.findall(r"(\w+)[:=](\S+?)(?:, |$)", line.rpartition("kube_cpusets: ")[2])
            table, damaged = CpusetTable({key: Fact(value, evidence) for key, value in pairs}), False
        elif line.startswith("+-"):
            # Only a closing rule proves that no row was lost.
            if "pod.name" in columns and table.rows:
                table.whole, columns = not damaged, []
            elif pools:
                table.pools, pools, columns = pools, {}, []
        elif "pod.name" in cells or (cells[:2] == ["Node", "Total"] and not table.pools):
            columns = cells  # a second table by node holds counts, not CPU lists
        elif line and columns and (len(cells) != len(columns) or not line.endswith("|")):
            damaged = True
        elif line and "pod.name" in columns:
            table.rows.append(_row(dict(zip(columns, cells)), evidence))
        elif line and columns and cells[0].isdecimal():
            row = {name: CpuSet.parse(cell.strip("-")) for name, cell in zip(columns, cells) if name in _POOLS}
            table.numa[int(cells[0])] = row["Total"]
            for name, cpus in row.items():
                so_far = pools.get(name, Fact(cpus, evidence))
                pools[name] = Fact(so_far.value | cpus, so_far.evidence)
    return table


def _row(cells: dict[str, str], evidence: Evidence) -> Row:
    lists = re.sub(r"node \d+", "", cells.get("cpus", "")).split(";")
    cpus = CpuSet.union(CpuSet.parse(part.strip(" -")) for part in lists)
    who = Sighting(
        id=cells.get("container.id"),
        namespace=cells.get("namespace"),
        pod=cells["pod.name"],
        name=cells.get("container.name"),
        state=_STATES.get(cells.get("state", ""), "unknown"),
    )
    shares = int(cells["shares"][:9]) if cells.get("shares", "").isdecimal() else None
    return Row(
        who, _QOS.get(cells.get("QoS", "")), shares, cells.get("group", ""), Fact(cpus, evidence) if cpus else None
    )
