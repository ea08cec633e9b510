"""The line on the interrupts that arrive on a pod's CPUs or their sibling threads."""

from __future__ import annotations

from cpuaudit.accounting.attribution import InterruptUse
from cpuaudit.accounting.ticket.line import MOST_NAMED, NEEDS_A_SAMPLE, Check, Line
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.node.devices import devices_of
from cpuaudit.parsers.interrupts import managed
from cpuaudit.rules import inputs
from cpuaudit.rules.alignment import split_core
from cpuaudit.rules.interference import exclusive_intruder
from cpuaudit.text import listing, precise_duration

_LEAST_A_SECOND = 10  # for one device's interrupt, or on each CPU for all of them together
_LEAST_IN_A_STORM = 1000  # a second on each CPU, for one of the kernel's own, such as TLB shootdowns
_LEAST_SHARE = 0.02  # of one CPU's time; the timer's tick alone takes a few tenths of a percent
_TIMERS = ("LOC", "arch_timer")  # the tick, and the pod's own timers
_INTERRUPTS = Check("interrupts", "Interrupts", "is disturbed")


def line(subject: Subject) -> Line:
    found, of_devices = subject.found, _of_devices(subject)
    signs = [each for each in subject.signs_that_touch_it(exclusive_intruder, split_core) if each.symptom.interrupts]
    frequent = _frequent(subject, of_devices)
    intruders = [each for each in found.interrupts if each in frequent or any(sign.names(each) for sign in signs)]
    lost = _lost_seconds(subject)
    if not (intruders or signs or lost):
        return _without_intruders(subject, of_devices)
    clauses = [_in_words(subject, each) for each in intruders]
    if lost:
        clauses.insert(0, f"interrupts took {precise_duration(sum(lost.values()))} of {CpuSet.of(lost).in_words}")
    value = listing(clauses, MOST_NAMED, "; ") or subject.in_words(signs)
    return _INTERRUPTS.intruded(value, signs, sum(lost.values()), intruders, was_felt=bool(lost or frequent))


def _of_devices(subject: Subject) -> list[InterruptUse]:
    """Return the devices' interrupts, but for those of storage queues that only these CPUs submit to."""
    node, cpus = subject.node, subject.found.cpus
    queues = managed(node.parsed.interrupts, node.online)
    own = {
        each.number
        for each in node.parsed.interrupts
        if each.number in queues and each.allowed and each.allowed <= cpus
    }
    numbered = (each for each in subject.found.interrupts if each.key.isdecimal() and each.device not in _TIMERS)
    return [each for each in numbered if int(each.key) not in own]


def _frequent(subject: Subject, of_devices: list[InterruptUse]) -> list[InterruptUse]:
    found = subject.found
    rates = {each: found.per_second(each.fired) or 0 for each in found.interrupts}
    add_up = sum(map(rates.__getitem__, of_devices)) >= _LEAST_A_SECOND * len(found.cpus)
    of_the_kernel = (each for each in found.interrupts if not each.key.isdecimal() and each.key not in _TIMERS)
    return [
        *(each for each in of_devices if rates[each] >= _LEAST_A_SECOND or (add_up and rates[each])),
        *(each for each in of_the_kernel if rates[each] >= _LEAST_IN_A_STORM * len(each.cpus)),
    ]


def _lost_seconds(subject: Subject) -> dict[int, float]:
    """Return the time that went on interrupts, for each CPU on which that is a real share."""
    if not subject.found.is_sampled:
        return {}
    times = {cpu: subject.readings.cpu_times(CpuSet.of([cpu])) for cpu in subject.found.cpus}
    return {cpu: it.in_interrupts for cpu, it in times.items() if it and it.in_interrupts > _LEAST_SHARE * it.total}


def _in_words(subject: Subject, interrupt: InterruptUse) -> str:
    name = f"interrupt {interrupt.key}" + (f" ({interrupt.device})" if interrupt.device else "")
    own_devices = (device.id for each in subject.all_containers for device in devices_of(subject.node, each))
    if any(f"({device_id})" in (interrupt.device or "") for device_id in own_devices):
        name += " of its own device"
    rate = subject.found.per_second(interrupt.fired)
    if rate:
        return f"{name} fired {_rate(rate)} on {interrupt.cpus.in_words}"
    return f"{name} is routed to {interrupt.cpus.in_words}" + (", though it did not fire" if rate == 0 else "")


def _rate(per_second: float) -> str:
    return f"{per_second:.0f}/s" if per_second >= 10 else f"{per_second:.2g}/s"


def _without_intruders(subject: Subject, of_devices: list[InterruptUse]) -> Line:
    found = subject.found
    if reason := subject.why_unseen(exclusive_intruder, reads=[inputs.INTERRUPTS]):
        return _INTERRUPTS.not_seen(reason)
    if found.period is None:
        if of_devices:
            return _INTERRUPTS.not_sampled(f"those of devices can arrive there; {NEEDS_A_SAMPLE}")
        return _INTERRUPTS.ok("no device's is routed there")
    if not subject.readings.second.interrupts:
        return _INTERRUPTS.not_seen("/proc/interrupts could not be read")
    rates = (f"{each.device or each.key} {_rate(each.fired / found.period)}" for each in found.interrupts if each.fired)
    return _INTERRUPTS.ok(listing(rates, MOST_NAMED) or "none fired")
