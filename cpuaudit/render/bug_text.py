"""A bug report under the headings of StarlingX's template. It is plain text, since Launchpad shows markup as it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Union

from cpuaudit.model.faults import Fault
from cpuaudit.model.report import Host, Report
from cpuaudit.render.view import findings, headline, plan, remedies
from cpuaudit.render.view import hosts as host_view
from cpuaudit.render.view.findings import Group, Section, distinct
from cpuaudit.rules import MAIN_RULE
from cpuaudit.sources.own_reports import QUOTATIONS_HEADING
from cpuaudit.text import count, listing, printable

_MOST_LINES = 40
_MOST_HOSTS = 10
_MOST_PODS = 3


class _List(NamedTuple):
    """Lines, of which at most some are shown. A quotation is indented, and so needs no escaping."""

    lines: list[str]
    most: int = _MOST_LINES
    is_quotation: bool = False


_Block = Union[str, _List]


def render(report: Report) -> str:
    return compose(report, escape=str)


def compose(report: Report, escape: Callable[[str], str]) -> str:
    sections = [section for section in findings.sections(report) if section.standing != "info"]
    hosts = host_view.worst_first(report.hosts)
    parts: dict[str, list[_Block]] = {
        "Brief Description": [f"{headline.headline(report)}."],
        "Severity": [
            _blank("Critical, Major or Minor"),
            f"cpuaudit's verdict is {report.verdict}: {findings.tally(report.findings)}.",
        ],
        "Steps to Reproduce": [_blank("what was applied or changed"), "Then run cpuaudit scan on the host."],
        "Expected Behavior": [*_expected(sections, hosts)],
        "Actual Behavior": [*_actual(report, sections, hosts)],
        "Reproducibility": [_blank("Reproducible, Intermittent or Seen once")],
        "System Configuration": [_List(list(map(_configuration, hosts)), _MOST_HOSTS)],
        "Branch/Pull Time/Commit": [*_builds(hosts)] or [_blank("BUILD_ID in /etc/build.info")],
        "Last Pass": [_blank("the last build on which this passed")],
        "Timestamp/Logs": [*_logs(sections, hosts)] or [_blank("attach a collect bundle or a cpuaudit capture")],
        "Test Activity": [_blank("Sanity, Feature Testing, Regression Testing, Developer Testing or Other")],
    }
    texts = (
        f"{title}\n{'-' * len(title)}\n" + "\n\n".join(_text_of(block, escape) for block in blocks)
        for title, blocks in parts.items()
    )
    return "\n\n".join(texts) + "\n"


def _text_of(block: _Block, escape: Callable[[str], str]) -> str:
    if isinstance(block, str):
        return escape(printable(block))
    lines = list(map(printable, block.lines[: block.most]))
    if len(block.lines) > block.most:
        lines.append(f"and {len(block.lines) - block.most} more, which cpuaudit's HTML and JSON reports have")
    return "\n".join(f"    {line}" if block.is_quotation else f"- {escape(line)}" for line in lines)


def _blank(hint: str) -> str:
    return f"(TO FILL IN: {hint})"


def _expected(sections: list[Section], hosts: list[Host]) -> Iterator[str]:
    platform = distinct(str(host.cpus.platform) for host in hosts if host.cpus.platform)
    yield f"Only platform workloads run on the platform CPUs{f' ({platform[0]})' if len(platform) == 1 else ''}."
    if others := distinct(section.rule.name for section in sections if section.rule is not MAIN_RULE):
        yield f"These checks should find nothing: {', '.join(others)}."


def _actual(report: Report, sections: list[Section], hosts: list[Host]) -> Iterator[_Block]:
    if report.comparison:
        yield headline.gate_reason(report)
        facts = (f"{label}: {fact}" for label, fact in headline.gate_facts(report, report.comparison).items())
        yield _List([*facts, *headline.moves(report.comparison)])
    if report.plan:
        yield f"This is a plan, and nothing has been changed: {plan.change_in_words(report.plan)}."
        yield _List([f"{listing(each.sites)}: {each.text}" for each in plan.outcomes(report)])
    remedied = set()
    for section in sections:
        yield f"{section.title} ({section.rule.name}, {findings.amount(len(section.members), section.standing)}):"
        for cause in section.causes:
            yield _List([line for group in cause.groups for line in _lines_of(group, is_fleet=len(hosts) > 1)])
            if cause.fault:
                yield f"Cause: {remedies.cause_of(cause.fault)}"
            if cause.fault and cause.fault.id not in remedied:
                remedied.add(cause.fault.id)
                yield from _remedy(cause.fault)
    skipped = count(len(host_view.skipped_rules(hosts)), "rule")
    yield f"Coverage: {headline.coverage(report)}; {host_view.statuses(hosts)}; {skipped} skipped."
    if gaps := [*report.problems, *report.notes, *(f"{host.label}: {gap}" for host in hosts for gap in host.gaps)]:
        yield _List(gaps, _MOST_HOSTS)


def _remedy(fault: Fault) -> Iterator[_Block]:
    procedures, rest = remedies.first_procedures(fault, 1)
    yield "Remedy:"
    for each in procedures:
        yield from filter(None, [each.heading])
        for text, command in each.steps:
            yield text
            if command:
                yield _List([command], is_quotation=True)
    if rest:
        yield f"{rest}. cpuaudit's HTML and JSON reports have them."


def _lines_of(group: Group, *, is_fleet: bool) -> list[str]:
    told = "; ".join((group.first.message, *findings.marks_of(group.first)))
    return [f"{subject} - {told}" for subject in group.subjects(is_fleet=is_fleet, most=_MOST_PODS)] or [told]


def _configuration(host: Host) -> str:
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


def _builds(hosts: list[Host]) -> list[str]:
    keys = ("sw_version", "build_id", "build_date")
    builds = (", ".join(f"{key.upper()} {host.release[key]}" for key in keys if key in host.release) for host in hosts)
    return distinct(filter(None, builds))


def _logs(sections: list[Section], hosts: list[Host]) -> Iterator[_Block]:
    if times := sorted({host.taken_at for host in hosts if host.taken_at}):
        when = f"at {times[0]}" if len(times) == 1 else f"between {times[0]} and {times[-1]}"
        yield f"The evidence was taken {when}."
    firsts = (group.members[0] for section in sections for cause in section.causes for group in cause.groups)
    quotes = distinct(
        f"{host.label + ' ' if len(hosts) > 1 else ''}{quote.place}: {quote.text}"
        for host, finding in firsts
        if finding.present
        for quote in finding.evidence[:2]
    )
    if quotes:
        yield QUOTATIONS_HEADING
        yield _List(quotes, is_quotation=True)
