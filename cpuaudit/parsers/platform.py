"""A host's own word on what it is: StarlingX's KEY=VALUE files, and OpenShift's pinning file.

PLATFORM_CPU_LIST="0,2,4,6"
{"management": {"cpuset": "0-1,52-53"}}
"""

from __future__ import annotations

import re

from cpuaudit.capture import Item
from cpuaudit.cpuset import CpuSet
from cpuaudit.errors import ParseError
from cpuaudit.model import Evidence, Fact

KEYS = (
    "PLATFORM_CPU_LIST|nodetype|subfunction|system_type|system_mode|sw_version|distributed_cloud_role"
    "|SW_VERSION|BUILD_ID|BUILD_DATE|virtual_system"
)
_SETTING = re.compile(rf"""\s*(?:export\s+|platform::params::)?({KEYS})(?:=|: )(?:"([^"]*)"|'([^']*)'|([^#]*))""")


def keep_settings(text: str) -> str:
    lines = enumerate(text.split("\n"), 1)
    return "\n".join(f"{number}:{line.strip()}" for number, line in lines if _SETTING.match(line))


def settings(items: list[Item]) -> dict[str, Fact[str]]:
    """By lower-case key."""
    found = {}
    for item in items:
        for number, line in item.kept_lines():
            if match := _SETTING.match(line):
                value = match[2] or match[3] or match[4] or ""
                found[match[1].lower()] = Fact(value.strip(), Evidence(item.path, number, line))
    return found


def management_cpus(item: Item) -> Fact[CpuSet]:
    for number, line in item.lines():
        if match := re.search(r'"cpuset"\s*:\s*"([^"]*)"', line):
            return Fact(CpuSet.parse(match[1]), Evidence(item.path, number, match[0]))
    raise ParseError("it names no management cpuset")
