"""Thread masks from the running kernel. `sched_getaffinity` is ten times cheaper than a status file."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Item
from cpuaudit.parsers import processes
from cpuaudit.parsers.cgroups import place_of
from cpuaudit.sources.collector import NEEDS_ROOT, Collector
from cpuaudit.sources.evidence import EvidenceSpec
from cpuaudit.sources.host.folder import Folder
from cpuaudit.sources.kernel import KUBELET_NAME


@dataclass
class _Known:
    """What rarely changes about a process, and so is not read on every sample."""

    name: str
    cgroup: str
    unit: str | None
    parent: int
    is_kernel_thread: bool
    settled: bool = field(default=False, compare=False)  # seen alike twice: a new process still changes these
    tids: list[int] = field(default_factory=list, compare=False)  # as last listed
    masks: dict[str, list[int]] = field(default_factory=dict, compare=False)
    item: Item | None = field(default=None, compare=False)  # for those masks; None for a per-CPU thread


class LiveProcesses:
    """Reads this machine's processes."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._mask_line = folder.read_small("/proc/self/status").partition("Cpus_allowed_list")[0].count("\n") + 1
        self._init_cgroup = ""
        with suppress(OSError):
            self._init_cgroup = processes.cpuset_cgroup(folder.read_small("/proc/1/cgroup"))
        # By PID and inode, since a reused PID gets a new inode.
        self._known: dict[tuple[int, int], _Known] = {}

    @staticmethod
    def can_read(folder: Folder) -> bool:
        """Whether a folder's /proc is our own.

        The system call takes IDs of our own PID namespace, so the folder's /proc must be that one.
        """
        with suppress(OSError):
            return os.readlink(folder.root + "/proc/self") == str(os.getpid())
        return False

    def collect(self, spec: EvidenceSpec, collector: Collector) -> None:
        seen = {}
        table = collector.processes
        for entry in self._folder.entries("/proc"):
            if not entry.name.isdecimal():
                continue
            pid = int(entry.name)
            with suppress(OSError):  # it ended during the read
                key = (pid, entry.inode())
                known = seen[key] = self._identify(pid, self._known.get(key))
                if item := self._item_of(pid, entry.path, known):
                    place = place_of(known.cgroup)
                    table.add_summary(item, place.container_id if place else None)
                if KUBELET_NAME.fullmatch(known.name) and "kubepods" not in known.cgroup:
                    table.add_file(f"/proc/{pid}/status", f"Name:\t{known.name}")
                    table.add_file(f"/proc/{pid}/cmdline", self._folder.read_small(f"/proc/{pid}/cmdline"))
        self._known = seen
        if not any(pid == 1 for pid, _ in seen):
            collector.add_missing(spec, "/proc/1", NEEDS_ROOT)  # /proc is mounted with hidepid

    def _item_of(self, pid: int, folder: str, known: _Known) -> Item | None:
        if known.is_kernel_thread and known.masks and known.item is None:
            return None  # a per-CPU thread never moves
        masks = _masks([pid]) if known.is_kernel_thread else _thread_masks(folder, known.tids)
        if masks != known.masks:
            known.masks, known.item = masks, None
            if masks and not (known.is_kernel_thread and processes.is_per_cpu_thread(known.name, masks)):
                known.item = processes.summarize(
                    pid, known.name, known.cgroup, masks, self._mask_line, known.unit, known.parent
                )
        return known.item

    def _identify(self, pid: int, before: _Known | None) -> _Known:
        if before and before.settled:
            return before
        stat = re.match(r"\d+ \((.*)\) \S (\d+)", self._folder.read_small(f"/proc/{pid}/stat"), re.DOTALL)
        if not stat:
            raise ProcessLookupError
        cgroups = self._folder.read_small(f"/proc/{pid}/cgroup")
        name, parent = stat[1].replace("\n", "\\n"), int(stat[2])
        cgroup = processes.outside_namespace(processes.cpuset_cgroup(cgroups), self._init_cgroup)
        now = _Known(name, cgroup, processes.unit_in(cgroups), parent, processes.is_kernel_thread(pid, parent))
        now.settled = now == before
        return now


def _thread_masks(process: str, tids: list[int]) -> dict[str, list[int]]:
    """A process's threads by mask.

    Listing threads is costly. If there are as many as before, and all those still live, they are the same.
    """
    if os.stat(f"{process}/task").st_nlink == len(tids) + 2:
        masks = _masks(tids)
        if sum(map(len, masks.values())) == len(tids):
            return masks
    tids[:] = map(int, os.listdir(f"{process}/task"))
    return _masks(tids)


def _masks(tids: list[int]) -> dict[str, list[int]]:
    masks: dict[str, list[int]] = {}
    previous: set[int] | None = None
    for tid in tids:
        try:
            cpus = os.sched_getaffinity(tid)
        except ProcessLookupError:
            continue
        if cpus != previous:  # nearly every thread has its neighbour's mask
            previous, group = cpus, masks.setdefault(_cpu_list(frozenset(cpus)), [])
        group.append(tid)
    return masks


@lru_cache(maxsize=1024)
def _cpu_list(cpus: frozenset[int]) -> str:
    return str(CpuSet.of(cpus))
