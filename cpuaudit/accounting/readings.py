"""Two readings of a host's counters, and the differences between them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.parsers import counters, cpu_stats, interrupts, tuning
from cpuaudit.parsers.counters import CpuTimes, TaskStat
from cpuaudit.parsers.cpu_stats import CpuStats
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import CounterSamples

# What stands between sshd and the program that reads the counters.
_LOGIN_PROGRAMS = ("sh", "bash", "dash", "ash", "sudo", "nice", "ionice", "timeout", "sshd", "sshd-session")
_TICK_SECONDS = 0.01  # /proc/stat counts in these
_TICKLESS_LAG_SECONDS = 1  # on a nohz_full CPU, the scheduler updates a busy thread's counters only this often


class Reading:
    """A host's counters at one time."""

    def __init__(self, capture: Capture) -> None:
        self.cpu_times = counters.cpu_times(capture.of(Kind.CPU_TIMES))
        self.tasks = counters.tasks(capture.of(Kind.TASK_TIMES)) or counters.ps_tasks(capture.of(Kind.PS_TIMES))
        self.switches = counters.switches(capture.of(Kind.TASK_SWITCHES))
        self.schedules = counters.schedules(capture.of(Kind.TASK_SCHEDULES))
        self.cgroups = cpu_stats.parse(capture.of(Kind.CPU_STATS))
        self.interrupts = interrupts.counts(capture.of(Kind.INTERRUPT_COUNTS))
        self.threads_of: dict[int, list[int]] = {}
        for tid, task in self.tasks.items():
            self.threads_of.setdefault(task.pid, []).append(tid)


