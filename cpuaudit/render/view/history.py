"""The sentences of `cpuaudit history`, which its table and its page share."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timezone

from cpuaudit.model.history import DaysChange, HistorySummary, HostRecord, OpenFault
from cpuaudit.render.view import ages
from cpuaudit.render.view.remarks import time_in_words
from cpuaudit.text import count, listing, verb

OPENING = "History: "
CARRIED_FORWARD = "A host that was not read counts with the faults that it last had."
TREND_COLUMNS = {
    "day": "day",
    "hosts_read": "hosts read",
    "hosts": "of",
    "faults": "faults",
    "hosts_with_faults": "hosts with faults",
    "findings": "findings",
    "waived": "waived",
}


def headline(history: HistorySummary) -> str:
    counted = [each for each in history.faults if not each.waived]
    in_service = [each for each in history.hosts if each.presence != "gone"]
    read = sum(each.last_read is not None for each in in_service)
    if not read:
        return "no host in service has been read."
    if not counted:
        waived = ", apart from waived ones" if history.faults else ""
        return f"no fault is open on the {count(read, 'host')} that {verb(read, 'was', 'were')} read{waived}."
    hosts = len({host for each in counted for host in each.hosts})
    oldest = min(each.first_seen for each in counted)[:10]
    return (
        f"{count(len(counted), 'fault')} {verb(len(counted), 'is', 'are')} open on {hosts} of "
        f"{count(len(in_service), 'host')}, {'the oldest ' * (len(counted) > 1)}since {oldest}."
    )


def about_the_period(history: HistorySummary) -> Iterator[str]:
    """Yield the sentences that follow the headline: which way things have gone, and how fresh all this is."""
    if len(history.trend) > 1:
        first, last = history.trend[0], history.trend[-1]
        yield (
            f"From {first.day} to {last.day}, faults went from {first.faults} to {last.faults}, "
            f"and hosts with faults from {first.hosts_with_faults} to {last.hosts_with_faults}."
        )
    if history.last_run:
        days = ages.days_between(history.last_run, datetime.now(timezone.utc).isoformat())
        ago = f", {days} days ago" if days > 1 else ""
        period = f" since {history.since}" if history.since else ""
        runs = f"There {verb(history.runs, 'was', 'were')} {count(history.runs, 'run')}{period}"
        yield f"{runs}. The last was on {time_in_words(history.last_run)}{ago}."
    if unread := sum(each.presence in ("away", "never read") for each in history.hosts):
        yield f"{count(unread, 'host')} could not be read at the last attempt."


def about_fault(fault: OpenFault, history: HistorySummary) -> Iterator[str]:
    """Yield how long a fault has been open, how sure that is, and what came with it."""
    age = ages.open_for(fault.first_seen, fault.last_seen)
    if fault.returned_after:
        age += f", when it returned; it had ended on {fault.returned_after[:10]}"
    if ages.days_between(fault.last_seen, history.last_run or "") > 0:
        age += f"; last seen on {fault.last_seen[:10]}, and not checked since"
    elif away := len(fault.hosts_away):
        age += f"; {away} of its hosts {verb(away, 'is', 'are')} away"
    yield age
    yield from ages.the_first_few(fault.began_with)


def workloads_of(fault: OpenFault) -> str:
    return listing(fault.workloads, 3)


def standing_of(fault: OpenFault) -> str:
    return "waived" if fault.waived else fault.severity


def subject_of(change: DaysChange) -> str:
    return f"{change.title} ({change.fault})" if change.fault else change.title or ""


def overdue(history: HistorySummary) -> list[HostRecord]:
    """Return the hosts in service that the last attempt did not read, or that were left out of the last day's runs."""
    last_day = (history.last_run or "")[:10]
    return [
        each
        for each in history.hosts
        if each.presence != "gone" and (each.presence != "read" or (each.last_read or "") < last_day)
    ]


def last_read(host: HostRecord) -> str:
    return time_in_words(host.last_read) if host.last_read else "never"


def last_attempt(host: HostRecord) -> str:
    if host.presence == "read":
        return "it has not been tried since"
    return f"{host.last_tried[:10]}: {host.cause or host.status}"
