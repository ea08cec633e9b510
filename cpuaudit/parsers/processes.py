"""Processes and their threads' masks, from /proc or from StarlingX's `ps-sched.sh`.

A process from /proc is one item: its name, its cgroup, its parent and its unit, then each mask with its threads.

    kubelet
    /system.slice/kubelet.service
    #parent 1
    #unit kubelet.service
    0-3 445 446 447
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from cpuaudit.model.containers import Process
from cpuaudit.model.cpuset import HIGHEST_CPU, CpuSet
from cpuaudit.model.facts import Item
from cpuaudit.parsers import REMEMBERED
from cpuaudit.parsers.cgroups import place_of

KTHREADD = 2  # the parent of every kernel thread
SHIMS = ("containerd-shim", "conmon")
RUNTIMES = ("containerd", "crio", "dockerd")
_PS_SCHED_ROW = re.compile(r"\s*(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})\s.*?\s0x([0-9a-f]+)\s+\S+\s+(\S+)\s*(.*)")
_VERSION_1_CPUSET = re.compile(r"(?m)^\d+:[^:]*cpuset[^:]*:(.*)")
_VERSION_2 = re.compile(r"(?m)^0::(.*)")
_TREE_ROW = re.compile(r"(.*?(?:[├└]─|[|`]-))\s*(\S+)(\s.*)?")
_UNIT = re.compile(r"(?m)/([^/\n]+\.(?:service|scope))(?=/|$)")
_PER_CPU_NAME = re.compile(r"kworker/.*|[\w-]+/\d*|sugov:\d+")  # the kernel cuts a name at 15 characters
_PARENT_MARK, _UNIT_MARK, _KERNEL_MARK, _OTHER_MASK_MARK = "#parent ", "#unit ", "#kernel", "#also-seen-on "
_SHIM_ID = re.compile(r"[0-9a-f]{64}|(?<=-id )[0-9a-f]{12,}|(?<=/)[0-9a-f]{12,}$")


def cpuset_cgroup(text: str) -> str:
    """The path that decides a process's CPUs, out of /proc/PID/cgroup."""
    match = _VERSION_1_CPUSET.search(text) or _VERSION_2.search(text)
    return match[1] if match else ""


def outside_namespace(cgroup: str, init_cgroup: str) -> str:
    """A cgroup's path as the host would give it, where it was read from inside a pod.

    The kernel gives paths from the reader's own cgroup, as in /../../init.scope for PID 1. One that climbs less far
    than that stays among the pods.
    """
    depth = init_cgroup.count("/..")
    if not depth or not cgroup:
        return cgroup
    below = cgroup.replace("/..", "")
    return (below or "/") if cgroup.count("/..") == depth else f"/kubepods{below}"


def is_kernel_thread(pid: int, parent: int) -> bool:
    return KTHREADD in (pid, parent)


def unit_in(text: str) -> str | None:
    """The systemd unit in a cgroup's path, or in /proc/PID/cgroup."""
    unit = None if "kubepods" in text else _UNIT.search(text)
    return unit[1] if unit else None


def is_per_cpu_thread(name: str, masks: Collection[str]) -> bool:
    """Whether a kernel thread is one of those that every CPU has, such as ksoftirqd/3 or kworker/3:1."""
    return all(map(str.isdecimal, masks)) and bool(_PER_CPU_NAME.fullmatch(name))


def summarize(
    pid: int, name: str, cgroup: str, masks: Mapping[str, Sequence[int]], line: int, unit: str | None, parent: int
) -> Item:
    """Make the item for one process. `line` is where this kernel's status files give the mask."""
    lines = [name, cgroup, f"{_PARENT_MARK}{parent}"]
    if unit:
        lines.append(f"{_UNIT_MARK}{unit}")
    if is_kernel_thread(pid, parent):
        lines.append(_KERNEL_MARK)
    lines += (f"{cpus} {' '.join(map(str, sorted(tids)))}" for cpus, tids in sorted(masks.items()))
    return Item(f"/proc/{pid}", "\n".join(lines), line)