class Readings:
    """The start and the end of a sample. Without a sample, the start is empty, so each difference is a total."""

    def __init__(self, scan: Capture, samples: CounterSamples | None) -> None:
        self.samples, self.is_sampled = samples, samples is not None
        self.capture = samples.second if samples else scan
        self.first = Reading(samples.first if samples else Capture(scan.source, scan.method))
        self.second = Reading(self.capture)
        self._tickless = tuning.tickless(self.capture.of(Kind.TICKLESS)) or NO_CPUS

    def cpu_times(self, cpus: CpuSet) -> CpuTimes | None:
        """Return the times of some CPUs, added up."""
        if not all(cpu in self.second.cpu_times for cpu in cpus):
            return None
        pairs = [(self.first.cpu_times.get(cpu, CpuTimes()), self.second.cpu_times[cpu]) for cpu in cpus]
        return CpuTimes(
            *(sum(after[index] - before[index] for before, after in pairs) for index in range(len(CpuTimes())))
        )

    @cached_property
    def all_cpus(self) -> CpuSet:
        return CpuSet.of(self.second.cpu_times)

    @cached_property
    def period(self) -> float | None:
        """The length of the sample, by the host's own clock where that can be told."""
        if self.samples is None:
            return None
        times = self.cpu_times(self.all_cpus)
        return times.total / len(self.all_cpus) if times and times.total else self.samples.seconds

    def uncertainty(self, seconds: float) -> float:
        """Return by how much two counters of the same work can differ, since no two are read at one moment."""
        if not (self.samples and self.period):
            return 0
        busy_cpus = seconds / self.period
        return busy_cpus * self.samples.skew_seconds + 2 * max(math.ceil(busy_cpus), 1) * _TICK_SECONDS

    def lag_on(self, cpus: CpuSet) -> float:
        """Return how much time the threads that never sleep on some tickless CPUs have not been charged yet."""
        return sum(max(lag, 0) for tid, lag in self._lags.items() if self._last_cpu(tid) in cpus)

    def most_lag_of(self, threads: Iterable[int]) -> float:
        """Return by how much two counters of some threads can differ, if the kernel updates them in between."""
        return sum(_TICKLESS_LAG_SECONDS for tid in threads if tid in self._lags)

    @cached_property
    def _lags(self) -> dict[int, float]:
        """For each thread that keeps a tickless CPU busy, the part of the sample in which it neither ran nor waited."""
        if not (self.period and self._tickless):
            return {}
        tickless = (tid for tid in self.second.tasks if self._last_cpu(tid) in self._tickless and self.run_seconds(tid))
        lags = {tid: self.period - self.run_seconds(tid) - (self.wait_seconds(tid) or 0) for tid in tickless}
        return {tid: lag for tid, lag in lags.items() if lag <= _TICKLESS_LAG_SECONDS}

    def _last_cpu(self, tid: int) -> int:
        return self.second.tasks[tid].last_cpu or 0

    def cgroup(self, key: str | None) -> tuple[CpuStats, CpuStats]:
        return self.first.cgroups.get(key or "", CpuStats()), self.second.cgroups.get(key or "", CpuStats())

    def throttled_share(self, cgroup: str | None) -> float | None:
        """Return the share of CFS periods in which a cgroup was throttled. None if its quota counted no period."""
        before, after = self.cgroup(cgroup)
        if after.throttled is None or after.periods <= before.periods:
            return None
        throttled = after.throttled.value - (before.throttled.value if before.throttled else 0)
        return throttled / (after.periods - before.periods)

    def threads_of(self, pids: set[int]) -> dict[int, TaskStat]:
        """Return the threads that some processes have at the end."""
        return {tid: self.second.tasks[tid] for pid in pids for tid in self.second.threads_of.get(pid, ())}

    def run_seconds(self, tid: int) -> float:
        """Return a thread's CPU time. Its schedstat has nanoseconds, where its stat file has only ticks."""
        before, after = self.first.schedules.get(tid), self.second.schedules.get(tid)
        if before and after:
            return max(after.running - before.running, 0)
        earlier = self.first.tasks.get(tid)
        return max(self.second.tasks[tid].seconds - (earlier.seconds if earlier else 0), 0)

    def wait_seconds(self, tid: int) -> float | None:
        """Return how long a thread was ready to run, and had no CPU."""
        before, after = self.first.schedules.get(tid), self.second.schedules.get(tid)
        if after is None or (before is None and tid in self.first.tasks):
            return None
        return max(after.waiting - (before.waiting if before else 0), 0)

    def switches(self, tid: int) -> int | None:
        return self.second.switches[tid] - self.first.switches.get(tid, 0) if tid in self.second.switches else None

    def ended_children_seconds(self, pid: int) -> float:
        """Return the time that a process's children used during the sample, of those that ended in it."""
        before, after = self.first.tasks.get(pid), self.second.tasks.get(pid)
        if not self.is_sampled or after is None or pid == 1:  # PID 1 reaps what other cgroups have counted
            return 0
        seconds = after.children_seconds - (before.children_seconds if before else 0)
        # The kernel adds a child's whole life when it ends. What it had used before the sample is taken off again.
        for child in self.ended_under.get(pid, ()):
            if len(self.first.threads_of[child.pid]) > 1:
                return 0  # threads that ended earlier are in no reading
            seconds -= child.seconds + child.children_seconds
        return max(seconds, 0)

    @cached_property
    def ended_under(self) -> dict[int, list[TaskStat]]:
        """The processes that ended during the sample, by their nearest ancestor that did not."""
        return _by_lasting_ancestor(self.first, self.second)

    @cached_property
    def started_under(self) -> dict[int, list[TaskStat]]:
        """The same for those that started during it."""
        return _by_lasting_ancestor(self.second, self.first) if self.is_sampled else {}

    @cached_property
    def own_pids(self) -> set[int]:
        """The processes that only serve cpuaudit: the one that read the counters, and its shell and login."""
        reader = counters.reader(self.capture.of(Kind.READER))
        if reader is None:
            return set()
        pid, parent = reader
        own = {pid}
        while (task := self.second.tasks.get(parent)) and parent not in own:
            if task.name not in _LOGIN_PROGRAMS or task.parent == 1:
                break
            own.add(parent)
            parent = task.parent
        return own

    @cached_property
    def own_seconds(self) -> float:
        """What reading the counters cost the host during the sample, on all its CPUs."""
        if self.samples is None:
            return 0
        started_since = self.own_pids - self.first.tasks.keys()
        running = sum(map(self.run_seconds, self.threads_of(self.own_pids)))
        return self.samples.script_seconds + running + sum(map(self.ended_children_seconds, started_since))


def _by_lasting_ancestor(reading: Reading, other: Reading) -> dict[int, list[TaskStat]]:
    """Group the processes that only one of two readings has, by their nearest ancestor that is not one of them."""
    passing = {tid: task for tid, task in reading.tasks.items() if tid == task.pid and tid not in other.tasks}
    found: dict[int, list[TaskStat]] = {}
    for task in passing.values():
        ancestor = task.parent
        for _ in passing:  # a table that was not read at one instant can hold a cycle
            if ancestor not in passing:
                break
            ancestor = passing[ancestor].parent
        found.setdefault(ancestor, []).append(task)
    return found
