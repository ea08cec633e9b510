"""CPU time by namespace and place, as counters that never step back when a pod ends."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from cpuaudit.model.containers import PINNED_POOLS, Container
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.node import Node
from cpuaudit.parsers.cpu_stats import CpuStats

UNNAMED = "_unnamed"  # no namespace can have this name
_ON_PLATFORM = {"platform": "platform", "application": "application-on-platform", "unknown": "unknown-on-platform"}
_MOST_WORKLOADS = 5
_IDLE_READS = 20  # how long a counter is still sent after its last container has gone


class CounterLabels(NamedTuple):
    """The labels of one counter of CPU time."""

    measure: str  # used or held
    place: str
    namespace: str


def place_of(node: Node, container: Container) -> str:
    """The kind of CPUs that a container runs on.

    Time in a set that spans both kinds of CPU cannot be split, so it is called mixed.
    """
    cpus = node.runs_on(container) or NO_CPUS
    platform = value_of(node.platform) or NO_CPUS
    if cpus.confined_to(platform):
        return _ON_PLATFORM[container.role]
    if cpus & platform:
        return "mixed"
    return container.pool if container.pool in PINNED_POOLS else "shared"


class CpuTime:
    """Adds up the containers' CPU time from read to read."""

    def __init__(self) -> None:
        self._seconds: dict[CounterLabels, float] = {}
        self._idle: Counter[CounterLabels] = Counter()
        self._last_usage: dict[str, float] = {}
        self._last_time: float | None = None
        self.counters: dict[CounterLabels, int] = {}  # milliseconds
        self.platform_share: dict[str, float] = {}  # percent of the platform CPUs, by role
        self.busiest: dict[str, float] = {}  # the same for the few busiest workloads, as NAMESPACE/NAME

    def update(self, node: Node, stats: dict[str, CpuStats], now: float) -> None:
        elapsed = 0.0 if self._last_time is None else now - self._last_time
        added, by_workload = self._used(node, stats)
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
        ranked = sorted(by_workload, key=by_workload.__getitem__, reverse=True)[:_MOST_WORKLOADS] if capacity else []
        left_the_list = {name: 0.0 for name, percent in self.busiest.items() if percent}
        self.busiest = {**left_the_list, **{name: min(100 * by_workload[name] / capacity, 100) for name in ranked}}
        self._last_time = now

    def _used(self, node: Node, stats: dict[str, CpuStats]) -> tuple[dict[CounterLabels, float], dict[str, float]]:
        """The seconds since the last read: by account, and by workload for those on the platform CPUs."""
        used: dict[CounterLabels, float] = {}
        by_workload: dict[str, float] = {}
        usage = {key: seconds for key, seconds in self._last_usage.items() if key in node.index.places}
        for container in node.running:
            total = stats[container.id].seconds if container.id in stats else None
            if total is None or container.id is None:
                continue
            # What a container used before the plugin's first read belongs to no period that we know.
            seconds = 0 if self._last_time is None else max(total - usage.get(container.id, 0), 0)
            usage[container.id] = total
            account = CounterLabels("used", place_of(node, container), container.namespace or UNNAMED)
            used[account] = used.get(account, 0) + seconds
            if seconds and account.place in _ON_PLATFORM.values():
                name = f"{account.namespace}/{container.workload.name if container.workload else UNNAMED}"
                by_workload[name] = by_workload.get(name, 0) + seconds
        self._last_usage = usage
        return used, by_workload


def _held(node: Node) -> dict[CounterLabels, CpuSet]:
    """The exclusive and isolated CPUs of each namespace.

    The containers of one pod can hold the same CPUs, so sets are joined, not summed.
    """
    held: dict[CounterLabels, CpuSet] = {}
    for container in node.pinned:
        account = CounterLabels("held", container.pool, container.namespace or UNNAMED)
        held[account] = CpuSet.union((held.get(account), value_of(container.assigned)))
    return held
