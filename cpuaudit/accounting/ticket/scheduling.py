"""The lines on the time for which a pod's threads could not run."""

from __future__ import annotations

from dataclasses import replace

from cpuaudit.accounting.ticket.line import Check, Line, Urgency
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.rules.interference import cpu_throttled
from cpuaudit.text import precise_duration

_LEAST_WAITING_SHARE = 0.01  # of the sample, for the thread that waited longest
_THROTTLING = Check("throttling", "Throttling", "is throttled")
_WAITING = Check("waiting", "Run-queue wait", "waits for its CPUs")


def throttling(subject: Subject) -> Line:
    period = subject.found.period
    signs = subject.signs_about_it(cpu_throttled)
    share = max((use.throttled_share or 0 for use in subject.own_uses), default=0)
    if period and share:
        return _THROTTLING.not_ok(
            f"a CFS quota stopped it in {share:.0%} of the sample's periods", signs, share * period
        )
    if signs:
        since = f"{subject.in_words(signs)} since it started"
        return _THROTTLING.not_ok(f"{since}, though in none of the sample's" if period else since, signs)
    if subject.is_pinned and (reason := subject.why_unseen(cpu_throttled)):
        return _THROTTLING.not_seen(reason)
    if period is None and not subject.is_pinned:
        return _THROTTLING.not_sampled()
    if period and not all(subject.readings.cgroup(each.id)[1].counts_periods for each in subject.containers):
        return _THROTTLING.not_seen("its cpu.stat could not be read")
    return _THROTTLING.ok("none in the sample" if period else "none to speak of since it started")


def waiting(subject: Subject, *, is_alone: bool) -> Line:
    """Make the line on its run-queue wait. `is_alone` says that no intruder and no quota explains any."""
    period, waits = subject.found.period, [wait for use in subject.own_uses for wait in use.waits]
    if period is None:
        return _WAITING.not_sampled()
    if not waits:
        return _WAITING.not_seen("the kernel gave no /proc/PID/schedstat for its threads")
    longest = max(waits)
    value = f"{precise_duration(longest.seconds)} ({longest.seconds / period:.1%} of the sample)"
    value = f"thread {longest.name} (TID {longest.tid}) waited {value}"
    if len(waits) > 1:
        value += f", and all its {len(waits)} threads {precise_duration(sum(each.seconds for each in waits))}"
    if short_lived := sum(use.short_lived_seconds for use in subject.own_uses):
        value += f"; its own short-lived processes, such as exec probes, took {precise_duration(short_lived)}"
    if longest.seconds < _LEAST_WAITING_SHARE * period:
        return _WAITING.ok(value)
    if is_alone and not short_lived and len(waits) > 1:
        value += "; no intruder was seen, so its own threads may be competing"
    return replace(_WAITING.not_ok(value), urgency=Urgency.WAITING)
