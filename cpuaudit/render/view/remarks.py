"""What every report says besides its faults: which part it covers, when it was read, and what will need attention."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.outliers import Outlier
from cpuaudit.model.report import Host, Report, WaiverResult
from cpuaudit.render.view.findings import workload_of
from cpuaudit.render.view.headline import part_in_words
from cpuaudit.rules import policy_entries, waivers
from cpuaudit.text import count, in_natural_order, listing, verb

MOST_OUTLIERS = 5  # hosts that a line names
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(:\d\d)?[\d:.]*(.*)")


def about_the_part(report: Report) -> str | None:
    if not report.is_part:
        return None
    sentence = f"This is part of a result: only {part_in_words(report)}."
    if others := sum(host.findings_left_out for host in report.hosts):
        hosts = verb(len(report.hosts), "This host has", "These hosts have")
        sentence += f" {hosts} {others} more {verb(others, 'error or warning', 'errors or warnings')} outside it."
    return sentence


def time_in_words(time: str, *, with_seconds: bool = False) -> str:
    """Write an ISO time to the minute or second. It keeps the zone that it has, since a bundle's has none."""
    match = _ISO_TIME.fullmatch(time)
    if not match:
        return time
    day, clock, seconds, zone = match.groups("")
    if with_seconds:
        clock += seconds
    return f"{day} {clock} {'UTC' if zone in ('Z', '+00:00') else zone}".strip()


def when_read(hosts: list[Host]) -> str:
    """Say when some hosts were read, and for how many the evidence has no time."""
    read = [host for host in hosts if host.was_read]
    times = sorted({time_in_words(host.taken_at) for host in read if host.taken_at})
    if not read:
        return "No host was read."
    stand_in = next((host.history.recorded_as for host in read if host.history and not host.taken_at), None)
    instead = f", so the history takes it as read on {time_in_words(stand_in)}" if stand_in else ""
    if not times:
        return f"The evidence does not say when it was read{instead}."
    when = f"Read on {times[0]}" if len(times) == 1 else f"Read between {times[0]} and {times[-1]}"
    undated = sum(not host.taken_at for host in read)
    return f"{when}; the evidence of {count(undated, 'host')} has no date{instead}." if undated else f"{when}."


def about_waivers(report: Report) -> Iterator[str]:
    """Yield a sentence on each waiver that expires within two weeks."""
    for waiver in report.expiring_waivers:
        yield f'The waiver "{waiver.reason}" expires on {waiver.expires}. {_covered_by(waiver, report)}.'


def _covered_by(waiver: WaiverResult, report: Report) -> str:
    covered = [(host, each) for host, each in report.located_findings() if each.present and each.waiver == waiver]
    opening = "In this part, it" if report.is_part else "It"
    if not covered:
        return f"{opening} covers no finding"
    subjects = in_natural_order({workload_of(each) or host.label for host, each in covered})
    return f"{opening} covers {count(len(covered), 'finding')}, of {listing(subjects, 3)}"


def notes_on_the_policy(report: Report) -> list[str]:
    """Return the notes on expired and unused entries, which belong near the top."""
    return [note for note in report.notes if note.startswith((waivers.NOTE_OPENING, policy_entries.NOTE_OPENING))]


def about_outlier(outlier: Outlier, most: int = MOST_OUTLIERS) -> str:
    """Say how some hosts differ, as in `398 workers have platform CPUs 0-1; these 2 have 0-3: a, b`."""
    number = len(outlier.hosts)
    these = verb(number, "this one has", f"these {number} have")
    return f"{usual_in_words(outlier)}; {these} {outlier.value}: {listing(outlier.hosts, most)}"


def usual_in_words(outlier: Outlier) -> str:
    return f"{outlier.usual_hosts} {outlier.kind} have {outlier.setting} {outlier.usual}"
