"""What `check --history` leads with: what has changed since each host was last read."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.report import Host, Report
from cpuaudit.render.view.faults import ListedFault
from cpuaudit.render.view.hosts import by_name
from cpuaudit.render.view.remarks import time_in_words
from cpuaudit.text import count, grouped, joined, listing, verb

_MOST_HOSTS = 5
_MOST_FAULTS = 8
# Each kind of change, in the order in which they are told, with the words for one and for several.
_FAULT_CHANGES = {
    "New": ("is new", "are new"),
    "Returned": ("returned", "returned"),
    "Spread": ("spread", "spread"),
    "Worse": ("is worse", "are worse"),
    "No longer waived": ("is no longer waived", "are no longer waived"),
    "Milder": ("is milder", "are milder"),
    "Waived": ("is now waived", "are now waived"),
    "Fixed": ("is fixed", "are fixed"),
    "Removed": ("was removed", "were removed"),
}
_HOST_CHANGES = {
    "Went away": ("went away", "went away"),
    "Came back": ("came back", "came back"),
    "First read": ("was first read", "were first read"),
    "Not read yet": ("was first tried, in vain", "were first tried, in vain"),
    "Left": ("left", "left"),
}


def is_nightly(report: Report) -> bool:
    """Return whether a result was compared with a history."""
    return bool(report.comparison and report.comparison.history)


def change_of(fault: ListedFault) -> str | None:
    """Say in a word what has happened to a fault, or None if nothing has."""
    if fault.standing in ("fixed", "removed"):
        return fault.standing.capitalize()
    beginnings = {finding.began for _, finding in fault.members}
    new = [(host, finding) for host, finding in fault.members if finding.change == "new"]
    own = {finding.began for _, finding in new}
    if len(own) == 1 and own <= {"returned", "worse", "milder", "no longer waived"}:
        return str(own.pop()).capitalize()
    is_on_a_new_host = fault.hosts_before and any(fault.id not in (host.faults_before or ()) for host, _ in new)
    if is_on_a_new_host or fault.has_spread or "spread" in beginnings:
        return "Spread"
    if new:
        return "New"
    return next((kind.capitalize() for kind in ("waived", "milder") if kind in beginnings), None)


def _change_of_host(host: Host) -> str | None:
    if host.status == "gone":
        return "Left"
    if host.history is None:
        return None
    if host.history.last_read is None:
        if host.was_read:
            return "First read"
        return None if host.history.was_away else "Not read yet"
    if host.was_read:
        return "Came back" if host.history.was_away else None
    return None if host.history.was_away else "Went away"


def _changed_hosts(report: Report) -> dict[str, list[Host]]:
    if not (report.comparison and report.comparison.baseline):
        return {}
    hosts = [(_change_of_host(host), host) for host in by_name(report.hosts)]
    return {kind: alike for kind in _HOST_CHANGES if (alike := [host for own, host in hosts if own == kind])}


def _changed_faults(faults: list[ListedFault]) -> dict[str, list[ListedFault]]:
    found = [(change_of(each), each) for each in faults if each.standing != "info" or change_of(each) == "Milder"]
    return {kind: alike for kind in _FAULT_CHANGES if (alike := [each for own, each in found if own == kind])}


def summary(report: Report, faults: list[ListedFault]) -> str:
    """Count all that has changed, in one sentence."""
    comparison = report.comparison
    if not (comparison and comparison.baseline):
        return "There was nothing to compare with: the history has no earlier reading of these hosts."
    counts = [
        *((len(alike), "fault", _FAULT_CHANGES[kind]) for kind, alike in _changed_faults(faults).items()),
        *((len(alike), "host", _HOST_CHANGES[kind]) for kind, alike in _changed_hosts(report).items()),
        (sum(each.what != "pool" for each in comparison.differences), "setting", ("changed", "changed")),
        (sum(each.what == "pool" for each in comparison.differences), "container", ("changed pool", "changed pools")),
    ]
    parts = [f"{count(number, noun)} {verb(number, *words)}" for number, noun, words in counts if number]
    return f"Since the last reading, {joined(parts) or 'no error or warning has changed'}."


def about_hosts(report: Report) -> Iterator[str]:
    """Yield a line on the hosts that went away, came back, are new or have left."""
    for kind, hosts in _changed_hosts(report).items():
        for alike in grouped(hosts, _last_day):
            when = f", last read on {_last_day(alike[0])}" if _last_day(alike[0]) else ""
            yield f"{kind}: {listing((host.label for host in alike), _MOST_HOSTS)}{when}"


def _last_day(host: Host) -> str:
    return (host.history.last_read or "")[:10] if host.history else ""


def lines(report: Report, faults: list[ListedFault]) -> Iterator[str]:
    """Yield a line for each change, for a format that lists the faults further down."""
    if not (is_nightly(report) and report.comparison and report.comparison.baseline):
        return
    for kind, alike in _changed_faults(faults).items():
        for each in alike[:_MOST_FAULTS]:
            yield f"{kind}: {'; '.join(map(str, each.effects))}"
        if len(alike) > _MOST_FAULTS:
            yield f"{kind}: {count(len(alike) - _MOST_FAULTS, 'more fault')}"
    yield from about_hosts(report)


def is_quiet(report: Report, faults: list[ListedFault]) -> bool:
    """Return whether a night passed with nothing to tell, and nothing to do before the next."""
    comparison = report.comparison
    if not (comparison and comparison.history and comparison.baseline and report.verdict == "pass"):
        return False
    has_news = any(map(change_of, faults)) or _changed_hosts(report) or comparison.differences
    return not (has_news or report.expiring_waivers or comparison.scope)


def in_three_lines(report: Report, faults: list[ListedFault]) -> tuple[str, str, str]:
    """Say all that there is to say of a quiet night."""
    read = [host for host in report.hosts if host.was_read]
    before = max((host.history.last_read or "" for host in read if host.history), default="")
    day = max((host.history.recorded_as for host in read if host.history), default="")[:10]
    hosts = f"Read {count(len(read), 'host')} on {day}"
    if away := len(report.hosts) - len(read):
        hosts = f"Read {len(read)} of {len(report.hosts)} hosts on {day}; {away} {verb(away, 'is', 'are')} away"
    notes = f", with {count(len(report.notes), 'note')}" if report.notes else ""
    part = "in this part " if report.is_part else ""
    return (
        f"PASS: nothing has changed {part}since {time_in_words(before)}.",
        _what_stays_open(faults, len(report.hosts)),
        f"{hosts}. --all has more{notes}.",
    )


def _what_stays_open(faults: list[ListedFault], hosts_in_the_run: int) -> str:
    """Count the open faults, with those of the hosts that are away."""
    counted = (each for each in faults if each.is_open or each.standing == "unchecked")
    members = [
        (fault.id, host.label, finding.first_seen or "")
        for fault in counted
        for host, finding in fault.members
        if finding.severity != "info" and not finding.waiver
    ]
    if not members:
        waived = ", apart from waived ones" if any(each.standing == "waived" for each in faults) else ""
        return f"No fault is open on {verb(hosts_in_the_run, 'this host', 'these hosts')}{waived}."
    ids, hosts, times = map(set, zip(*members))
    are_open = verb(len(ids), "is open on {}, since", "are open on {}, the oldest since")
    return f"{count(len(ids), 'known fault')} {are_open.format(count(len(hosts), 'host'))} {min(times)[:10]}."
