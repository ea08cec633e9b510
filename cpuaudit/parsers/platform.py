"""A host's own word on what it is: StarlingX's KEY=VALUE files, and OpenShift's pinning file.

PLATFORM_CPU_LIST="0,2,4,6"
{"management": {"cpuset": "0-1,52-53"}}
"""

from __future__ import annotations

import re

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item, value_of

KEYS = (
    "PLATFORM_CPU_LIST|nodetype|subfunction|system_type|system_mode|sw_version|distributed_cloud_role"
    "|SW_VERSION|BUILD_ID|BUILD_DATE|virtual_system"
)
SHOWN = rf'^\s*(export )?({KEYS})=("[^"]*"|[^ ;#]*)'
_SETTING = re.compile(rf"""\s*(?:export\s+|platform::params::)?({KEYS})(?:=|: )(?:"([^"]*)"|'([^']*)'|([^#;\s]*))""")


def redact(text: str) -> str:
    lines = enumerate(text.split("\n"), 1)
    return "\n".join(f"{number}:{match[0].strip()}" for number, line in lines if (match := _SETTING.match(line)))


def settings(items: list[Item]) -> dict[str, Fact[str]]:
    """The settings in these files, by lower-case key."""
    found = {}
    for item in items:
        for number, line in item.kept_lines():
            if match := _SETTING.match(line):
                value = match[2] or match[3] or match[4] or ""
                found[match[1].lower()] = Fact(value.strip(), Evidence(item.path, number, line))
    return found


def redact_service_affinity(text: str) -> str:
    """Keep systemd's CPUAffinity= lines."""
    lines = enumerate(text.split("\n"), 1)
    return "\n".join(
        f"{number}:{match[0]}" for number, line in lines if (match := re.match(r'CPUAffinity=[\d ,"-]*', line))
    )


def service_affinity(items: list[Item]) -> Fact[CpuSet] | None:
    """The CPUs to which systemd confines its services. The lines add up, and an empty one starts afresh."""
    found = None
    for item in items:
        for number, line in item.kept_lines():
            cpus = CpuSet.union(map(CpuSet.parse, re.findall(r"[\d-]+", line)))
            found = Fact(CpuSet.union((cpus, value_of(found))), Evidence(item.path, number, line)) if cpus else None
    return found


def management_cpus(item: Item) -> Fact[CpuSet]:
    for number, line in item.lines():
        if match := re.search(r'"cpuset"\s*:\s*"([^"]*)"', line):
            return Fact(CpuSet.parse(match[1]), Evidence(item.path, number, match[0]))
    raise ParseError("it names no management cpuset")
