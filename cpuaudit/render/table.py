"""The default output: the summary, the findings by namespace and workload, then what could not be seen."""

from __future__ import annotations

from itertools import groupby

from cpuaudit.cpuset import CpuSet
from cpuaudit.render import summary
from cpuaudit.render.layout import Page, aligned
from cpuaudit.render.summary import Group, Section
from cpuaudit.result import Host, Report
from cpuaudit.text import count, listing

_FEW_HOSTS = 5
_FEW_MESSAGES = 3


def render(report: Report, *, show_all: bool = False, width: int = 80, colour: bool = False) -> str:
    page = Page(width, colour)
    page.say(f"{report.verdict.upper()}: {summary.headline(report)}", tone=report.verdict)
    totals = summary.coverage(report)
    unnamed = f", {totals['unnamed']} unnamed" if totals["unnamed"] else ""
    page.say(
        f"{summary.tally(report.findings)}; {count(totals['judged'], 'container')} judged{unnamed}; {_statuses(report)}"
    )
    for problem in report.problems:
        if problem != summary.headline(report):
            page.say(problem, tone="incomplete")
    _comparison(page, report)
    _hosts(page, report.hosts, show_all)
    for section in summary.sections(report):
        _section(page, section, len(report.hosts) > 1)
    _skipped(page, report.hosts)
    page.blank()
    for note in report.notes:
        page.say(f"Note: {note}")
    for host in report.hosts if show_all else ():
        _containers(page, host)
        _pools(page, host)
    return str(page)


def _statuses(report: Report) -> str:
    statuses = [host.status for host in summary.worst_first(report.hosts)]
    return ", ".join(f"{count(statuses.count(status), 'host')} {status}" for status in dict.fromkeys(statuses))


def _comparison(page: Page, report: Report) -> None:
    if report.comparison is None:
        return
    page.heading(f"Against {report.comparison.baseline or 'no baseline'}")
    page.say(f"findings: {summary.before_and_after(report)}", 2)
    for each in report.comparison.differences:
        page.say(f"{each.subject}: {each.what} was {each.before}, is now {each.after}", 2)


def _hosts(page: Page, hosts: list[Host], show_all: bool) -> None:
    """In a fleet, hosts of which the same is to be said are told together."""
    alike: dict[tuple[object, ...], list[Host]] = {}
    for index, host in enumerate(summary.worst_first(hosts)):
        apart = index if show_all or len(hosts) <= _FEW_HOSTS else None
        alike.setdefault((apart, host.status, *_facts(host)), []).append(host)
    for (_, status, *facts), members in alike.items():
        who = members[0].label if len(members) == 1 else count(len(members), "host")
        judged = f", {summary.judged_of(members)}" if any(host.containers for host in members) else ""
        page.heading(f"{who}: {status}{judged}", str(status))
        if len(members) > 1:
            page.say(", ".join(host.label for host in members), 2, hang=0)
        for fact in facts:
            page.say(str(fact), 2)


def _facts(host: Host) -> list[str]:
    known = [f"platform CPUs {host.cpus.platform} (from {host.platform_source})"] if host.cpus.platform else []
    known += [f"policy {host.cpu_manager_policy}"] if host.cpu_manager_policy else []
    known += ["checksum valid"] if host.checksum_valid else []
    prefix = "" if host.status in ("failed", "gone") else "not seen: "
    return [
        *filter(None, [", ".join(known)]),
        *(prefix + gap for gap in host.gaps),
        *(f"note: {note}" for note in host.notes),
    ]


