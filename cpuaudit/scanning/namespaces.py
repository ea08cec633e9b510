"""Narrows a report to some namespaces, for `scan -n`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cpuaudit.model.report import Finding, Report
from cpuaudit.rules.verdict import decide
from cpuaudit.text import count, listing, verb


def narrowed(report: Report, namespaces: Sequence[str]) -> Report:
    """Cut a result down to some namespaces' containers, and the findings that are about them or disturb them."""

    def is_about(finding: Finding) -> bool:
        return finding.namespace in namespaces or any(
            each.namespace in namespaces for each in (*finding.members, *finding.victims)
        )

    hosts = [
        replace(
            host,
            containers=[each for each in host.containers if each.namespace in namespaces],
            pending_pods=tuple(each for each in host.pending_pods if each.namespace in namespaces),
            findings=list(filter(is_about, host.findings)),
        )
        for host in report.hosts
    ]
    seen = {each.namespace for host in hosts for each in host.judged}
    seen.update(finding.namespace for host in hosts for finding in host.findings)
    problems, notes = list(report.problems), list(report.notes)
    if empty := [name for name in namespaces if name not in seen]:
        problems.append(f"no container of {listing(empty)} was judged; check the name")
    if others := sum(not is_about(each) and each.severity != "info" and not each.waiver for each in report.findings):
        notes.append(f"{count(others, 'finding')} outside {listing(namespaces)} {verb(others, 'is', 'are')} not shown")
    return decide(replace(report, hosts=hosts, problems=problems, notes=notes, namespaces=list(namespaces)))
