"""Says how long a fault has been open, and what else changed on the night that it began."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date

from cpuaudit.model.comparison import Difference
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


def with_hosts(changes: Iterable[tuple[str, str]], hosts_of_the_fault: int) -> list[str]:
    """Join each change to the labels that it is paired with, unless it was on all of a fault's hosts."""
    sentences = []
    for alike in grouped(distinct(changes), lambda each: each[0]):
        where = f" on {listing((label for _, label in alike), 2)}" if len(alike) < hosts_of_the_fault else ""
        sentences.append(alike[0][0] + where)
    return sentences


def began_with(changes: list[str]) -> str:
    return f"on the night that it began, {listing(changes, _MOST_CHANGES, ', and ')}"


def returned_now(members: list[Located]) -> list[Located]:
    """Return the findings that had ended, and are back in this run."""
    return [
        Located(host, each)
        for host, each in members
        if host.history and each.present and each.returned_after and each.first_seen == host.history.recorded_as
    ]


def of_fault(members: list[Located]) -> Iterator[str]:
    """Yield what the history knows of some findings that have one cause. Without a history, there is nothing."""
    dated = [(each.first_seen, host.history.recorded_as) for host, each in members if each.first_seen and host.history]
    if not dated:
        return
    first_seen, now = min(first for first, _ in dated), max(read for _, read in dated)
    if members[0].finding.standing in ("fixed", "removed"):
        yield f"was {open_for(first_seen, now)}"
        return
    if members[0].finding.standing == "unchecked":
        yield f"first seen on {first_seen[:10]}"
        return
    endings, returned = [each.returned_after for _, each in members], returned_now(members)
    if len(returned) == len(members):
        yield f"returned, after it had gone on {max(filter(None, endings))[:10]}"
    else:
        yield open_for(first_seen, now) + (", when it returned" if all(endings) else "")
    if 0 < len(returned) < len(members):
        yield f"returned on {listing((host.label for host, _ in returned), 2)}"
    changes = [
        (change_in_words(change), host.label)
        for host, finding in members
        for change in (host.history.changes if host.history else ())
        if change.taken_at == finding.first_seen
    ]
    if changes:
        yield began_with(with_hosts(changes, len(labels_of(members))))