def _section(page: Page, section: Section, is_fleet: bool) -> None:
    findings = section.findings
    page.heading(f"{section.severity} {section.rule.name}: {section.rule.title} ({len(findings)})", section.severity)
    messages = summary.distinct(finding.message for finding in findings)
    is_told_once = len(messages) == 1 and len(section.groups) > 1
    if is_told_once:
        page.say(f"In each case, {messages[0]}.", 2)
    for namespace, groups in groupby(section.groups, key=lambda group: group.first.namespace):
        if namespace:
            page.say(namespace, 2, tone="")
        for group in groups:
            _group(page, group, 4 if namespace else 2, is_fleet, with_messages=not is_told_once)
    if section.severity == "info" or not section.remedies:
        return
    for quote in findings[0].evidence[:1]:
        page.say(f"Evidence: {quote.file}{f':{quote.line}' if quote.line else ''}", 2)
    page.say(f"Remedy: {' '.join(section.remedies)}", 2)


def _group(page: Page, group: Group, indent: int, is_fleet: bool, *, with_messages: bool) -> None:
    first = group.first
    marks = f" [{first.change}]" if first.change else ""
    marks += f" [waived: {first.waiver.reason}]" if first.waiver else ""
    if first.workload:
        page.say(f"{first.workload} ({first.workload_kind}){marks}", indent)
        indent, marks = indent + 2, ""
    if len(group.hosts) > 1 and first.pod:
        containers = summary.distinct(name for names in group.pods.values() for name in names)
        page.say(f"{count(len(group.pods), 'pod')}: {', '.join(containers)}", indent)
    else:
        for pod, containers in group.pods.items():
            if any(containers):
                page.say(f"{pod or 'unnamed pod'}: {', '.join(containers)}", indent)
    for message in group.messages[:_FEW_MESSAGES] if with_messages or marks else ():
        page.say(message + marks, indent)
    if with_messages and len(group.messages) > _FEW_MESSAGES:
        page.say(f"and {len(group.messages) - _FEW_MESSAGES} more like these; the JSON and HTML have them all", indent)
    if is_fleet:
        page.say(f"on {', '.join(group.hosts)}", indent)


def _skipped(page: Page, hosts: list[Host]) -> None:
    reasons = summary.skipped_by_reason(hosts)
    if reasons:
        page.heading("Skipped")
    for reason, (rules, labels) in reasons.items():
        where = f" on {listing(labels, 3)}" if len(labels) < len(hosts) else ""
        page.say(f"{', '.join(rules)}{where}: {reason}", 2)


def _text(value: object) -> str:
    return "-" if value is None or not str(value) else str(value)


def _containers(page: Page, host: Host) -> None:
    if not host.containers:
        return
    page.heading(f"Containers on {host.label}")
    verdicts = summary.Verdicts(host)
    rows = [
        [*map(_text, (each.id and each.id[:13], each.state, each.qos, each.shares, each.cpus)), verdicts.word(each)]
        for each in host.containers
    ]
    heading, *lines = aligned([["ID", "STATE", "QOS", "SHARES", "CPUS", "VERDICT"], *rows])
    page.verbatim(heading, 4)
    for each, line in zip(host.containers, lines):
        page.say(
            " ".join(filter(None, (each.namespace, each.pod or each.pod_uid, each.container))) or "unnamed", 2, tone=""
        )
        page.verbatim(line, 4)
        page.say(each.why, 4)


def _pools(page: Page, host: Host) -> None:
    pools, everything = host.pools(), host.known_cpus
    if not everything:
        return
    page.heading(f"CPU pools on {host.label}")
    held = CpuSet.union(container.assigned for container in host.containers)
    shown = {
        "total": everything,
        **{str(name): pools[name] for name in pools if name != "isolated"},
        "isolated, used": pools["isolated"] & held,
        "isolated, free": pools["isolated"] - held,
    }
    areas = {f"NUMA node {numa.id}": numa.cpus for numa in host.numa} or {"all CPUs": everything}
    rows = [
        [name if pool == "total" else "", pool, str(len(cpus & area)), _text(cpus & area)]
        for name, area in areas.items()
        for pool, cpus in shown.items()
    ]
    page.columns([["", "POOL", "COUNT", "CPUS"], *rows])
