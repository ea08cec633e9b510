"""How the kernel treats some CPUs: the isolation options of its command line, and the frequency governors.

/proc/cmdline:                                          isolcpus=nohz,domain,2-19 nohz_full=2-19 rcu_nocbs=2-N
/sys/devices/system/cpu/nohz_full:                      2-19
/sys/devices/system/cpu/cpu4/cpufreq/scaling_governor:  performance
"""

from __future__ import annotations

import re
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Item

_OPTION = re.compile(r"""(?<!\S)(isolcpus|nohz[_-]full|rcu[_-]nocbs)="?([\w,:/-]*)""")
_FLAGS = re.compile(r"^(?:(?!all\b)[a-z_]+(?:,|$))+")  # of isolcpus, before its CPUs
_STRIDED = re.compile(r"(.+):(\d{1,5})/([1-9]\d{0,4})")  # the first few CPUs of each group in a range


class BootOption(NamedTuple):
    """One option of the kernel's command line."""

    text: str
    cpus: CpuSet | None  # None: its list could not be read


def redact_command_line(text: str) -> str:
    """Keep only the options that isolate CPUs. Others can hold a password, or the address of an installer."""
    return " ".join(f"{name}={value}" for name, value in _OPTION.findall(text.partition(" -- ")[0])) + "\n"


def boot_options(item: Item, last_cpu: int) -> dict[str, BootOption]:
    """Read the options by name. One that is absent is there too, with no CPUs. `N` in a list means `last_cpu`."""
    found = dict.fromkeys(("isolcpus", "nohz_full", "rcu_nocbs"), BootOption("", NO_CPUS))
    for name, value in _OPTION.findall(item.text):
        listed = _FLAGS.sub("", value).replace("all", "0-N").replace("N", str(last_cpu))
        try:
            cpus = CpuSet.union(map(_range, listed.split(",")))
        except ParseError:
            cpus = None
        found[name.replace("-", "_")] = BootOption(f"{name}={value}", cpus)
    return found


def _range(text: str) -> CpuSet:
    strided = _STRIDED.fullmatch(text)
    if not strided:
        return CpuSet.parse(text)
    cpus, used, group = CpuSet.parse(strided[1]), int(strided[2]), int(strided[3])
    return CpuSet.of(cpu for position, cpu in enumerate(cpus) if position % group < used)


def tickless(items: list[Item]) -> CpuSet | None:
    """Read the CPUs on which nohz_full is in force. Without the option, the file is empty or says `(null)`."""
    try:
        return CpuSet.parse(items[-1].text.replace("(null)", "")) if items else None
    except ParseError:
        return None


def governors(items: list[Item]) -> dict[int, str]:
    """Read each CPU's frequency governor."""
    numbered = ((re.search(r"/cpu(\d+)/", item.path), item.text) for item in items)
    return {int(cpu[1]): governor for cpu, governor in numbered if cpu and governor}
