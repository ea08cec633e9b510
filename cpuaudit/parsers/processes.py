"""Processes and their threads' masks, from /proc or from StarlingX's `ps-sched.sh`.

A process from /proc is one item: its name, its cgroup, then each mask with the threads that have it.

    kubelet
    /system.slice/kubelet.service
    0-3 445 446 447
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from cpuaudit.capture import Item
from cpuaudit.cpuset import HIGHEST_CPU, CpuSet
from cpuaudit.model import Process
from cpuaudit.parsers import REMEMBERED
from cpuaudit.parsers.cgroups import place_of

_PS_SCHED_ROW = re.compile(r"\s*(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})\s.*?\s0x([0-9a-f]+)\s+\S+\s+(\S+)\s*(.*)")
_SHIM_ID = re.compile(r"[0-9a-f]{64}|(?<=-id )[0-9a-f]{12,}|(?<=/)[0-9a-f]{12,}$")


def cpuset_cgroup(text: str) -> str:
    """The path that decides a process's CPUs, out of /proc/PID/cgroup."""
    match = re.search(r"(?m)^\d+:[^:]*cpuset[^:]*:(.*)", text) or re.search(r"(?m)^0::(.*)", text)
    return match[1] if match else ""


def is_kernel_thread(pid: int, parent: int) -> bool:
    return 2 in (pid, parent)


def summarize(pid: int, name: str, cgroup: str, masks: Mapping[str, Sequence[int]], line: int) -> Item:
    """`line` is where this kernel's status files give the mask."""
    lines = (f"{cpus} {' '.join(map(str, sorted(tids)))}" for cpus, tids in sorted(masks.items()))
    return Item(f"/proc/{pid}", "\n".join((name, cgroup, *lines)), line)


def parse(items: list[Item]) -> list[Process]:
    return list(map(_parse_one, items))


@lru_cache(maxsize=REMEMBERED)
def _parse_one(item: Item) -> Process:
    name, cgroup, *lines = item.text.split("\n")
    masks = {cpus: list(map(int, tids)) for cpus, *tids in map(str.split, lines)}
    for cpus in masks:
        CpuSet.parse(cpus)  # refused here, so that no check meets a bad list
    return Process(int(item.path[6:]), name, cgroup, masks, "/proc/{pid}/task/{tid}/status", item.line)


def keep_ps_sched(text: str) -> str:
    """Drop the command lines, which may hold secrets, but for the ID that a shim serves."""
    kept = []
    for line in text.split("\n"):
        row = _PS_SCHED_ROW.match(line)
        shim = _SHIM_ID.search(row[6]) if row and "shim" in row[5] + row[6][:40] else None
        kept.append(f"{' '.join(row.groups()[:5])} {shim[0] if shim else '-'}" if row else "")
    return "\n".join(kept)


def keep_cgroup_tree(text: str) -> str:
    """Turn the drawing of `systemd-cgls` into `PID PATH` lines, for processes in containers."""
    branch: list[tuple[int, str]] = []
    kept = []
    for line in text.split("\n"):
        row = re.match(r"(.*?(?:[├└]─|[|`]-))\s*(\S+)(\s.*)?", line)
        if not row:
            continue
        while branch and branch[-1][0] >= len(row[1]):
            branch.pop()
        path = "".join(f"/{name}" for _, name in branch)
        if not (row[2].isdecimal() and row[3]):
            branch.append((len(row[1]), row[2]))
        elif place_of(path):
            kept.append(f"{row[2]} {path}")
    return "\n".join(kept)


def parse_ps_sched(item: Item, trees: list[Item]) -> list[Process]:
    """Where no cgroup is known, `cgroup` is `shim:ID` for the descendants of a container's shim."""
    cgroups = {int(line.split()[0]): line.split()[1] for tree in trees for _, line in tree.lines() if line}
    found: dict[int, Process] = {}
    parents, shims = {}, {}
    for number, line in item.lines():
        if not line:
            continue
        pid, tid, parent, mask, name, shim = line.split()
        if is_kernel_thread(int(pid), int(parent)) or not 0 < int(mask, 16).bit_length() <= HIGHEST_CPU:
            continue
        parents[int(pid)] = int(parent)
        if shim != "-":
            shims[int(pid)] = shim
        process = Process(int(pid), name, "", {}, item.path, number)
        found.setdefault(int(pid), process).masks.setdefault(str(CpuSet(int(mask, 16))), []).append(int(tid))

    def cgroup_of(pid: int) -> str:
        ancestor = parents[pid]
        for _ in range(64):  # a table that was not read at one instant can hold a cycle
            if ancestor in shims:
                return f"shim:{shims[ancestor]}"
            ancestor = parents.get(ancestor, 0)
        return ""

    return [process._replace(cgroup=cgroups.get(pid) or cgroup_of(pid)) for pid, process in found.items()]