def with_other_main_mask(item: Item, cpus: str) -> Item:
    """Add a second, different reading of the main thread's mask to a process's item."""
    return item._replace(text=f"{item.text}\n{_OTHER_MASK_MARK}{cpus}")


def parse(items: list[Item]) -> list[Process]:
    return list(map(_parse_one, items))


@lru_cache(maxsize=REMEMBERED)
def _parse_one(item: Item) -> Process:
    name, cgroup, *lines = item.text.split("\n")
    rows = (line.split() for line in lines if not line.startswith("#"))
    masks = {cpus: list(map(int, tids)) for cpus, *tids in rows}
    for cpus in masks:
        CpuSet.parse(cpus)  # refused here, so that no check meets a bad list
    return Process(
        int(item.path[6:]),
        name,
        cgroup,
        masks,
        "/proc/{pid}/task/{tid}/status",
        item.line,
        None,
        _marked(_UNIT_MARK, lines),
        _KERNEL_MARK in lines,
        _marked(_OTHER_MASK_MARK, lines),
        int(_marked(_PARENT_MARK, lines) or 0),
    )


def _marked(mark: str, lines: list[str]) -> str | None:
    return next((line.removeprefix(mark) for line in lines if line.startswith(mark)), None)


def redact_ps_sched(text: str) -> str:
    """Drop the command lines, which may hold secrets, but for the ID that a shim serves."""
    kept = []
    for line in text.split("\n"):
        row = _PS_SCHED_ROW.match(line)
        shim = _SHIM_ID.search(row[6]) if row and "shim" in row[5] + row[6][:40] else None
        kept.append(f"{' '.join(row.groups()[:5])} {shim[0] if shim else '-'}" if row else "")
    return "\n".join(kept)


def redact_cgroup_tree(text: str) -> str:
    """Turn the drawing of `systemd-cgls` into `PID PATH` lines, for processes in containers and in units."""
    branch: list[tuple[int, str]] = []
    kept = []
    for line in text.split("\n"):
        row = _TREE_ROW.match(line)
        if not row:
            continue
        while branch and branch[-1][0] >= len(row[1]):
            branch.pop()
        path = "".join(f"/{name}" for _, name in branch)
        if not (row[2].isdecimal() and row[3]):
            branch.append((len(row[1]), row[2]))
        elif place_of(path) or unit_in(path):
            kept.append(f"{row[2]} {path}")
    return "\n".join(kept)


def parse_ps_sched(item: Item, trees: list[Item]) -> list[Process]:
    """The processes in `ps-sched.sh`, tied to containers by `systemd-cgls`, or else by the shim above them."""
    cgroups = {int(line.split()[0]): line.split()[1] for tree in trees for _, line in tree.lines() if line}
    found: dict[int, Process] = {}
    parents, shims = {}, {}
    for number, line in item.lines():
        if not line:
            continue
        pid, tid, parent, mask, name, shim = line.split()
        if not 0 < int(mask, 16).bit_length() <= HIGHEST_CPU:
            continue  # the thread had ended
        cpus, is_kernel = str(CpuSet(int(mask, 16))), is_kernel_thread(int(pid), int(parent))
        if is_kernel and is_per_cpu_thread(name, [cpus]):
            continue
        parents[int(pid)] = int(parent)
        if shim != "-":
            shims[int(pid)] = shim
        process = Process(int(pid), name, "", {}, item.path, number, is_kernel_thread=is_kernel, parent=int(parent))
        found.setdefault(int(pid), process).masks.setdefault(cpus, []).append(int(tid))

    def shim_of(pid: int) -> str | None:
        ancestor = parents[pid]
        for _ in range(64):  # a table that was not read at one instant can hold a cycle
            if ancestor in shims:
                return shims[ancestor]
            ancestor = parents.get(ancestor, 0)
        return None

    def placed(process: Process) -> Process:
        cgroup = cgroups.get(process.pid, "")
        if place_of(cgroup):
            return process._replace(cgroup=cgroup)
        return process._replace(cgroup=cgroup, shim_id=shim_of(process.pid), unit=unit_in(cgroup))

    return list(map(placed, found.values()))
