"""The line on the interrupts that arrive on a pod's CPUs or their sibling threads."""

from __future__ import annotations

from cpuaudit.accounting.attribution import Attribution, InterruptUse
from cpuaudit.accounting.ticket.line import MOST_NAMED, NEEDS_A_SAMPLE, Check, Line
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.parsers.interrupts import managed
from cpuaudit.rules import inputs
from cpuaudit.rules.alignment import split_core
from cpuaudit.rules.interference import exclusive_intruder
from cpuaudit.text import listing, precise_duration

_LEAST_A_SECOND = 10  # for one device's interrupt
_LEAST_SHARE = 0.02  # of the CPUs' time, for all interrupts; the timer's tick alone takes a few tenths of a percent
_INTERRUPTS = Check("interrupts", "Interrupts", "is disturbed")


def line(subject: Subject) -> Line:
    found, of_devices = subject.found, _of_devices(subject)
    signs = [each for each in subject.signs_that_touch_it(exclusive_intruder, split_core) if each.symptom.interrupts]
    frequent = [each for each in of_devices if (found.per_second(each.fired) or 0) >= _LEAST_A_SECOND]
    intruders = [each for each in of_devices if each in frequent or any(sign.names(each) for sign in signs)]
    lost = _lost_seconds(found)
    if not (intruders or signs or lost):
        return _without_intruders(subject, of_devices)
    clauses = [_in_words(found, each) for each in intruders]
    if lost:
        clauses.insert(0, f"interrupts took {precise_duration(lost)}")
    value = listing(clauses, MOST_NAMED, "; ") or subject.in_words(signs)
    return _INTERRUPTS.intruded(value, signs, lost, intruders, was_felt=bool(lost or frequent))


def _of_devices(subject: Subject) -> list[InterruptUse]:
    """Return the devices' interrupts, but for the managed ones, which fire only for I/O from their own CPUs."""
    for_own_io = managed(subject.node.parsed.interrupts, subject.node.online)
    return [each for each in subject.found.interrupts if each.key.isdecimal() and int(each.key) not in for_own_io]


def _lost_seconds(found: Attribution) -> float:
    if found.is_sampled and found.times and found.times.in_interrupts > _LEAST_SHARE * found.times.total:
        return found.times.in_interrupts
    return 0


def _in_words(found: Attribution, interrupt: InterruptUse) -> str:
    name = f"interrupt {interrupt.key}" + (f" ({interrupt.device})" if interrupt.device else "")
    rate = found.per_second(interrupt.fired)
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
            return _INTERRUPTS.not_sampled(f"{len(of_devices)} of devices can arrive there; {NEEDS_A_SAMPLE}")
        return _INTERRUPTS.ok("none of a device is routed there")
    if not subject.readings.second.interrupts:
        return _INTERRUPTS.not_seen("/proc/interrupts could not be read")
    value = f"{sum(each.fired or 0 for each in of_devices) or 'none'} from devices"
    others = (each for each in found.interrupts if not each.key.isdecimal())
    rates = listing((f"{each.key} {_rate(each.fired / found.period)}" for each in others if each.fired), MOST_NAMED)
    return _INTERRUPTS.ok(f"{value}; the kernel's own: {rates}" if rates else value)
