"""Counters of CPU time, by CPU and by task.

/proc/stat:               cpu3 5210 12 830 99120 40 0 95 0 0 0
/proc/PID/task/TID/stat:  812 (dpdk) R 790 ... utime stime cutime cstime ... processor rt_priority ...
/proc/PID/task/TID/schedstat:  nanoseconds on a CPU, nanoseconds on a run queue, number of turns
`ps -e -H -o ...`:        RUSER TID PID ... RTPRIO ... TIME ... CMD
"""

from __future__ import annotations

import re
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.facts import Evidence, Fact, Item

_TICKS_A_SECOND = 100  # USER_HZ, on every architecture that Kubernetes runs on
_PS_TIME = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)")


class CpuTimes(NamedTuple):
    """One CPU's seconds."""

    busy: float = 0
    total: float = 0
    in_interrupts: float = 0  # a part of `busy`
    stolen: float = 0  # by a hypervisor


class TaskStat(NamedTuple):
    """A thread, or a whole process."""

    pid: int
    name: str
    parent: int
    seconds: float
    children_seconds: float  # of the process's children that have ended
    last_cpu: int | None
    rt_priority: int


class Schedule(NamedTuple):
    """A thread's seconds on a CPU, and waiting for one."""

    running: float
    waiting: float


def redact_cpu_times(text: str) -> str:
    return "\n".join(re.findall(r"(?m)^cpu\d+ [\d ]+", text))


def cpu_times(items: list[Item]) -> dict[int, CpuTimes]:
    """Read each CPU's times from /proc/stat. Time that a hypervisor took is neither busy nor idle."""
    found = {}
    for item in items:
        for cpu, numbers in re.findall(r"(?m)^cpu(\d+)((?: \d+){8})", item.text):
            user, nice, system, idle, iowait, irq, softirq, steal = (int(n) / _TICKS_A_SECOND for n in numbers.split())
            busy = user + nice + system + irq + softirq
            found[int(cpu)] = CpuTimes(busy, busy + idle + iowait + steal, irq + softirq, steal)
    return found


def redact_uptime(text: str) -> str:
    """Turn what the `uptime` command prints into seconds, as /proc/uptime has them."""
    match = re.search(r"\bup +(?:(\d+) days?, +)?(?:(\d+):(\d\d)|(\d+) min)", text)
    if not match:
        return ""
    days, hours, minutes, only_minutes = (int(part or 0) for part in match.groups())
    return str(((days * 24 + hours) * 60 + minutes + only_minutes) * 60)


def uptime(item: Item) -> Fact[int]:
    """Return the seconds since the host booted."""
    seconds = re.match(r"\d{1,10}", item.text)
    if not seconds:
        raise ParseError("it does not start with a number of seconds")
    return Fact(int(seconds[0]), Evidence(item.path, item.line, item.text))


def tasks(items: list[Item]) -> dict[int, TaskStat]:
    """Read the stat files, by thread ID. One that was read as its task ended is left out."""
    found = {}
    for item in items:
        match = re.match(r"(\d+) \((.*)\) \S((?: -?\d+){37})", item.text, re.DOTALL)
        pid = item.path.split("/")[2]
        if match and pid.isdecimal():
            field = dict(enumerate(map(int, match[3].split()), 4))  # numbered as in proc(5)
            own, children = (field[14] + field[15]) / _TICKS_A_SECOND, (field[16] + field[17]) / _TICKS_A_SECOND
            found[int(match[1])] = TaskStat(int(pid), match[2], field[4], own, children, field[39], field[40])
    return found


def switches(items: list[Item]) -> dict[int, int]:
    """How often each thread was made to give up its CPU."""
    matches = ((item.path.split("/")[-2], re.search(r"\d+", item.text)) for item in items)
    return {int(tid): int(match[0]) for tid, match in matches if match and tid.isdecimal()}


def schedules(items: list[Item]) -> dict[int, Schedule]:
    """Read the schedstat files, by thread ID. A kernel that keeps no such counters writes zeros."""
    found = {}
    for item in items:
        tid, match = item.path.split("/")[-2], re.fullmatch(r"([1-9]\d*) (\d+) \d+", item.text)
        if match and tid.isdecimal():
            found[int(tid)] = Schedule(int(match[1]) / 1e9, int(match[2]) / 1e9)
    return found


def reader(items: list[Item]) -> tuple[int, int] | None:
    """Return the PID of the process that read /proc/self/stat, and its parent's."""
    match = re.match(r"(\d+) \(.*\) \S (\d+)", items[0].text) if items else None
    return (int(match[1]), int(match[2])) if match else None


def redact_ps(text: str) -> str:
    """Reduce a bundle's process listing to lines of `PID RTPRIO SECONDS`. Its command lines may hold secrets."""
    heading, *rows = text.strip("\n").split("\n")
    columns, kept = heading.split(), []
    for row in rows:
        cells = dict(zip(columns, row.split()))
        time = _PS_TIME.fullmatch(cells.get("TIME", ""))
        if time and cells.get("PID", "").isdecimal():
            days, hours, minutes, seconds = (int(part or 0) for part in time.groups())
            priority = cells["RTPRIO"] if cells.get("RTPRIO", "").isdecimal() else "0"
            kept.append(f"{cells['PID']} {priority} {((days * 24 + hours) * 60 + minutes) * 60 + seconds}")
    return "\n".join(kept)


def ps_tasks(items: list[Item]) -> dict[int, TaskStat]:
    rows = (map(int, row) for item in items for row in re.findall(r"(?m)^(\d+) (\d+) (\d+)$", item.text))
    return {pid: TaskStat(pid, "", 0, seconds, 0, None, priority) for pid, priority, seconds in rows}
