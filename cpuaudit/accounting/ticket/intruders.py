"""The lines on the containers, processes and kernel threads that use a pod's CPUs or their sibling threads.

An intruder is what a rule names, or what took a real share of the time during the sample. A rule can only say that
something may run there, so the sample adds to the rules, and never overrules an error or a warning.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cpuaudit.accounting.attribution import Attribution
from cpuaudit.accounting.misplaced import Sign, signs_of
from cpuaudit.accounting.occupants import SANDBOXES, OccupantKind
from cpuaudit.accounting.ticket.line import MOST_NAMED, NEEDS_A_SAMPLE, Check, Line, with_share
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.accounting.use import Use
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.rules import inputs
from cpuaudit.rules.alignment import split_core
from cpuaudit.rules.host_affinity import host_off_platform
from cpuaudit.rules.interference import exclusive_intruder, reclaim_on_exclusive
from cpuaudit.rules.overlap import exclusive_overlap
from cpuaudit.text import count, listing, precise_duration, verb

_LEAST_SHARE = 0.01  # of one CPU for one intruder, or of all the CPUs for all of a kind together

_CONTAINERS = Check("containers", "Other containers", "is disturbed")
_PROCESSES = Check("processes", "Host processes", "is disturbed")
_KERNEL_THREADS = Check("kernel-threads", "Kernel threads", "is disturbed")


class _Intruder(NamedTuple):
    """A container, service, process or kernel thread that disturbs the pod."""

    use: Use
    pid: int | None  # the one that a rule names, or else the busiest
    took_a_share: bool


def containers(subject: Subject) -> Line:
    signs = subject.signs_that_touch_it(exclusive_overlap)
    return _line(subject, _CONTAINERS, ("container",), signs, subject.why_unseen(exclusive_overlap))


def host_work(subject: Subject) -> Iterator[Line]:
    """Yield the line on the host's processes, and the one on its kernel threads."""
    signs = subject.signs_that_touch_it(exclusive_intruder, reclaim_on_exclusive, split_core)
    if subject.found.is_sampled:  # StarlingX leaves kcompactd where it is, so only what that took can count
        signs = [each for each in signs if each.rule is not reclaim_on_exclusive or each.severity != "info"]
    strays = signs_of(subject.judgement, host_off_platform)
    signs += (each for each in strays if each.symptom.cpus and each.symptom.cpus & subject.found.cpus)
    of_processes = [each for each in signs if not all(it.is_kernel_thread for it in each.symptom.processes)]
    of_the_kernel = [each for each in signs if any(it.is_kernel_thread for it in each.symptom.processes)]
    unseen = subject.why_unseen(exclusive_intruder, reads=[inputs.HOST_PROCESSES])
    yield _line(subject, _PROCESSES, ("service", "process"), of_processes, unseen)
    yield _line(subject, _KERNEL_THREADS, ("kernel thread",), of_the_kernel, unseen)


def _line(
    subject: Subject, check: Check, kinds: tuple[OccupantKind, ...], signs: list[Sign], why_unseen: str | None
) -> Line:
    found = subject.found
    alike = (use for use in found.uses if use.occupant.kind in kinds and use.occupant.name != SANDBOXES)
    others = [use for use in alike if use not in subject.own_uses]
    intruders = list(_intruders(found, others, signs))
    if not (intruders or signs):
        return check.not_seen(why_unseen) if why_unseen else _without_intruders(subject, check, others)
    lost = sum(each.use.seconds or 0 for each in intruders if each.took_a_share)
    value = _in_words(found, intruders) or subject.in_words(signs)
    return check.intruded(value, signs, lost, [each.use for each in intruders], was_felt=bool(lost))


def _intruders(found: Attribution, others: list[Use], signs: list[Sign]) -> Iterator[_Intruder]:
    least = _LEAST_SHARE * (found.period or 0)
    add_up_to_a_share = sum(use.seconds or 0 for use in others) >= least * len(found.cpus)
    for use in others:
        took_a_share = bool(least and use.seconds and (use.seconds >= least or add_up_to_a_share))
        pids = [pid for sign in signs for pid in sign.pids_in(use.occupant, found.cpus)]
        container = use.occupant.container
        if took_a_share or pids or (container and any(sign.touches([container]) for sign in signs)):
            yield _Intruder(use, pids[0] if pids else use.busiest_pid, took_a_share)


def _in_words(found: Attribution, intruders: list[_Intruder]) -> str:
    """Say what each of the busiest intruders took, and name those that only may run there."""
    busy = [each for each in intruders if found.period and each.use.seconds]
    clauses = [listing((_what_it_took(each, found.period or 0) for each in busy), MOST_NAMED, "; ")]
    if idle := [each for each in intruders if each not in busy]:
        names = listing((each.use.occupant.described(each.pid) for each in idle), MOST_NAMED)
        cpus = CpuSet.union(each.use.occupant.cpus for each in idle) & found.cpus or found.cpus
        clauses.append(f"{names} may run on {cpus.in_words}")
        if found.period and all(each.use.seconds == 0 for each in idle):
            clauses[-1] += f", though {verb(len(idle), 'it', 'they')} took no time in the sample"
    return "; ".join(filter(None, clauses))


def _what_it_took(intruder: _Intruder, period: float) -> str:
    use, seconds = intruder.use, intruder.use.seconds or 0
    name = use.occupant.described(intruder.pid)
    if use.short_lived_seconds > seconds / 2:  # their parent is the process to look at
        name = f"short-lived processes of {use.occupant.described(min(use.occupant.processes, default=None))}"
    return f"{name} took {'about ' if use.is_estimate else ''}{with_share(seconds, period)}"


def _without_intruders(subject: Subject, check: Check, others: list[Use]) -> Line:
    """Make the line for a kind of which no rule names any, and none took a share."""
    if not subject.found.is_sampled:
        # Every CPU has kernel threads of its own, whether or not the files list them.
        if others or check is _KERNEL_THREADS:
            return check.not_sampled(f"none is pinned there, but some may run there; {NEEDS_A_SAMPLE}")
        return check.ok("none may run there")
    if not subject.readings.second.tasks:
        return check.not_seen("the threads' CPU time could not be read")
    present = [use for use in others if use.seconds is not None]
    ran = [use for use in present if use.seconds]
    if not ran:
        return check.ok(f"{len(present)} may run there, and none was seen to" if present else "none ran there")
    who = ran[0].occupant.described(ran[0].busiest_pid)
    if len(ran) > 1:
        who += f" and {count(len(ran) - 1, 'other')}"
    about = "about " if any(use.is_estimate for use in ran) else ""
    took = precise_duration(sum(use.seconds or 0 for use in ran))
    return check.ok(f"{who} took {about}{took}, which is too little to count")
