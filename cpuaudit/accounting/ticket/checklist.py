"""Puts a pod's checklist together, and answers with its worst line."""

from __future__ import annotations

from cpuaudit.accounting.ticket import interrupts, intruders, leftover, placement, scheduling
from cpuaudit.accounting.ticket.line import Line, Urgency
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.text import count, listing


def lines_of(subject: Subject) -> list[Line]:
    """Return the checklist. A pod that has no CPUs of its own gets only the lines that apply to any pod."""
    where = [placement.granted(subject), placement.placed(subject)]
    if not subject.is_pinned:
        return [*where, scheduling.throttling(subject), scheduling.waiting(subject, is_alone=False)]
    causes_of_waiting = [
        intruders.containers(subject),
        *intruders.host_work(subject),
        interrupts.line(subject),
        leftover.line(subject),
        scheduling.throttling(subject),
    ]
    is_alone = all(line.status == "ok" for line in causes_of_waiting)
    return [*where, *placement.aligned(subject), *causes_of_waiting, scheduling.waiting(subject, is_alone=is_alone)]


def worst(lines: list[Line]) -> Line:
    return min(lines, key=lambda line: line.worst_first)


def answer(pod: str, lines: list[Line]) -> str:
    """Answer in one sentence. Only a checklist that was seen whole can say that nothing disturbs the pod."""
    line = worst(lines)
    if line.status == "not ok":
        return f"{pod} {line.check.trouble}: {line.value}"
    if line.urgency is Urgency.NOT_SEEN:
        unseen = [each.check.name for each in lines if each.status == "not seen"]
        checks = f"{count(len(unseen), 'check')} could not be made"
        return f"No disturbance of {pod} was found, but {checks}: {listing(unseen)}"
    if line.urgency is Urgency.NOT_SAMPLED:
        return f"Nothing disturbs {pod} as far as files can show; sample the running host to be sure"
    return f"Nothing disturbs {pod}"
