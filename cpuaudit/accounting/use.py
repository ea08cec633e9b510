"""Measures what one occupant did on some CPUs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.accounting.occupants import Occupant, Occupants
from cpuaudit.accounting.readings import Readings
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.parsers.counters import TaskStat


class ThreadWait(NamedTuple):
    """How long one thread was on a run queue."""

    seconds: float
    name: str
    tid: int


@dataclass(frozen=True, eq=False)
class Use:
    """What one occupant did on the CPUs. None is unknown."""

    occupant: Occupant
    seconds: float | None
    is_estimate: bool
    short_lived_seconds: float  # the part of `seconds` that processes used which have ended
    host_seconds: float  # on all the host's CPUs
    unplaced_seconds: float  # of short-lived processes, on all CPUs, where no counter says on which
    had_a_child_here: bool  # a process that started or ended during the sample was seen on these CPUs
    busiest_pid: int | None
    waits: list[ThreadWait]
    rt_priority: int | None
    involuntary_switches: int | None
    throttled_share: float | None

    @property
    def is_roaming(self) -> bool:
        """Whether this is a host process that may run on other CPUs too, so that its time here is only a guess."""
        return self.is_estimate and self.occupant.kind != "container"


class _Part(NamedTuple):
    """The part of some time that was spent on the CPUs."""

    share: float
    is_estimate: bool


class Meter:
    """Measures the occupants of some CPUs of one host."""

    def __init__(self, readings: Readings, occupants: Occupants, cpus: CpuSet) -> None:
        self._readings, self._occupants, self._cpus = readings, occupants, cpus

    def use_of(self, occupant: Occupant) -> Use:
        readings = self._readings
        threads = readings.threads_of(occupant.processes.keys() - readings.own_pids)
        seconds = {tid: readings.run_seconds(tid) for tid in threads}
        parts = {tid: self._part_of_thread(tid, task, occupant) for tid, task in threads.items()}
        here = {tid: task for tid, task in threads.items() if parts[tid].share or self._may_run_here(tid)}
        total, short_lived = self._total_and_short_lived(occupant, seconds)
        by_cgroup = self._part_by_cgroup(occupant)
        share, is_estimate = by_cgroup or self._part_of(occupant, seconds, parts)
        switches = [number for number in map(readings.switches, here) if number is not None]
        return Use(
            occupant,
            seconds=None if total is None else total * share,
            is_estimate=is_estimate and bool(total and share),
            short_lived_seconds=short_lived * share,
            host_seconds=total or 0,
            unplaced_seconds=0 if by_cgroup else short_lived,
            had_a_child_here=self._had_a_child_here(occupant),
            busiest_pid=_busiest(occupant, threads, {tid: seconds[tid] * parts[tid].share for tid in threads}),
            waits=self._waits(here),
            rt_priority=max((task.rt_priority for task in here.values()), default=0) or None,
            involuntary_switches=sum(switches) if switches else None,
            throttled_share=self._throttled_share(occupant),
        )

    def _waits(self, threads: dict[int, TaskStat]) -> list[ThreadWait]:
        waits = ((self._readings.wait_seconds(tid), task.name, tid) for tid, task in threads.items())
        return [ThreadWait(seconds, name, tid) for seconds, name, tid in waits if seconds is not None]

    def _total_and_short_lived(self, occupant: Occupant, by_thread: dict[int, float]) -> tuple[float | None, float]:
        """Return an occupant's time on all CPUs, and how much of that went on processes that have ended."""
        readings, living = self._readings, sum(by_thread.values())
        before, after = readings.cgroup(occupant.cgroup)
        if after.seconds is None:
            ended = sum(map(readings.ended_children_seconds, occupant.processes.keys() - readings.own_pids))
            return living + ended if by_thread else None, ended
        total = max(after.seconds - (before.seconds or 0), 0)
        if occupant.processes.keys() & readings.own_pids:  # as in ssh.service, where logins have no cgroup each
            total = max(total - readings.own_seconds, min(living, total))
        has_all_threads = readings.is_sampled and readings.second.tasks
        is_more_than_noise = total - living > readings.uncertainty(living) + readings.most_lag_of(by_thread)
        return total, total - living if has_all_threads and is_more_than_noise else 0

    def _part_by_cgroup(self, occupant: Occupant) -> _Part | None:
        """Return the part of all an occupant's time, if its cgroup settles that: by a counter, or by its cpuset."""
        before, after = self._readings.cgroup(occupant.cgroup)
        if after.seconds_by_cpu:  # cgroup v1
            pairs = zip(before.seconds_by_cpu or [0] * len(after.seconds_by_cpu), after.seconds_by_cpu)
            used = [max(now - then, 0) for then, now in pairs]
            return _Part(sum(each for cpu, each in enumerate(used) if cpu in self._cpus) / (sum(used) or 1), False)
        cpuset = occupant.container.cgroup if occupant.container else None
        return self._all_or_nothing(cpuset.value) if cpuset else None

    def _part_of(self, occupant: Occupant, seconds: dict[int, float], parts: dict[int, _Part]) -> _Part:
        """Return the part of an occupant's time by its threads. Its children are taken to run where those do."""
        if occupant.cpus.confined_to(self._cpus):
            return _Part(1, False)
        if not sum(seconds.values()):
            return _Part(len(occupant.cpus & self._cpus) / (len(occupant.cpus) or 1), True)
        share = sum(used * parts[tid].share for tid, used in seconds.items()) / sum(seconds.values())
        return _Part(share, any(used and parts[tid].is_estimate for tid, used in seconds.items()))

    def _part_of_thread(self, tid: int, task: TaskStat, occupant: Occupant) -> _Part:
        is_sampled = self._readings.is_sampled
        mask = self._occupants.mask_of(tid) if is_sampled or len(occupant.processes) > 1 else occupant.cpus
        if mask and (certain := self._all_or_nothing(mask)):
            return certain
        if is_sampled:  # by where it was last seen running
            sightings = (self._readings.first.tasks.get(tid), task)
            seen = [each.last_cpu for each in sightings if each and each.last_cpu is not None]
            return _Part(sum(cpu in self._cpus for cpu in seen) / len(seen), True)
        return _Part(len(mask & self._cpus) / len(mask) if mask else 0, True)

    def _all_or_nothing(self, allowed: CpuSet) -> _Part | None:
        if allowed <= self._cpus:
            return _Part(1, False)
        return None if allowed & self._cpus else _Part(0, False)

    def _may_run_here(self, tid: int) -> bool:
        return (self._occupants.mask_of(tid) or self._cpus).overlaps(self._cpus)

    def _had_a_child_here(self, occupant: Occupant) -> bool:
        ended, started = self._readings.ended_under, self._readings.started_under
        children = (each for pid in occupant.processes for each in (*ended.get(pid, ()), *started.get(pid, ())))
        return any(each.last_cpu is not None and each.last_cpu in self._cpus for each in children)

    def _throttled_share(self, occupant: Occupant) -> float | None:
        keys = (occupant.cgroup, occupant.container.pod_uid if occupant.container else None)
        shares = [share for share in map(self._readings.throttled_share, keys) if share is not None]
        return max(shares, default=None)


def _busiest(occupant: Occupant, threads: dict[int, TaskStat], seconds: dict[int, float]) -> int | None:
    """Return the PID of an occupant's busiest thread, or else of its first process."""
    if any(seconds.values()):
        return threads[max(seconds, key=seconds.__getitem__)].pid
    return min(occupant.processes, default=None)
