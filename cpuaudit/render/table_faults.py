"""The terminal's faults: a line for each, and each in full with its evidence and steps."""

from __future__ import annotations

from cpuaudit.model.faults import Fault
from cpuaudit.model.report import Report
from cpuaudit.render.layout import TextPage
from cpuaudit.render.view import findings, remarks, remedies
from cpuaudit.render.view.faults import ListedFault
from cpuaudit.render.view.findings import Section
from cpuaudit.render.view.sentences import MOST_HOSTS, hosts_in_words
from cpuaudit.text import count, grouped, in_natural_order, listing

_HANG = 4
_MOST_ROWS = 21  # that the faults may take, below the verdict on a screen of 24
_MOST_SETTLED = 8  # lines on what is waived or gone
_MOST_GROUPS = 8  # in a fleet
_MOST_PODS = 3
_MOST_PROCEDURES = 2


def add_list(page: TextPage, faults: list[ListedFault], *, is_fleet: bool) -> None:
    """Add a line for each error or warning, however many there are. Then add those that are waived or gone."""
    counted, settled = [each for each in faults if each.is_open], [each for each in faults if each.opening]
    if not counted and not settled:
        return
    page.blank()
    width = max((len(each.standing) for each in counted), default=0)
    labels = [f"{each.standing:<{width}} {each.id} " for each in counted]
    trial = TextPage(page.width)
    for each, label in zip(counted, labels):
        _add_lines(trial, each, label, is_fleet=is_fleet)
    add = _add_lines if trial.rows_used <= _MOST_ROWS or page.show_all else _add_briefly
    for each, label in zip(counted, labels):
        add(page, each, label, is_fleet=is_fleet)
    for each in page.first(settled, _MOST_SETTLED, "waived or past fault"):
        _add_lines(page, each, f"{each.opening}:", is_fleet=is_fleet)
    page.blank()


def _add_lines(page: TextPage, fault: ListedFault, label: str, *, is_fleet: bool) -> None:
    """Add one fault's line, and one for each of its other effects. On a narrow page, its hosts go on the next row."""
    first, *others = fault.effects
    what = f"{label} {first.sentence}{fault.distinction}"
    change = f"[{fault.since_when}]" if fault.since_when else ""
    room = page.width - _HANG - len(change) - 1
    parts = list(filter(None, (_place(first.hosts, room) if is_fleet else "", change)))
    if len(" ".join((what, *parts))) <= page.width:
        page.tagged(" ".join((what, *parts)), fault.standing, _HANG)
    else:
        page.tagged(what, fault.standing, _HANG)
        for row in [" ".join(parts)] if _HANG + len(" ".join(parts)) <= page.width else parts:
            page.say(row, _HANG)
    for effect in others:
        page.say(f"also: {effect}", _HANG)


def _add_briefly(page: TextPage, fault: ListedFault, label: str, *, is_fleet: bool) -> None:
    """Add a fault's line with its hosts and other effects only counted, so that many faults fit on one screen."""
    first, *others = fault.effects
    where = f" on {_one_or_count(first.hosts)}" if is_fleet else ""
    more = f", and {count(len(others), 'more effect')}" if others else ""
    change = f" [{fault.since_when}]" if fault.since_when else ""
    page.tagged(f"{label} {first.sentence}{where}{more}{change}", fault.standing, _HANG)


def _one_or_count(labels: list[str]) -> str:
    return labels[0] if len(labels) == 1 else count(len(labels), "host")


def _place(labels: list[str], room: int) -> str:
    """Say where a fault is, with as many names as fit. A rare fault's hosts are all named, whatever the room."""
    most = MOST_HOSTS
    while len(labels) > MOST_HOSTS and most > 1 and len(f"on {hosts_in_words(labels, most)}") > room:
        most -= 1
    return f"on {hosts_in_words(labels, most)}"


def add_info(page: TextPage, faults: list[ListedFault], *, is_fleet: bool) -> None:
    """Add a line for each rule that found something of the severity info."""
    members = (member for each in faults for member in each.members if member.finding.standing == "info")
    for alike in grouped(members, lambda each: each.finding.rule):
        section = Section(alike)
        workloads = in_natural_order(findings.workload_of(finding) for _, finding in alike if finding.workload)
        where = f" on {count(len(findings.labels_of(alike)), 'host')}" if is_fleet else ""
        details = f"{listing(workloads)}{where}".strip()
        page.say(f"info {section.rule.name}: {section.rule.title}" + (f" ({details})" if details else ""))


def add_in_full(page: TextPage, listed: ListedFault, report: Report) -> None:
    """Add a fault's cause, its findings with their evidence, and its steps."""
    is_fleet = len(report.hosts) > 1
    page.heading(listed.line if is_fleet else f"{listed.label}: {listed.effects[0].sentence}", listed.standing)
    if listed.fault:
        page.say(f"Cause: {listed.fault.title}", 2)
    most_pods = _MOST_PODS if (is_fleet or report.plan) and not page.show_all else None
    for section in listed.sections:
        if section.standing != "info" or listed.standing == "info" or page.show_all:
            _add_section(page, section, most_pods, is_fleet=is_fleet)
    if listed.fault:
        _add_remedy(page, listed.fault, is_fleet=is_fleet)


def _add_section(page: TextPage, section: Section, most_pods: int | None, *, is_fleet: bool) -> None:
    groups = section.groups
    page.say(f"{section.rule.name}: {section.title} ({findings.amount(len(section.members), section.standing)})", 2)
    is_told_once = len(groups) > 1 and len({group.told for group in groups}) == 1
    if is_told_once:
        page.say(f"In each case, {groups[0].told}", 4)
    for group in page.first(groups, _MOST_GROUPS if is_fleet else len(groups), "case", indent=4):
        subjects = group.subjects(is_fleet=is_fleet, most=most_pods)
        for subject in subjects:
            page.say(subject, 4, hang=4)
        if not is_told_once:
            page.say(group.told, 6 if subjects else 4)
    host, first = groups[0].in_order[0]
    if first.evidence and first.present:
        whose = "Evidence" if len(section.members) == 1 else "Evidence of the first"
        where = f" on {host.label}" if is_fleet else ""
        when = f", read on {remarks.time_in_words(host.taken_at)}" if is_fleet and host.taken_at else ""
        page.say(f"{whose}: {first.evidence[0].place}{where}{when}", 4)


def _add_remedy(page: TextPage, fault: Fault, *, is_fleet: bool) -> None:
    page.say(remedies.opening(fault), 2)
    procedures, rest = remedies.first_procedures(fault, len(fault.hosts) if page.show_all else _MOST_PROCEDURES)
    for each in procedures:
        if is_fleet:  # every subcloud has a controller-0, so a step alone does not say which is meant
            page.say(each.heading, 4)
        for text, command in each.steps:
            page.say(text, 4, hang=3)
            if command:
                page.verbatim(command, 9)
    if rest:
        page.say(f"{rest}; --all lists them", 4)
