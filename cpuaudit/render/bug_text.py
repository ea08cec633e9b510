"""A bug report under the headings of StarlingX's template. It is plain text, since Launchpad shows markup as it is.

The page writes the same text for whatever its filters leave, in templates/bug.js.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Union

from cpuaudit.model.faults import Fault
from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.render.view import faults, findings, gaps, gate, headline, nights, plan, remarks, remedies
from cpuaudit.render.view import hosts as host_view
from cpuaudit.render.view.faults import ListedFault
from cpuaudit.render.view.findings import Group, Located
from cpuaudit.rules import MAIN_RULE
from cpuaudit.sources.own_reports import QUOTATIONS_HEADING
from cpuaudit.text import count, distinct, duration, listing, printable

_MOST_LINES = 40
_MOST_CONFIGURATIONS = 10
_MOST_ALIKE = 3  # findings of one workload that say the same

# The template's headings, each with what a person has to fill in there.
TEMPLATE = {
    "Brief Description": None,
    "Severity": "Critical, Major or Minor",
    "Steps to Reproduce": "what was applied or changed before the scan",
    "Expected Behavior": None,
    "Actual Behavior": None,
    "Reproducibility": "Reproducible, Intermittent or Seen once",
    "System Configuration": None,
    "Branch/Pull Time/Commit": None,
    "Last Pass": "the last build on which this passed",
    "Timestamp/Logs": "attach a collect bundle or a cpuaudit capture",
    "Test Activity": "Sanity, Feature Testing, Regression Testing, Developer Testing or Other",
}
UNKNOWN_BUILD = "(TO FILL IN: BUILD_ID in /etc/build.info)"


class _List(NamedTuple):
    """Lines, of which at most some are shown. A quotation is indented, and so needs no escaping."""

    lines: list[str]
    most: int = _MOST_LINES
    is_quotation: bool = False


_Block = Union[str, _List]


def render(report: Report) -> str:
    return compose(report, escape=str)


def compose(report: Report, escape: Callable[[str], str]) -> str:
    every = faults.listed(report)
    shown = [each for each in every if each.standing != "info" or report.chosen_faults]
    with_faults = {id(host) for each in shown for host, _ in each.members}
    hosts = [host for host in host_view.by_name(report.hosts) if id(host) in with_faults or not shown]
    written: dict[str, list[_Block]] = {
        "Brief Description": [*_brief(report, every, shown)],
        "Severity": [f"cpuaudit's findings: {findings.tally(report.findings) if report.findings else 'none'}."],
        "Expected Behavior": [*_expected(shown, hosts)],
        "Actual Behavior": [*_actual(report, shown)],
        "System Configuration": [_List(list(map(configuration, hosts)), _MOST_CONFIGURATIONS)],
        "Branch/Pull Time/Commit": [_List(distinct(filter(None, map(build, hosts))) or [UNKNOWN_BUILD])],
        "Timestamp/Logs": [remarks.when_read(hosts), *_quotations(shown, is_fleet=len(report.hosts) > 1)],
    }
    texts = []
    for title, hint in TEMPLATE.items():
        blocks = [*([f"(TO FILL IN: {hint})"] if hint else []), *written.get(title, ())]
        texts.append(f"{title}\n{'-' * len(title)}\n" + "\n\n".join(_text_of(each, escape) for each in blocks))
    return "\n\n".join(texts) + "\n"


def _text_of(block: _Block, escape: Callable[[str], str]) -> str:
    if isinstance(block, str):
        return escape(printable(block))
    lines = list(map(printable, block.lines[: block.most]))
    if len(block.lines) > block.most:
        lines.append(f"and {len(block.lines) - block.most} more, which cpuaudit's HTML and JSON reports have")
    return "\n".join(f"    {line}" if block.is_quotation else f"- {escape(line)}" for line in lines)


def _brief(report: Report, every: list[ListedFault], shown: list[ListedFault]) -> Iterator[_Block]:
    """Yield a line for each fault. One fault alone is one bug, so its sentence is the whole description."""
    if len(shown) == 1 and shown[0].fault and not report.plan:
        yield f"{'; '.join(map(str, shown[0].effects))}."
    else:
        yield f"{report.verdict.upper()}: {headline.headline(report, every)}"
        if shown:
            yield _List([each.line for each in shown])
    yield from filter(None, (headline.next_step(report), remarks.about_the_part(report)))


def _expected(shown: list[ListedFault], hosts: list[Host]) -> Iterator[str]:
    rules = distinct(section.rule.name for each in shown for section in each.sections)
    if MAIN_RULE.name in rules or not rules:
        platform = distinct(str(host.cpus.platform) for host in hosts if host.cpus.platform)
        yield f"Only platform workloads run on the platform CPUs{f' ({platform[0]})' if len(platform) == 1 else ''}."
    if others := [rule for rule in rules if rule != MAIN_RULE.name]:
        yield f"These rules of cpuaudit should find nothing: {', '.join(others)}."


def _actual(report: Report, shown: list[ListedFault]) -> Iterator[_Block]:
    if report.comparison:
        yield gate.reason(report)
        facts = (f"{label}: {fact}" for label, fact in gate.facts(report, report.comparison).items())
        yield _List([*nights.lines(report, shown), *facts, *gate.moves(report.comparison)])
    if report.plan:
        yield plan.disclaimer(report.plan)
        yield _List([f"{listing(each.names)}: {each.text}" for each in plan.outcomes(report)])
    for each in shown:
        yield each.line + (f" [{each.since_when}]" if each.since_when else "")
        if each.fault:
            yield f"Cause: {each.fault.title}"
        for section in each.sections:
            yield f"{section.title} ({section.rule.name}, {findings.amount(len(section.members), section.standing)}):"
            yield _List([line for group in section.groups for line in _lines_of(group, len(report.hosts) > 1)])
        if each.fault:
            yield from _remedy(each.fault, is_fleet=len(report.hosts) > 1)
    yield from _coverage(report)


def _coverage(report: Report) -> Iterator[_Block]:
    skipped = count(len(host_view.skipped_rules(report.hosts)), "rule")
    yield f"Coverage: {host_view.judged_of(report.hosts)}; {host_view.statuses(report.hosts)}; {skipped} skipped."
    shared = (*gaps.of_unread(report.hosts), *gaps.of_read(report.hosts))
    lines = [
        *report.problems,
        *remarks.about_waivers(report),
        *(gap.line for gap in shared),
        *map(remarks.about_outlier, report.outliers),
        *report.notes,
    ]
    if lines:
        yield _List(lines)


def _remedy(fault: Fault, *, is_fleet: bool) -> Iterator[_Block]:
    procedures, rest = remedies.first_procedures(fault, 1)
    yield remedies.opening(fault)
    for each in procedures:
        if is_fleet:
            yield each.heading
        for text, command in each.steps:
            yield text
            if command:
                yield _List([command], is_quotation=True)
    if rest:
        yield f"{rest}. cpuaudit's HTML and JSON reports have them."


def _lines_of(group: Group, is_fleet: bool) -> Iterator[str]:
    for host, finding in group.in_order[:_MOST_ALIKE]:
        subject = " ".join(filter(None, (_container(finding), f"on {host.label}" if is_fleet else "")))
        used = f"; used {duration(finding.cpu_seconds)} of CPU" if finding.present and finding.cpu_seconds else ""
        yield f"{subject}{': ' if subject else ''}{group.told}{used}"
    if others := len(group.members[_MOST_ALIKE:]):
        yield f"and the same for {others} more{f' of {group.workload}' if group.workload else ''}"


def _container(finding: Finding) -> str:
    if finding.is_about_a_container:
        return f"{findings.pod_of(finding)}/{findings.container_of(finding)}"
    return findings.pod_of(finding) if finding.pod else ""


def configuration(host: Host) -> str:
    cpus = {
        "platform": host.cpus.platform,
        "shared": host.cpus.shared,
        "isolated": host.cpus.isolated,
        "online": host.cpus.online,
    }
    facts = (
        *(host.release.get(key) for key in ("system_type", "system_mode", "subfunction")),
        host.kubelet_version and f"kubelet {host.kubelet_version}",
        host.cpu_manager_policy and f"CPU manager policy {host.cpu_manager_policy}",
        *(f"{name} CPUs {listed}" for name, listed in cpus.items() if listed),
    )
    return f"{host.label}: {'; '.join(filter(None, facts)) or host_view.status_of(host)}"


def build(host: Host) -> str:
    keys = ("sw_version", "build_id", "build_date")
    return ", ".join(f"{key.upper()} {host.release[key]}" for key in keys if key in host.release)


def _quotations(shown: list[ListedFault], *, is_fleet: bool) -> Iterator[_Block]:
    firsts: list[Located] = [
        group.in_order[0] for each in shown for section in each.sections for group in section.groups
    ]
    quotes = distinct(
        f"{host.label + ' ' if is_fleet else ''}{quote.place}: {quote.text}"
        for host, finding in firsts
        if finding.present
        for quote in finding.evidence[:2]
    )
    if quotes:
        yield QUOTATIONS_HEADING
        yield _List(quotes, is_quotation=True)
