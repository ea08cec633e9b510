"""A bug report under the headings of StarlingX's template. It has little markup, which Launchpad ignores."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.render import summary
from cpuaudit.render.summary import Group, Section
from cpuaudit.result import Host, Report
from cpuaudit.text import count, listing, printable

_MOST_GROUPS = 40
_MOST_QUOTES = 30
_MOST_HOSTS = 10
_MARKUP = re.compile(r"[\\`*\[\]|~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#+=-]|(?<=^\d)[.)](?= )")


def render(report: Report) -> str:
    sections = [section for section in summary.sections(report) if section.severity != "info"]
    hosts = summary.worst_first(report.hosts)
    parts = {
        "Brief Description": [_prose(summary.headline(report) + ".")],
        "Severity": [
            _blank("Critical, Major or Minor"),
            _prose(f"cpuaudit's verdict is {report.verdict}: {summary.tally(report.findings)}."),
        ],
        "Steps to Reproduce": [_blank("what was applied or changed"), "Then run cpuaudit scan on the host."],
        "Expected Behavior": list(_expected(sections, hosts)),
        "Actual Behavior": list(_actual(report, sections, hosts)),
        "Reproducibility": [_blank("Reproducible, Intermittent or Seen once")],
        "System Configuration": [_bullets(list(map(_configuration, hosts)), _MOST_HOSTS)],
        "Branch/Pull Time/Commit": list(map(_prose, _builds(hosts))) or [_blank("BUILD_ID in /etc/build.info")],
        "Last Pass": [_blank("the last build on which this passed")],
        "Timestamp/Logs": list(_logs(sections, hosts)) or [_blank("attach a collect bundle or a cpuaudit capture")],
        "Test Activity": [_blank("Sanity, Feature Testing, Regression Testing, Developer Testing or Other")],
    }
    return "\n\n".join(f"{title}\n{'-' * len(title)}\n" + "\n\n".join(blocks) for title, blocks in parts.items()) + "\n"


def _prose(text: str) -> str:
    escaped = _MARKUP.sub(lambda match: "\\" + match[0], printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _blank(hint: str) -> str:
    return f"(TO FILL IN: {hint})"


def _bullets(lines: list[str], most: int) -> str:
    rest = [f"and {len(lines) - most} more"] if len(lines) > most else []
    return "\n".join(f"- {_prose(line)}" for line in (*lines[:most], *rest))


def _expected(sections: list[Section], hosts: list[Host]) -> Iterator[str]:
    platform = summary.distinct(str(host.cpus.platform) for host in hosts if host.cpus.platform)
    yield f"Only platform workloads run on the platform CPUs{f' ({platform[0]})' if len(platform) == 1 else ''}."
    if others := summary.distinct(
        section.rule.name for section in sections if section.rule.name != "workload-on-platform"
    ):
        yield f"None of these checks finds anything: {', '.join(others)}."


def _actual(report: Report, sections: list[Section], hosts: list[Host]) -> Iterator[str]:
    if report.comparison:
        yield _prose(f"Against {report.comparison.baseline or 'no baseline'}: {summary.before_and_after(report)}.")
        if changed := [
            f"{d.subject}: {d.what} was {d.before}, is now {d.after}" for d in report.comparison.differences
        ]:
            yield _bullets(changed, _MOST_GROUPS)
    for section in sections:
        yield _prose(f"{section.rule.title} ({section.rule.name}, {count(len(section.findings), section.severity)}):")
        yield _bullets([_group(group, len(hosts) > 1) for group in section.groups], _MOST_GROUPS)
        if section.remedies:
            yield _prose(f"Remedy: {' '.join(section.remedies)}")
    totals = summary.coverage(report)
    judged, skipped = count(totals["judged"], "container"), count(totals["skipped"], "rule")
    yield f"Coverage: {judged} judged, {totals['unnamed']} unnamed, {skipped} skipped."
    if gaps := [*report.problems, *(f"{host.label}: {gap}" for host in hosts for gap in host.gaps)]:
        yield _bullets(gaps, _MOST_HOSTS)


def _group(group: Group, is_fleet: bool) -> str:
    first = group.first
    pods = listing((f"{pod} ({', '.join(names)})" for pod, names in group.pods.items() if pod), 3)
    who = f"{first.namespace}/{pods}: " if pods else ""
    marks = filter(
        None,
        (first.change, first.waiver and f"waived: {first.waiver.reason}", is_fleet and f"on {listing(group.hosts)}"),
    )
    return f"{who}{group.messages[0]}" + "".join(f"; {mark}" for mark in marks)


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
    return f"{host.label}: {'; '.join(filter(None, facts)) or host.status}"


def _builds(hosts: list[Host]) -> list[str]:
    keys = ("sw_version", "build_id", "build_date")
    builds = (", ".join(f"{key.upper()} {host.release[key]}" for key in keys if key in host.release) for host in hosts)
    return summary.distinct(filter(None, builds))


def _logs(sections: list[Section], hosts: list[Host]) -> Iterator[str]:
    if times := sorted(host.taken_at for host in hosts if host.taken_at):
        yield _prose(f"The evidence was taken at {times[0]}.")
    quotes = summary.distinct(
        printable(f"{quote.file}{f':{quote.line}' if quote.line else ''}: {quote.text}")
        for section in sections
        for group in section.groups
        for quote in group.first.evidence[:2]
    )
    if quotes:
        yield "From the evidence:"
        yield "\n".join(f"    {quote}" for quote in quotes[:_MOST_QUOTES])
