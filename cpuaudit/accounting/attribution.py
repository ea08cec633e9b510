"""Works out who spent the time of some CPUs: between two readings of the counters, or since the start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cpuaudit.accounting.occupants import Occupants
from cpuaudit.accounting.readings import Readings
from cpuaudit.accounting.use import Meter, Use
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.node import Node
from cpuaudit.parsers.counters import CpuTimes


class InterruptUse(NamedTuple):
    """An interrupt that is delivered to the CPUs, and how often it fired there."""

    key: str  # its number, or a name such as LOC for the kernel's own
    device: str | None
    cpus: CpuSet
    fired: int | None


@dataclass(frozen=True)
class Attribution:
    """The use of some CPUs of one host."""

    cpus: CpuSet
    period: float | None  # the length of the sample; without one, every figure is a total since the start
    times: CpuTimes | None  # of all those CPUs together
    uses: list[Use]
    interrupts: list[InterruptUse]
    own_seconds: float = 0  # cpuaudit's
    uncertainty: float = 0  # this much of the unattributed time may be an error of measurement, or cpuaudit's too
    suspects: Sequence[str] = ()  # short-lived processes of some of these used unattributed time

    @property
    def is_sampled(self) -> bool:
        return self.period is not None

    @property
    def busy_percent(self) -> float | None:
        return 100 * self.times.busy / self.times.total if self.times and self.times.total else None

    @property
    def unattributed(self) -> float | None:
        if self.times is None or not self.is_sampled:
            return None
        return max(self.times.busy - _sum_of(self.uses) - self.own_seconds, 0)

    def per_second(self, number: int | None) -> float | None:
        return number / self.period if number is not None and self.period else None


def attribute(node: Node, cpus: CpuSet, readings: Readings) -> Attribution:
    """Work out who used some CPUs: during a sample, or without one, since each process started."""
    occupants = Occupants(node, readings)
    meter = Meter(readings, occupants, cpus)
    uses = [
        meter.use_of(each) for each in occupants if each.kind != "process" or each.processes.keys() - readings.own_pids
    ]
    found = Attribution(cpus, readings.period, readings.cpu_times(cpus), uses, list(_interrupts(node, cpus, readings)))
    if found.times and found.period:
        found = _with_own_time(found, found.times, readings, _own_share(node, cpus, readings))
        found = _fitted(_with_short_lived_placed(found, readings))
    uses = [use for use in found.uses if use.occupant.cpus & cpus or use.seconds]
    uses.sort(key=lambda use: (-(use.seconds or 0), len(use.occupant.cpus), use.occupant.name))
    if not readings.is_sampled:
        uses.sort(key=lambda use: (not use.seconds, use.is_roaming))
    return replace(found, uses=uses)


def _with_own_time(found: Attribution, times: CpuTimes, readings: Readings, share: float) -> Attribution:
    """Add cpuaudit's own time, and the uncertainty. That time is a guess, so it takes none from what was measured."""
    measured = _sum_of([use for use in found.uses if not use.is_estimate])
    own = min(readings.own_seconds * share, max(times.busy - measured, 0))
    more_of_its_own = readings.own_seconds - own if share else 0
    # Busy time is counted at timer ticks, which work that wakes in step with them makes too high.
    counted_twice = max(times.total - (found.period or 0) * len(found.cpus), 0)
    uncertainty = readings.uncertainty(times.busy) + more_of_its_own + counted_twice
    return replace(found, own_seconds=own, uncertainty=uncertainty)


def _sum_of(uses: list[Use]) -> float:
    return sum(use.seconds or 0 for use in uses)


def _own_share(node: Node, cpus: CpuSet, readings: Readings) -> float:
    """Return the share of cpuaudit's own time that falls on these CPUs, by its login's mask or else by PID 1's."""
    masks = {each.pid: each.cpus for each in node.parsed.processes if each.pid == 1 or each.pid in readings.own_pids}
    allowed = masks[max(masks)] if masks else node.online or cpus
    return len(allowed & cpus) / len(allowed)


