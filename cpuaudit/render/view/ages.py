"""Says how long a fault has been open, and what else changed on the night that it began."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date

from cpuaudit.model.comparison import Difference
from cpuaudit.model.faults import Fault
from cpuaudit.model.history import SettingChange
from cpuaudit.render.view.findings import Located, labels_of
from cpuaudit.text import count, distinct, grouped, listing

_MOST_CHANGES = 3


def days_between(start: str, end: str) -> int:
    """Return the calendar days from one ISO time to another, or 0 if either is none."""
    with suppress(ValueError):
        return (date.fromisoformat(end[:10]) - date.fromisoformat(start[:10])).days
    return 0


def open_for(first_seen: str, last_seen: str) -> str:
    if (days := days_between(first_seen, last_seen)) > 0:
        return f"open for {count(days, 'day')}, since {first_seen[:10]}"
    return f"first seen on {first_seen[:10]}"


def change_in_words(change: Difference | SettingChange) -> str:
    return f"the {change.what} changed from {change.before} to {change.after}"


def as_it_began(changes: Iterable[tuple[str, str]], hosts_of_the_fault: int) -> list[str]:
    """Return a sentence for each change, given with a host's label. It names the hosts unless they are all."""
    sentences = []
    for alike in grouped(distinct(changes), lambda each: each[0]):
        where = f" on {listing((label for _, label in alike), 2)}" if len(alike) < hosts_of_the_fault else ""
        sentences.append(f"{alike[0][0]} as it began{where}")
    return sentences


def the_first_few(changes: list[str]) -> Iterator[str]:
    if changes:
        yield listing(changes, _MOST_CHANGES, "; ")


def of_fault(members: list[Located], fault: Fault | None) -> Iterator[str]:
    """Yield what the history knows of some findings that have one cause. Without a history, there is nothing."""
    dated = [(each.first_seen, host.history.recorded_as) for host, each in members if each.first_seen and host.history]
    if not dated:
        return
    first_seen = (fault and fault.first_seen) or min(first for first, _ in dated)
    age, standing = open_for(first_seen, max(read for _, read in dated)), members[0].finding.standing
    if standing in ("fixed", "removed", "unchecked"):
        yield f"was {age}" if standing != "unchecked" and age.startswith("open") else f"first seen on {first_seen[:10]}"
        return
    yield _with_its_return(age, first_seen, members)
    changes = [
        (change_in_words(change), host.label)
        for host, finding in members
        for change in (host.history.changes if host.history else ())
        if change.taken_at == finding.first_seen
    ]
    yield from the_first_few(as_it_began(changes, len(labels_of(members))))


def _with_its_return(age: str, first_seen: str, members: list[Located]) -> str:
    """Add to a fault's age that it has returned, if it has."""
    endings = [each.returned_after for _, each in members]
    if all(each.began == "returned" and each.first_seen == first_seen for _, each in members):
        return f"returned; it had ended on {max(filter(None, endings))[:10]}"
    if returned := labels_of(each for each in members if each.finding.began == "returned"):
        return f"{age}; returned on {listing(returned, 2)}"
    return f"{age}, when it returned" if all(endings) else age
