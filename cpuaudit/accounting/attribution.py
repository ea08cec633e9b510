"""Works out who spent the time of some CPUs: between two readings of the counters, or since the start."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from cpuaudit.accounting.occupants import Occupant, Occupants
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.node import Node
from cpuaudit.parsers import counters, cpu_stats, interrupts
from cpuaudit.parsers.counters import CpuTimes, TaskStat
from cpuaudit.parsers.cpu_stats import CpuStats
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import CounterSamples


@dataclass(frozen=True)
class Use:
    """What one occupant did on the CPUs. None is unknown."""

    occupant: Occupant
    seconds: float | None
    is_estimate: bool
    rt_priority: int | None
    involuntary_switches: int | None
    throttled_share: float | None

    @property
    def is_roaming(self) -> bool:
        """Whether this is a host process that may run on other CPUs too, so that its time here is only a guess."""
        return self.is_estimate and self.occupant.kind != "container"


class InterruptUse(NamedTuple):
    """An interrupt that is delivered to the CPUs, and how often it fired there."""

    key: str
    device: str | None
    cpus: CpuSet
    fired: int | None


@dataclass(frozen=True)
class Attribution:
    """The use of some CPUs of one host."""

    cpus: CpuSet
    is_sampled: bool  # if not, every figure is a total since the start
    times: CpuTimes | None  # of all those CPUs together
    uses: list[Use]
    interrupts: list[InterruptUse]
    own_seconds: float | None

    @property
    def period(self) -> float | None:
        return self.times.total / len(self.cpus) if self.times and self.times.total else None

    @property
    def unattributed(self) -> float | None:
        if self.times is None or not self.is_sampled:
            return None
        return max(self.times.busy - sum(use.seconds or 0 for use in self.uses) - (self.own_seconds or 0), 0)


class _Counters:
    """One reading."""

    def __init__(self, capture: Capture) -> None:
        self.cpu_times = counters.cpu_times(capture.of(Kind.CPU_TIMES))
        self.tasks = counters.tasks(capture.of(Kind.TASK_TIMES)) or counters.ps_tasks(capture.of(Kind.PS_TIMES))
        self.switches = counters.switches(capture.of(Kind.TASK_SWITCHES))
        self.cgroups = cpu_stats.parse(capture.of(Kind.CPU_STATS))
        self.interrupts = interrupts.counts(capture.of(Kind.INTERRUPT_COUNTS))
        self.threads_of: dict[int, list[int]] = {}
        for tid, task in self.tasks.items():
            self.threads_of.setdefault(task.pid, []).append(tid)


def attribute(node: Node, cpus: CpuSet, samples: CounterSamples | None) -> Attribution:
    """Work out who used some CPUs: between two samples, or without samples, since each process started."""
    first = _Counters(samples.first if samples else Capture(node.capture.source, node.capture.method))
    second = _Counters(samples.second if samples else node.capture)
    occupants = Occupants(node)
    occupants.adopt(second.tasks)
    period = _Period(first, second, cpus, occupants, samples.own_pid if samples else None, is_sampled=bool(samples))
    uses = [use for use in map(period.use_of, occupants) if use.occupant.cpus & cpus or use.seconds]
    times, own = period.cpu_times(), None
    if samples and times:
        # Its own time on these CPUs is a guess, so it takes none from what was measured.
        measured = sum(use.seconds or 0 for use in uses if not use.is_estimate)
        own = min(samples.own_seconds * _own_share(node, cpus), max(times.busy - measured, 0))
        uses = _fitted(uses, times.busy - own)
    uses.sort(key=lambda use: (-(use.seconds or 0), len(use.occupant.cpus), use.occupant.name))
    if not samples:
        uses.sort(key=lambda use: (not use.seconds, use.is_roaming))
    return Attribution(cpus, bool(samples), times, uses, list(period.interrupts(node)), own)


def _own_share(node: Node, cpus: CpuSet) -> float:
    """Return the share of cpuaudit's own time that falls on these CPUs, assuming that it has PID 1's mask."""
    login = next((each.cpus for each in node.host_processes if each.pid == 1), None) or node.online or cpus
    return len(login & cpus) / len(login)


def _fitted(uses: list[Use], busy: float) -> list[Use]:
    """Scale the rows down if they exceed the busy time: the estimates first, then all, as clocks differ a little."""
    exact = sum(use.seconds or 0 for use in uses if not use.is_estimate)
    estimated = sum(use.seconds or 0 for use in uses if use.is_estimate)
    if exact + estimated <= busy:
        return uses
    exact_scale = min(busy / exact, 1) if exact else 1
    estimate_scale = max(busy - exact, 0) / estimated if estimated else 1
    return [
        replace(use, seconds=use.seconds * (estimate_scale if use.is_estimate else exact_scale)) if use.seconds else use
        for use in uses
    ]


class _Period:
    """The differences between two readings, on some CPUs."""

    def __init__(
        self,
        first: _Counters,
        second: _Counters,
        cpus: CpuSet,
        occupants: Occupants,
        own_pid: int | None,
        *,
        is_sampled: bool,
    ) -> None:
        self._first, self._second, self._cpus, self._occupants = first, second, cpus, occupants
        self._own_pid, self._is_sampled = own_pid, is_sampled

    def cpu_times(self) -> CpuTimes | None:
        if not all(cpu in self._second.cpu_times for cpu in self._cpus):
            return None
        pairs = [(self._first.cpu_times.get(cpu, CpuTimes(0, 0, 0)), self._second.cpu_times[cpu]) for cpu in self._cpus]
        return CpuTimes(*(sum(after[index] - before[index] for before, after in pairs) for index in range(3)))

    def use_of(self, occupant: Occupant) -> Use:
        pids = occupant.pids - {self._own_pid}
        tasks = {tid: self._second.tasks[tid] for pid in pids for tid in self._second.threads_of.get(pid, ())}
        shares = {tid: self._share_of(tid, task, occupant) for tid, task in tasks.items()}
        here = [tid for tid in tasks if shares[tid][0] or (self._occupants.mask_of(tid) or self._cpus) & self._cpus]
        seconds, is_estimate = self._seconds_of(occupant, tasks, shares)
        switches = [
            self._second.switches[tid] - self._first.switches.get(tid, 0)
            for tid in here
            if tid in self._second.switches
        ]
        return Use(
            occupant,
            seconds,
            is_estimate and bool(seconds),
            max((tasks[tid].rt_priority for tid in here), default=0) or None,
            sum(switches) if switches else None,
            self._throttled_share(occupant.cgroup) or self._throttled_share(occupant.pod_uid),
        )

    def _seconds_of(
        self, occupant: Occupant, tasks: dict[int, TaskStat], shares: dict[int, tuple[float, bool]]
    ) -> tuple[float | None, bool]:
        """An occupant's time on the CPUs, and whether that is an estimate."""
        before, after = self._cgroup_stats(occupant.cgroup)
        if after.seconds_by_cpu:  # cgroup v1
            pairs = zip(before.seconds_by_cpu or [0] * len(after.seconds_by_cpu), after.seconds_by_cpu)
            return max(sum(now - then for cpu, (then, now) in enumerate(pairs) if cpu in self._cpus), 0), False
        by_thread = {tid: self._thread_seconds(tid, task) for tid, task in tasks.items()}
        if after.seconds is None and not by_thread:
            return None, False
        # A cgroup's counter also has the processes that came and went between the readings.
        total = sum(by_thread.values()) if after.seconds is None else max(after.seconds - (before.seconds or 0), 0)
        if occupant.cpus.confined_to(self._cpus):
            return total, False
        if not sum(by_thread.values()):
            return total * len(occupant.cpus & self._cpus) / (len(occupant.cpus) or 1), True
        share = sum(seconds * shares[tid][0] for tid, seconds in by_thread.items()) / sum(by_thread.values())
        return total * share, any(seconds and shares[tid][1] for tid, seconds in by_thread.items())

    def _cgroup_stats(self, key: str | None) -> tuple[CpuStats, CpuStats]:
        return self._first.cgroups.get(key or "", CpuStats()), self._second.cgroups.get(key or "", CpuStats())

    def _thread_seconds(self, tid: int, task: TaskStat) -> float:
        before = self._first.tasks.get(tid)
        seconds = task.seconds - (before.seconds if before else 0)
        # A script's short-lived children count as its own, unless one ended that was older than the sample.
        if before and tid == task.pid and tid not in self._parents_of_ended:
            seconds += task.children_seconds - before.children_seconds
        return max(seconds, 0)

    @cached_property
    def _parents_of_ended(self) -> set[int]:
        return {
            task.parent for tid, task in self._first.tasks.items() if tid == task.pid and tid not in self._second.tasks
        }

    def _share_of(self, tid: int, task: TaskStat, occupant: Occupant) -> tuple[float, bool]:
        """The part of a thread's time that was on the CPUs, and whether that is an estimate."""
        mask = self._occupants.mask_of(tid) if self._is_sampled or len(occupant.pids) > 1 else occupant.cpus
        if mask and (mask <= self._cpus or not mask & self._cpus):
            return float(mask <= self._cpus), False
        if self._is_sampled:  # by where it was last seen running
            seen = [each.last_cpu for each in (self._first.tasks.get(tid), task) if each and each.last_cpu is not None]
            return sum(cpu in self._cpus for cpu in seen) / len(seen), True
        return len(mask & self._cpus) / len(mask) if mask else 0, True

    def _throttled_share(self, key: str | None) -> float | None:
        before, after = self._cgroup_stats(key)
        if after.throttled is None or after.periods <= before.periods:
            return None
        return (after.throttled.value - (before.throttled.value if before.throttled else 0)) / (
            after.periods - before.periods
        )

    def interrupts(self, node: Node) -> Iterator[InterruptUse]:
        """Return the interrupts that fired on the CPUs, the busiest first, then those that are only routed there."""
        routed = {str(each.number): each for each in node.parsed.interrupts if each.cpus.value & self._cpus}
        fired = []
        for key, after in self._second.interrupts.items():
            before = self._first.interrupts[key].by_cpu if key in self._first.interrupts else {}
            counts = {cpu: count - before.get(cpu, 0) for cpu, count in after.by_cpu.items() if cpu in self._cpus}
            if on := CpuSet.of(cpu for cpu, count in counts.items() if count > 0):
                fired.append(InterruptUse(key, after.device, on, sum(counts.values())))
                routed.pop(key, None)
        yield from sorted(fired, key=lambda each: -(each.fired or 0))
        for key, each in routed.items():
            yield InterruptUse(key, each.device, each.cpus.value & self._cpus, 0 if self._second.interrupts else None)
