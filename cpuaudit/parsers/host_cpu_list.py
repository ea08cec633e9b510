"""The table of StarlingX's `system host-cpu-list`.

| uuid     | log_core | processor | phy_core | thread | processor_model | assigned_function |
| 6b1f...  | 0        | 0         | 0        | 0      | Intel(R) Xeon   | Platform          |
"""

from __future__ import annotations

import re
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers.topology import Topology

RULE = "+-"
_HEADING = "log_core"
_ROW = re.compile(
    r"\s*\|(?: *[0-9a-f-]{8,36} *\|)?((?: *\d{1,4} *\|){4})[^|]*\| *(Platform|Application\S*|vSwitch|Shared)"
)


class HostCpus(NamedTuple):
    """The platform CPUs, and the topology if the table has every row."""

    platform: Fact[CpuSet]
    topology: Topology


def redact(text: str) -> str:
    """Rewrite each row as `CPU SOCKET CORE THREAD FUNCTION`, keep the frame, and blank all else."""
    kept = []
    for line in text.split("\n"):
        if row := _ROW.match(line):
            kept.append(" ".join((*re.findall(r"\d+", row[1]), row[2])))
        elif "log_c" in line:
            kept.append(_HEADING)
        else:
            kept.append(RULE if line.lstrip().startswith(RULE) else "")
    return "\n".join(kept) if any(line[:1].isdecimal() for line in kept) else ""


def parse(item: Item) -> HostCpus:
    lines = [line for line in item.text.split("\n") if line]
    rows = [line.split() for line in lines if line[0].isdecimal()]
    if lines[-1] != RULE:
        raise ParseError("its `system host-cpu-list` table is cut short")
    groups: dict[tuple[str, ...], CpuSet] = {}
    for cpu, socket, core, _, function in rows:
        for key in (("function", function), ("socket", socket), ("core", socket, core)):
            groups[key] = CpuSet.union((groups.get(key), CpuSet.parse(cpu)))

    def fact(function: str, cpus: CpuSet) -> Fact[CpuSet]:
        return Fact(cpus, Evidence(item.path, item.line, f"system host-cpu-list: {function} {cpus}"))

    platform = fact("Platform", groups.get(("function", "Platform"), CpuSet()))
    online = CpuSet.union(groups.values())
    if _HEADING not in lines:
        return HostCpus(platform, Topology())
    if len(online) != online.mask.bit_length():
        raise ParseError("its `system host-cpu-list` table lacks some rows")
    # A narrow terminal wraps "Application-isolated" after its hyphen.
    isolated = CpuSet.union(cpus for key, cpus in groups.items() if key[-1].startswith("Application-"))
    numa = {int(key[1]): cpus for key, cpus in sorted(groups.items()) if key[0] == "socket"}
    cores = sorted((cpus for key, cpus in groups.items() if key[0] == "core"), key=min)
    return HostCpus(platform, Topology(fact("all", online), fact("Application-isolated", isolated), numa, cores))