def _with_short_lived_placed(found: Attribution, readings: Readings) -> Attribution:
    """Move the time of short-lived processes to the CPUs whose busy time shows that they ran there.

    A cgroup v2 counter does not say on which CPU, so each child was first taken to run where its parent does. One that
    pins itself leaves time unexplained on one side, and more time than was busy on the other. If it was seen on these
    CPUs, the first is enough.
    """
    uses, here = found.uses, found.times or CpuTimes()
    everywhere = readings.cpu_times(readings.all_cpus) or here
    unexplained_here = here.busy - found.own_seconds - _sum_of(uses)
    explained = sum(use.host_seconds for use in uses) + readings.own_seconds
    unexplained_elsewhere = everywhere.busy - explained - unexplained_here
    arriving = unexplained_here - here.in_interrupts - readings.lag_on(found.cpus)
    if not any(use.had_a_child_here and use.unplaced_seconds > use.short_lived_seconds for use in uses):
        arriving = min(arriving, -unexplained_elsewhere)
    leaving = min(-unexplained_here, unexplained_elsewhere)
    if arriving > found.uncertainty:
        return _with_arrivals(found, arriving)
    if leaving > found.uncertainty:
        movable = {use: use.short_lived_seconds for use in uses if use.unplaced_seconds}
        share = min(leaving / (sum(movable.values()) or 1), 1)
        return replace(found, uses=[_with_short_lived(use, -share * movable.get(use, 0)) for use in uses])
    return found


def _with_arrivals(found: Attribution, seconds: float) -> Attribution:
    """Give short-lived time that came from other CPUs to its owners. Each gets only what the others cannot explain."""
    movable = {use: more for use in found.uses if (more := use.unplaced_seconds - use.short_lived_seconds) > 0}
    suspects = {use: more for use, more in movable.items() if use.had_a_child_here} or movable
    total = sum(suspects.values())
    certain = {use: max(min(seconds, total) - (total - more), 0) for use, more in suspects.items()}
    uses = [_with_short_lived(use, certain.get(use, 0)) for use in found.uses]
    names = [use.occupant.owner for use in sorted(suspects, key=lambda use: abs(suspects[use] - seconds))]
    return replace(found, uses=uses, suspects=names if len(names) > 1 else ())


def _with_short_lived(use: Use, change: float) -> Use:
    if not change:
        return use
    short_lived = use.short_lived_seconds + change
    return replace(use, seconds=(use.seconds or 0) + change, short_lived_seconds=short_lived, is_estimate=True)


def _fitted(found: Attribution) -> Attribution:
    """Scale the rows down if they exceed the busy time: the estimates first, then all, as clocks differ a little."""
    busy = (found.times or CpuTimes()).busy - found.own_seconds
    exact = _sum_of([use for use in found.uses if not use.is_estimate])
    estimated = _sum_of([use for use in found.uses if use.is_estimate])
    if exact + estimated <= busy:
        return found
    exact_scale = min(busy / exact, 1) if exact else 1
    estimate_scale = max(busy - exact, 0) / estimated if estimated else 1
    return replace(found, uses=[_scaled(use, estimate_scale if use.is_estimate else exact_scale) for use in found.uses])


def _scaled(use: Use, scale: float) -> Use:
    if not use.seconds:
        return use
    return replace(use, seconds=use.seconds * scale, short_lived_seconds=use.short_lived_seconds * scale)


def _interrupts(node: Node, cpus: CpuSet, readings: Readings) -> Iterator[InterruptUse]:
    """Yield the interrupts that fired on the CPUs, the busiest first, then those that are only routed there."""
    first, second = readings.first.interrupts, readings.second.interrupts
    routed = {str(each.number): each for each in node.parsed.interrupts if each.cpus.value & cpus}
    fired = []
    for key, after in second.items():
        before = first[key].by_cpu if key in first else {}
        counts = {cpu: count - before.get(cpu, 0) for cpu, count in after.by_cpu.items() if cpu in cpus}
        if on := CpuSet.of(cpu for cpu, count in counts.items() if count > 0):
            fired.append(InterruptUse(key, after.device, on, sum(counts.values())))
            routed.pop(key, None)
    yield from sorted(fired, key=lambda each: -(each.fired or 0))
    for key, each in routed.items():
        yield InterruptUse(key, each.device, each.cpus.value & cpus, 0 if second else None)
