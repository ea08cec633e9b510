"""Everything that may run on a host's CPUs: containers, services, other processes and kernel threads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from cpuaudit.accounting.readings import Readings
from cpuaudit.model.containers import Container, Process
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.node import Node
from cpuaudit.parsers.counters import TaskStat
from cpuaudit.parsers.processes import is_kernel_thread, is_per_cpu_thread

OccupantKind = Literal["container", "service", "process", "kernel thread"]
SANDBOXES = "pause, in pods"  # one row for them all, since none ever runs


@dataclass(eq=False)
class Occupant:
    """One row of `who`: a container or a service with all its processes, or else one process."""

    kind: OccupantKind
    name: str
    owner: str  # what the headline calls it: for a container, its workload
    cgroup: str | None = None  # its key among the cgroups' counters
    cpus: CpuSet = NO_CPUS  # where its threads may run
    container: Container | None = None
    processes: dict[int, str] = field(default_factory=dict)  # their names, by PID

    def described(self, pid: int | None) -> str:
        """Name it for a sentence, with the one of its processes that matters."""
        if self.kind == "container":
            return f"container {self.name}"
        if pid is None:
            return self.name
        if self.kind == "service":
            return f"{self.name} ({self.processes[pid]}, PID {pid})"
        return f"{self.kind} {self.processes[pid]} (PID {pid})"


class Occupants:
    """Sorts a host's processes into rows."""

    def __init__(self, node: Node, readings: Readings) -> None:
        self._rows: dict[str | int, Occupant] = {}  # by cgroup, or by PID
        self._by_pid: dict[int, Occupant] = {}
        self._mask_of: dict[int, CpuSet] = {}  # by thread
        for container in node.containers:
            if container.state != "exited":
                self._add_container(node, container)
        for process in node.parsed.processes:
            if process.pid not in self._by_pid:
                self._add(self._row_for(process), process)
        # The scan did not list the per-CPU kernel threads, nor the processes that started after it.
        for tid, task in sorted(readings.second.tasks.items()):
            if tid == task.pid and tid not in self._by_pid and task.last_cpu is not None:
                row = self._row_for_unlisted(task, task.last_cpu)
                row.processes[tid], self._by_pid[tid] = task.name, row
        for key in readings.second.cgroups:
            if key.endswith(".service"):  # it may have no process now, and still have used time
                self._service(key)

    def __iter__(self) -> Iterator[Occupant]:
        return iter(self._rows.values())

    def mask_of(self, tid: int) -> CpuSet | None:
        return self._mask_of.get(tid)

    def _add_container(self, node: Node, container: Container) -> None:
        owner = f"{container.namespace}/{container.workload.name}" if container.workload else str(container)
        row = Occupant("container", str(container), owner, container.id, node.runs_on(container) or NO_CPUS, container)
        self._rows[container.id or str(container)] = row
        for process in node.index.processes.get(container.id or "", ()):
            self._add(row, process)

    def _row_for(self, process: Process) -> Occupant:
        if process.is_kernel_thread:
            return self._row(process.pid, "kernel thread", _family_of(process.name))
        if process.in_pod:
            name = f"{process.name}, in pods"
            return self._row(name if name == SANDBOXES else process.pid, "process", name)
        if process.unit and process.unit.endswith(".service"):
            return self._service(process.unit)
        return self._row(process.pid, "process", process.name or f"PID {process.pid}")

    def _row_for_unlisted(self, task: TaskStat, last_cpu: int) -> Occupant:
        if is_kernel_thread(task.pid, task.parent):
            row = self._row(task.pid, "kernel thread", _family_of(task.name))
            if is_per_cpu_thread(task.name, [str(last_cpu)]) and not task.name.startswith("kworker/u"):
                row.cpus = self._mask_of[task.pid] = CpuSet.of([last_cpu])
            return row
        # A child starts in its parent's cgroup, unless the parent is systemd or a runtime's shim.
        parent = self._by_pid.get(task.parent) if task.parent != 1 else None
        if parent and parent.cgroup and not parent.name.startswith(("containerd", "crio")):
            return parent
        return self._row(task.pid, "process", task.name)

    def _service(self, unit: str) -> Occupant:
        return self._rows.setdefault(unit, Occupant("service", unit, unit, unit))

    def _row(self, key: str | int, kind: OccupantKind, name: str) -> Occupant:
        owner = f"{name} (PID {key})" if isinstance(key, int) else name
        return self._rows.setdefault(key, Occupant(kind, name, owner))

    def _add(self, row: Occupant, process: Process) -> None:
        row.processes[process.pid], self._by_pid[process.pid] = process.name, row
        row.cpus |= process.cpus
        for cpus, tids in process.masks.items():
            self._mask_of.update(dict.fromkeys(tids, CpuSet.parse(cpus)))


def _family_of(kernel_thread: str) -> str:
    """ksoftirqd for ksoftirqd/3. An interrupt's thread keeps its whole name, which has the device's."""
    return kernel_thread if kernel_thread.startswith("irq/") else re.sub(r"/.*", "", kernel_thread)
