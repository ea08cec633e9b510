"""The parts of the table that only a plan has."""

from __future__ import annotations

from cpuaudit.model.report import Host, Report
from cpuaudit.render.layout import TextPage
from cpuaudit.render.view import hosts, plan
from cpuaudit.text import count, listing

_MOST_OUTCOMES = 20
_MOST_NAMES = 5
_MOST_PODS = 40


def add_outcomes(page: TextPage, report: Report) -> None:
    """Add a fleet's systems, grouped by outcome, and by what kubelet would make of their state files."""
    found, noun = plan.outcomes(report), plan.noun_of(report)
    for each in page.first(found, _MOST_OUTCOMES, "outcome", indent=0):
        page.heading(f"{count(len(each.names), noun)}: {each.text}", each.standing)
        page.say(listing(each.names, len(each.names) if page.show_all else _MOST_NAMES), 2)
    page.blank()
    for text, labels in hosts.hosts_by_text(
        report.hosts, lambda host: filter(None, [plan.restart_in_words(host)])
    ).items():
        page.say(f"On {count(len(labels), 'host')}, {text}")


def add_host(page: TextPage, host: Host) -> None:
    """Add what would change on one host: its pools, kubelet's start, and each pod."""
    for change in plan.pool_changes(host):
        page.say(change, 2)
    if restart := plan.restart_in_words(host):
        page.say(f"{restart}: {host.restart.why}" if host.restart and host.restart.why else restart, 2)
    every, changed = host.planned or [], plan.changed_pods(host)
    pods = every if page.show_all else changed[:_MOST_PODS]
    if pods:
        page.blank()
        page.columns([["POD", "CONTAINER", "NOW", "PLANNED"], *plan.rows(host, pods)])
    if len(changed) > len(pods):
        page.say(f"and {count(len(changed) - len(pods), 'more pod')}; --all lists them", 2)
    if (unchanged := len(every) - len(changed)) and not page.show_all:
        page.say(f"No change for {count(unchanged, 'other pod' if changed else 'pod')}; --all lists them", 2)
    for doubt in plan.doubts(every):
        if not any(gap.endswith(doubt.partition(": ")[2]) for gap in host.gaps):
            page.say(doubt, 2)
