"""CPU time by namespace and place, as counters that never step back when a pod ends."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import Container, value_of
from cpuaudit.node import Node
from cpuaudit.sources.folder import Folder

UNNAMED = "_unnamed"  # no namespace can have this name
_ON_PLATFORM = {"platform": "platform", "application": "application-on-platform", "unknown": "unknown-on-platform"}
_IDLE_READS = 20  # how long a counter is still sent after its last container has gone


class Account(NamedTuple):
    measure: str  # used or held
    place: str
    namespace: str


def place_of(node: Node, container: Container) -> str:
    """Time in a set that spans both kinds of CPU cannot be split, so it is called mixed."""
    cpus = node.runs_on(container) or NO_CPUS
    platform = value_of(node.platform) or NO_CPUS
    if cpus.confined_to(platform):
        return _ON_PLATFORM[container.role]
    if cpus & platform:
        return "mixed"
    return container.pool if container.pool in ("exclusive", "isolated") else "shared"


class CpuTime:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._seconds: dict[Account, float] = {}
        self._idle: Counter[Account] = Counter()
        self._last_usage: dict[str, float] = {}
        self._last_time: float | None = None
        self.counters: dict[Account, int] = {}  # milliseconds
        self.platform_share: dict[str, float] = {}  # percent of the platform CPUs, by role

    def update(self, node: Node, now: float) -> None:
        elapsed = 0.0 if self._last_time is None else now - self._last_time
        added = self._used(node)
        for account, cpus in _held(node).items():
            added[account] = len(cpus) * elapsed
        # A new counter is sent as zero first, or Prometheus would never see its first increase.
        fresh = added.keys() - self._seconds.keys()
        for account in {*added, *self._seconds}:
            self._seconds[account] = self._seconds.get(account, 0) + added.get(account, 0)
            self._idle[account] = 0 if account in added else self._idle[account] + 1
            if self._idle[account] > _IDLE_READS:
                del self._seconds[account], self._idle[account]
        self.counters = {
            account: 0 if account in fresh else int(total * 1000) for account, total in self._seconds.items()
        }
        capacity = elapsed * len(value_of(node.platform) or NO_CPUS)
        self.platform_share = {
            role: min(
                100 * sum(seconds for account, seconds in added.items() if account.place == place) / capacity, 100
            )
            for role, place in _ON_PLATFORM.items()
            if capacity
        }
        self._last_time = now

    def _used(self, node: Node) -> dict[Account, float]:
        used: dict[Account, float] = {}
        usage = {key: seconds for key, seconds in self._last_usage.items() if key in node.census.places}
        for container in node.running:
            total = self._usage_of(container)
            if total is None or container.id is None:
                continue
            # What a container used before the plugin's first read belongs to no period that we know.
            before = total if self._last_time is None else usage.get(container.id, 0)
            usage[container.id] = total
            account = Account("used", place_of(node, container), container.namespace or UNNAMED)
            used[account] = used.get(account, 0) + max(total - before, 0)
        self._last_usage = usage
        return used

    def _usage_of(self, container: Container) -> float | None:
        folder = container.cgroup.evidence.file.rpartition("/")[0] if container.cgroup else None
        try:
            if folder and folder.startswith("/sys/fs/cgroup/cpuset/"):
                return int(self._folder.read_small(folder.replace("/cpuset/", "/cpuacct/", 1) + "/cpuacct.usage")) / 1e9
            found = folder and re.search(r"usage_usec (\d+)", self._folder.read_small(folder + "/cpu.stat"))
        except (OSError, ValueError):
            return None  # it ended during the read
        return int(found[1]) / 1e6 if found else None


def _held(node: Node) -> dict[Account, CpuSet]:
    """The containers of one pod can hold the same CPUs, so sets are joined, not summed."""
    held: dict[Account, CpuSet] = {}
    for container in node.pinned:
        account = Account("held", container.pool, container.namespace or UNNAMED)
        held[account] = CpuSet.union((held.get(account), value_of(container.assigned)))
    return held
