"""Looks at some CPUs of one host, or at one pod's, and gives that part of the result of `who`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from cpuaudit.accounting import headline
from cpuaudit.accounting.attribution import Attribution, attribute
from cpuaudit.accounting.misplaced import Misplaced
from cpuaudit.accounting.readings import Readings
from cpuaudit.accounting.ticket import checklist, tuning
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.who import Answer, ChecklistLine, CpuUser, InterruptLoad, TuningFact
from cpuaudit.node import Node, reasons
from cpuaudit.rules.engine import Judgement
from cpuaudit.text import listing

_HOST = ""  # a host's label is settled only once all the hosts of a run have been read


@dataclass(frozen=True)
class Look:
    """One answer, with its rows of each table."""

    answer: Answer
    order: tuple[float, ...]  # a sort key that puts the most urgent answer first
    users: list[CpuUser]
    interrupts: list[InterruptLoad]
    notes: list[str]
    checklist: Sequence[ChecklistLine] = ()
    tuning: Sequence[TuningFact] = ()

    def on(self, host: str) -> Look:
        """Return the same, with the host's label in each row."""
        return replace(
            self,
            answer=replace(self.answer, host=host),
            users=[replace(each, host=host) for each in self.users],
            interrupts=[replace(each, host=host) for each in self.interrupts],
            checklist=[replace(each, host=host) for each in self.checklist],
            tuning=[replace(each, host=host) for each in self.tuning],
        )


def at_cpus(judgement: Judgement, cpus: CpuSet, name: str, readings: Readings) -> Look:
    found, misplaced = attribute(judgement.node, cpus, readings), Misplaced(judgement, cpus)
    return Look(
        _answer(headline.sentence(name, found, misplaced), found, readings),
        (-(found.busy_percent or 0),),
        _users(found, misplaced, None, []),
        _interrupts(found, misplaced, None, []),
        list(_notes(found)),
    )


def at_pods(judgement: Judgement, pods: list[list[Container]], readings: Readings) -> list[Look]:
    """Look at each of some pods. Those in the shared pool all have the same CPUs, which are measured once."""
    attribute_once = cache(partial(attribute, judgement.node, readings=readings))
    return [_at_pod(Subject(judgement, pod, readings, attribute_once)) for pod in pods]


def _at_pod(subject: Subject) -> Look:
    judgement, readings = subject.judgement, subject.readings
    found, name, lines = subject.found, subject.name, checklist.lines_of(subject)
    worst, misplaced = checklist.worst(lines), Misplaced(judgement, found.cpus)
    intruders = {each for line in lines for each in line.intruders}
    answer = replace(
        _answer(checklist.answer(name, lines), found, readings),
        pod=name,
        verdict=worst.status,
        pod_cpus=subject.cpus,
        placement=[_placement(judgement.node, each) for each in subject.all_containers],
    )
    return Look(
        answer,
        worst.worst_first,
        sorted(_users(found, misplaced, name, intruders), key=lambda user: not user.intruder),
        sorted(_interrupts(found, misplaced, name, intruders), key=lambda load: not load.intruder),
        list(_notes(found)),
        [
            ChecklistLine(_HOST, name, each.check.name, each.check.title, each.status, each.value, list(each.rules))
            for each in lines
        ],
        [TuningFact(_HOST, name, *setting) for setting in tuning.settings(subject)],
    )


def _answer(sentence: str, found: Attribution, readings: Readings) -> Answer:
    return Answer(
        _HOST,
        pod=None,
        answer=sentence,
        verdict=None,
        cpus=found.cpus,
        pod_cpus=None,
        taken_at=readings.capture.taken_at,
        sample_seconds=_rounded(found.period, 2),
        busy_percent=_rounded(found.busy_percent, 1),
        busy_seconds=_rounded(found.times.busy if found.times else None, 3),
        placement=[],
    )


def _placement(node: Node, container: Container) -> str:
    cpus, entry = node.runs_on(container), container.assigned
    is_elsewhere = cpus and entry and cpus - container.crio_shared - entry.value
    although = f", although kubelet gave it {entry.value}" if entry and is_elsewhere else ""
    return f"{container} runs on {cpus or 'unknown CPUs'}{although} ({reasons.why(node, container)})"


def _users(found: Attribution, misplaced: Misplaced, pod: str | None, intruders: Collection[object]) -> list[CpuUser]:
    """Make a row for each occupant. Those for the rest of the busy time go before the idle ones."""
    busy = found.times.busy if found.times and found.is_sampled else None

    def figures(seconds: float | None) -> tuple[float | None, float | None]:
        return _rounded(seconds, 3), _rounded(100 * seconds / busy if busy and seconds is not None else None, 1)

    users = [
        CpuUser(
            _HOST,
            pod,
            use.occupant.kind,
            use.occupant.name,
            *figures(use.seconds),
            estimated=use.is_estimate,
            pids=tuple(sorted(use.occupant.processes)),
            cpus=use.occupant.cpus or None,
            misplaced=misplaced.rule_for(use.occupant),
            intruder=use in intruders,
            short_lived_seconds=round(use.short_lived_seconds, 3) or None,
            wait_seconds=round(sum(each.seconds for each in use.waits), 3) if use.waits else None,
            rt_priority=use.rt_priority,
            involuntary_switches_per_second=_rounded(found.per_second(use.involuntary_switches), 1),
            throttled_percent=_rounded(None if use.throttled_share is None else 100 * use.throttled_share, 1),
        )
        for use in found.uses
    ]
    if found.unattributed is None:
        return users
    rest = [
        CpuUser(_HOST, pod, "unattributed", "(not attributed)", *figures(found.unattributed), estimated=False),
        CpuUser(_HOST, pod, "cpuaudit", "(cpuaudit itself)", *figures(found.own_seconds), estimated=True),
    ]
    first_idle = sum(bool(use.seconds) for use in found.uses)
    return [*users[:first_idle], *rest, *users[first_idle:]]


def _interrupts(
    found: Attribution, misplaced: Misplaced, pod: str | None, intruders: Collection[object]
) -> list[InterruptLoad]:
    return [
        InterruptLoad(
            _HOST,
            pod,
            each.key,
            each.device,
            each.cpus,
            each.fired,
            _rounded(found.per_second(each.fired), 1),
            misplaced.rule_for_interrupt(each),
            each in intruders,
        )
        for each in found.interrupts
    ]


def _notes(found: Attribution) -> Iterator[str]:
    if not found.is_sampled:
        yield "this is not a running host, so these are totals; `who` on the host itself shows what is busy now"
    estimated = [use for use in found.uses if use.is_estimate and use.seconds]
    if any(not use.short_lived_seconds for use in estimated):
        how = "where its threads were last seen" if found.is_sampled else "an even split of its total over its CPUs"
        yield f"an estimate is for something that may also run on other CPUs, and comes from {how}"
    if any(use.short_lived_seconds for use in estimated):
        yield "no counter says on which CPUs short-lived processes ran, so that is inferred from the CPUs' busy time"
    if found.suspects:
        yield f"the time that is not attributed may be short-lived processes of any of {listing(found.suspects)}"
    if found.is_sampled and found.times and found.times.in_interrupts > 0.01 * found.times.total:
        share = found.times.in_interrupts / found.times.busy
        yield f"{share:.0%} of the busy time went on interrupts, which is unattributed or charged to what was running"


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
