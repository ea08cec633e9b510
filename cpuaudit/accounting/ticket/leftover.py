"""The line on the time of a pod's CPUs that no container, process or interrupt accounts for."""

from __future__ import annotations

from cpuaudit.accounting.ticket.line import MOST_NAMED, Check, Line, with_share
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.text import listing, precise_duration

_LEAST_SHARE = 0.05  # of one CPU
_UNATTRIBUTED = Check("unattributed", "Unattributed time", "is disturbed")


def line(subject: Subject) -> Line:
    found = subject.found
    if found.period is None:
        return _UNATTRIBUTED.not_sampled()
    if found.times is None or found.unattributed is None:
        return _UNATTRIBUTED.not_seen("/proc/stat could not be read")
    least = _LEAST_SHARE * found.period
    if found.times.stolen > least:
        value = f"the hypervisor took {with_share(found.times.stolen, found.period)}"
        return _UNATTRIBUTED.not_ok(value, lost_seconds=found.times.stolen)
    seconds = max(found.unattributed - found.times.in_interrupts - subject.readings.lag_on(found.cpus), 0)
    if seconds <= least:
        return _UNATTRIBUTED.ok(with_share(seconds, found.period))
    if seconds <= least + found.uncertainty:
        noise = f"up to {precise_duration(found.uncertainty)} of that can be noise, or cpuaudit's own work"
        return _UNATTRIBUTED.not_seen(f"{precise_duration(seconds)} is left over, but {noise}; use a longer --sample")
    value = f"work that no counter places took {with_share(seconds, found.period)}"
    if found.suspects:
        value += f"; it may be short-lived processes of any of {listing(found.suspects, MOST_NAMED)}"
    return _UNATTRIBUTED.not_ok(value, lost_seconds=seconds)
