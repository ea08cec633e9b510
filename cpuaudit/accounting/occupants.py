"""Everything that may run on a host's CPUs: containers, services, other processes and kernel threads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from cpuaudit.model.containers import Process
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.node import Node
from cpuaudit.parsers.counters import TaskStat
from cpuaudit.parsers.processes import is_kernel_thread, is_per_cpu_thread

OccupantKind = Literal["container", "service", "process", "kernel thread"]


@dataclass
class Occupant:
    """One row of `who`: processes that are reported together."""

    kind: OccupantKind
    name: str
    owner: str  # what the headline calls it: for a container, its workload
    cgroup: str | None = None  # its key among the cgroups' counters
    cpus: CpuSet = NO_CPUS  # where it may run
    pod_uid: str | None = None
    pids: set[int] = field(default_factory=set)


class Occupants:
    """Sorts a host's processes into rows."""

    def __init__(self, node: Node) -> None:
        self._rows: dict[tuple[str, str], Occupant] = {}
        self._by_pid: dict[int, Occupant] = {}
        self._mask_of: dict[int, CpuSet] = {}  # by thread
        for container in node.containers:
            if container.state != "exited":
                owner = f"{container.namespace}/{container.workload.name}" if container.workload else str(container)
                cpus = node.runs_on(container) or NO_CPUS
                row = Occupant("container", str(container), owner, container.id, cpus, container.pod_uid)
                self._rows["container", container.id or str(container)] = row
                for process in node.index.processes.get(container.id or "", ()):
                    self._add(row, process)
        for process in node.parsed.processes:
            if process.pid not in self._by_pid:
                self._add(self._row_for(process), process)

    def __iter__(self) -> Iterator[Occupant]:
        return iter(self._rows.values())

    def mask_of(self, tid: int) -> CpuSet | None:
        return self._mask_of.get(tid)

    def adopt(self, tasks: dict[int, TaskStat]) -> None:
        """Add the processes that the scan did not list: per-CPU kernel threads, and those that started since."""
        for tid, task in sorted(tasks.items()):
            if tid != task.pid or tid in self._by_pid or task.last_cpu is None:
                continue
            if is_kernel_thread(task.pid, task.parent):
                row = self._row("kernel thread", _family_of(task.name))
                if is_per_cpu_thread(task.name, [str(task.last_cpu)]) and not task.name.startswith("kworker/u"):
                    self._mask_of[tid] = CpuSet.of([task.last_cpu])
                    row.cpus |= self._mask_of[tid]
            else:
                # A child starts in its parent's cgroup, unless the parent is systemd or a runtime's shim.
                parent = self._by_pid.get(task.parent) if task.parent != 1 else None
                row = (
                    parent
                    if parent and not parent.name.startswith(("containerd", "crio"))
                    else self._row("process", task.name)
                )
            row.pids.add(task.pid)
            self._by_pid[task.pid] = row

    def _row_for(self, process: Process) -> Occupant:
        if process.is_kernel_thread:
            return self._row("kernel thread", _family_of(process.name))
        if process.in_pod:
            return self._row("process", f"{process.name}, in pods")  # pause containers, mostly
        if process.unit and process.unit.endswith(".service"):
            return self._row("service", process.unit, cgroup=process.unit)
        return self._row("process", process.name or f"PID {process.pid}")

    def _row(self, kind: OccupantKind, name: str, cgroup: str | None = None) -> Occupant:
        return self._rows.setdefault((kind, name), Occupant(kind, name, name, cgroup))

    def _add(self, row: Occupant, process: Process) -> None:
        row.pids.add(process.pid)
        row.cpus |= process.cpus
        self._by_pid[process.pid] = row
        for cpus, tids in process.masks.items():
            self._mask_of.update(dict.fromkeys(tids, CpuSet.parse(cpus)))


def _family_of(kernel_thread: str) -> str:
    """ksoftirqd for ksoftirqd/3. An interrupt's thread keeps its whole name, which has the device's."""
    return kernel_thread if kernel_thread.startswith("irq/") else re.sub(r"/.*", "", kernel_thread)
