"""Runs the parsers over a Capture. What cannot be parsed becomes a gap, never an exception."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from cpuaudit.capture import Capture, Item, Kind
from cpuaudit.errors import ParseError
from cpuaudit.model import Fact, Gap, Process
from cpuaudit.node.history import History
from cpuaudit.parsers import (
    cgroups,
    container_table,
    devices,
    kube_cpusets,
    names,
    platform,
    processes,
    state,
    topology,
)

T = TypeVar("T")

# Without any of these, `workload-on-platform` could miss something.
_VITAL = {
    *(None, Kind.STATE, Kind.CGROUPS, Kind.PROCESSES, Kind.PLATFORM),
    *(Kind.PINNING, Kind.KUBELET_FLAGS, Kind.KUBELET_CONFIG, Kind.KUBE_CPUSETS),
}


class Witnesses:
    def __init__(self, capture: Capture, *, with_rotated_logs: bool) -> None:
        self.capture = capture
        self.gaps = [Gap(missing.reason, missing.kind in _VITAL) for missing in capture.missing]
        self.unreadable_state: Fact[str] | None = None
        self.state = self._one(Kind.STATE, self._parse_state)
        self.platform = platform.settings(capture.of(Kind.PLATFORM))
        self.management_cpus = self._one(Kind.PINNING, platform.management_cpus)
        self.table = self._one(Kind.KUBE_CPUSETS, kube_cpusets.parse)
        self.devices = self._one(Kind.DEVICES, devices.parse)
        self.cgroups = self._all(Kind.CGROUPS, cgroups.parse) or cgroups.Cgroups()
        self.interrupts = self._all(Kind.INTERRUPTS, topology.interrupts) or []
        self.processes = self._all(Kind.PROCESSES, processes.parse) or self._parse_ps_sched()
        self.records = list(filter(None, map(names.from_record, capture.of(Kind.RUNTIME))))
        self.log_names = list(filter(None, map(names.from_log_path, capture.of(Kind.LOG_NAMES))))
        self.listed = [row for item in capture.of(Kind.CONTAINER_TABLE) for row in container_table.parse(item)]
        self.topology = self._parse_topology()
        rotated = capture.of(Kind.ROTATED_LOG) if with_rotated_logs else []
        self.history = History(rotated + capture.of(Kind.LOG), pasted=capture.pasted)

    def setting(self, key: str) -> str | None:
        """From the host's own StarlingX files, else from the header of a kube-cpusets table."""
        fact = self.platform.get(key) or (self.table.header.get(key) if self.table else None)
        return fact.value if fact else None

    def attempt(self, kind: Kind, where: str, parse: Callable[[], T]) -> T | None:
        try:
            return parse()
        except ParseError as error:
            advice = "paste it again, whole" if self.capture.pasted else "look at it on the host"
            self.gaps.append(Gap(f"cannot use {where}: {error}; {advice}", kind in _VITAL))
            return None

    def _one(self, kind: Kind, parse: Callable[[Item], T]) -> T | None:
        items = self.capture.of(kind)
        if not items:
            return None
        where = f"the state file in {items[0].path}" if kind is Kind.STATE and self.capture.pasted else items[0].path
        return self.attempt(kind, where, lambda: parse(items[0]))

    def _all(self, kind: Kind, parse: Callable[[list[Item]], T]) -> T | None:
        return self.attempt(kind, f"the {kind.value}", lambda: parse(self.capture.of(kind)))

    def _parse_state(self, item: Item) -> state.CpuManagerState:
        try:
            return state.parse(item, pasted=self.capture.pasted)
        except ParseError as error:
            self.unreadable_state = Fact(str(error), state.opening_of(item))
            raise

    def _parse_ps_sched(self) -> list[Process]:
        trees = self.capture.of(Kind.CGROUP_TREE)
        return self._one(Kind.PS_SCHED, lambda item: processes.parse_ps_sched(item, trees)) or []

    def _parse_topology(self) -> topology.Topology:
        found = self._all(Kind.TOPOLOGY, topology.from_sysfs) or topology.Topology()
        if not found.online and (listed := self._one(Kind.LSCPU, topology.from_lscpu)):
            found.online, found.numa, found.cores = listed.online, listed.numa, listed.cores
        if self.table and self.table.pools:
            pools = self.table.pools
            found.online, found.numa = found.online or pools["Total"], found.numa or self.table.numa
            if not found.isolated and "Isolated_used" in pools and "Isolated_free" in pools:
                used = pools["Isolated_used"]
                found.isolated = Fact(used.value | pools["Isolated_free"].value, used.evidence)
        return found
