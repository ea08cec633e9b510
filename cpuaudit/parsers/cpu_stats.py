"""What the cgroups say of containers, pods and services beyond their CPUs: time used, throttling and memory nodes.

cpuacct.usage (v1, in nanoseconds):  81234567890
cpuacct.usage_percpu (v1):           8123456789 0 0 73111111101
cpu.stat:                            usage_usec 81234567 (v2) / nr_periods 5000 / nr_throttled 2100
cpu.max (v2), cpu.cfs_quota_us (v1): 200000 100000
cpuset.mems.effective:               0
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers import REMEMBERED
from cpuaudit.parsers.cgroups import place_of, pod_of
from cpuaudit.parsers.topology import cpu_list

_COUNTER = re.compile(r"(usage_usec|nr_periods|nr_throttled) (\d+)")


@dataclass
class CpuStats:
    """One cgroup's counters since it was made."""

    seconds: float | None = None
    seconds_by_cpu: list[float] | None = None
    counts_periods: bool = False  # its cpu.stat has the CFS quota's counters, which may be zero
    periods: int = 0
    throttled: Fact[int] | None = None  # in how many of those periods


def parse(items: list[Item]) -> dict[str, CpuStats]:
    """Read each container's, pod's and service's counters. A cgroup includes its children, so the largest counts."""
    found: dict[str, CpuStats] = {}
    for item in items:
        folder, _, name = item.path.rpartition("/")
        owner = _owner_of(folder)
        stats = found.get(owner) or found.setdefault(owner, CpuStats())
        seconds = None
        if name == "cpu.stat":
            counters = dict(_COUNTER.findall(item.text))
            seconds = int(counters["usage_usec"]) / 1e6 if "usage_usec" in counters else None
            stats.counts_periods |= "nr_periods" in counters
            if int(counters.get("nr_periods", 0)) > stats.periods and "nr_throttled" in counters:
                quote = Evidence(
                    item.path, None, f"nr_periods {counters['nr_periods']}, nr_throttled {counters['nr_throttled']}"
                )
                stats.periods, stats.throttled = int(counters["nr_periods"]), Fact(int(counters["nr_throttled"]), quote)
        elif numbers := [int(number) / 1e9 for number in item.text.split() if number.isdecimal()]:
            seconds = sum(numbers)
            if name == "cpuacct.usage_percpu" and seconds >= sum(stats.seconds_by_cpu or ()):
                stats.seconds_by_cpu = numbers
        if seconds is not None:
            stats.seconds = max(seconds, stats.seconds or 0)
    return found


def quotas(items: list[Item]) -> dict[str, Fact[bool]]:
    """Whether each container or pod has a CFS quota."""
    found: dict[str, Fact[bool]] = {}
    for item in items:
        owner, has_quota = _owner_of(item.path.rpartition("/")[0]), item.text[:1].isdecimal()
        if has_quota or owner not in found:
            found[owner] = Fact(has_quota, Evidence(item.path, 1, item.text))
    return found


def memory_nodes(items: list[Item]) -> dict[str, Fact[CpuSet]]:
    """The NUMA nodes whose memory each container may use. Node numbers are written as CPU lists are."""
    deepest_last = sorted(items, key=lambda item: item.path.count("/"))
    return {_owner_of(item.path.rpartition("/")[0]): cpu_list(item) for item in deepest_last}


@lru_cache(maxsize=REMEMBERED)
def _owner_of(folder: str) -> str:
    place = place_of(folder)
    return place.container_id if place else pod_of(folder) or folder.rpartition("/")[2]
