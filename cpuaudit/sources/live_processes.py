"""Thread masks from the running kernel. `sched_getaffinity` is ten times cheaper than a status file."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from cpuaudit.cpuset import CpuSet
from cpuaudit.parsers import processes
from cpuaudit.sources.collector import NEEDS_ROOT, Collector
from cpuaudit.sources.folder import Folder
from cpuaudit.sources.wanted import Want


class _Identity(NamedTuple):
    name: str
    cgroup: str
    is_kernel_thread: bool
    settled: bool  # seen alike twice: a new process still changes its name and cgroup
    tids: list[int]  # as last listed


class LiveProcesses:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._mask_line = folder.read_small("/proc/self/status").partition("Cpus_allowed_list")[0].count("\n") + 1
        # By PID and inode, since a reused PID gets a new inode.
        self._known: dict[tuple[int, int], _Identity] = {}

    @staticmethod
    def can_read(folder: Folder) -> bool:
        """The system call takes IDs of our own PID namespace, so the folder's /proc must be that one."""
        with suppress(OSError):
            return os.readlink(folder.root + "/proc/self") == str(os.getpid())
        return False

    def collect(self, want: Want, collector: Collector) -> None:
        seen = {}
        table = collector.processes
        for entry in self._folder.entries("/proc"):
            if not entry.name.isdecimal():
                continue
            pid = int(entry.name)
            with suppress(OSError):  # it ended during the read
                key = (pid, entry.inode())
                who = seen[key] = self._identify(pid, self._known.get(key))
                if who.is_kernel_thread:
                    continue
                masks = _thread_masks(entry.path, who.tids) if "kubepods" in who.cgroup else _masks([pid])
                table.add_live(pid, who.name, who.cgroup, masks, self._mask_line)
                if table.is_kubelet(pid):
                    table.add_file(f"/proc/{pid}/cmdline", self._folder.read_small(f"/proc/{pid}/cmdline"))
        self._known = seen
        if not any(pid == 1 for pid, _ in seen):
            collector.add_missing(want, "/proc/1", NEEDS_ROOT)  # /proc is mounted with hidepid

    def _identify(self, pid: int, before: _Identity | None) -> _Identity:
        if before and before.settled:
            return before
        stat = re.match(r"\d+ \((.*)\) \S (\d+)", self._folder.read_small(f"/proc/{pid}/stat"), re.DOTALL)
        if not stat:
            raise ProcessLookupError
        cgroup = processes.cpuset_cgroup(self._folder.read_small(f"/proc/{pid}/cgroup"))
        now = _Identity(stat[1].replace("\n", "\\n"), cgroup, processes.is_kernel_thread(pid, int(stat[2])), False, [])
        return now._replace(settled=before is not None and now[:3] == before[:3])


def _thread_masks(process: str, tids: list[int]) -> dict[str, list[int]]:
    """Listing threads is costly. If there are as many as before, and all those still live, they are the same."""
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
