"""What every format says first, and how it groups the findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Severity
from cpuaudit.result import ContainerResult, Finding, Host, Report
from cpuaudit.rules import RULES, SEVERITIES, Rule, rank
from cpuaudit.text import count, listing, verb

_STATUS_ORDER = ("failed", "partial", "audited", "not-applicable", "gone")
_CHANGE_ORDER = {None: 0, "new": 0, "unchecked": 1, "unchanged": 2, "fixed": 3}


class Located(NamedTuple):
    host: Host
    finding: Finding


@dataclass
class Group:
    """One workload's findings under one rule, or the hosts' own."""

    members: list[Located]

    @property
    def first(self) -> Finding:
        return self.members[0].finding

    @property
    def hosts(self) -> list[str]:
        return distinct(host.label for host, _ in self.members)

    @property
    def messages(self) -> list[str]:
        return distinct(finding.message for _, finding in self.members)

    @property
    def cpus(self) -> CpuSet:
        return CpuSet.union(finding.cpus for _, finding in self.members)

    @property
    def pods(self) -> dict[str | None, list[str]]:
        found: dict[str | None, list[str]] = {}
        for _, finding in self.members:
            found.setdefault(finding.pod, []).append(finding.container or (finding.container_id or "")[:13])
        return found


@dataclass
class Section:
    rule: Rule
    severity: Severity
    groups: list[Group]

    @property
    def findings(self) -> list[Finding]:
        return [finding for group in self.groups for _, finding in group.members]

    @property
    def is_fixed(self) -> bool:
        return all(group.first.change == "fixed" for group in self.groups)

    @property
    def remedies(self) -> list[str]:
        """The fixes first, then what eviction would do. The descheduler's line is about one pod, so it is left out."""
        lines = [finding.remedy.split("\n")[:2] for finding in self.findings if finding.present]
        return distinct(line for position in zip(*lines) for line in position)


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def sections(report: Report) -> list[Section]:
    """Worst first. One fault on fifty nodes is one group."""
    grouped: dict[tuple[Severity, str], dict[tuple[str, ...], Group]] = {}
    for host, each in report.located_findings():
        names = (each.namespace, each.workload, each.workload_kind, each.change, each.waiver and each.waiver.reason)
        groups = grouped.setdefault((each.severity, each.rule), {})
        groups.setdefault(tuple(name or "" for name in names), Group([])).members.append(Located(host, each))
    found = []
    for (severity, rule), groups in grouped.items():
        by_name = (group for _, group in sorted(groups.items()))
        found.append(
            Section(RULES[rule], severity, sorted(by_name, key=lambda group: _CHANGE_ORDER[group.first.change]))
        )
    order = list(RULES)
    return sorted(found, key=lambda each: (each.is_fixed, rank(each.severity), order.index(each.rule.name)))


def is_open(finding: Finding) -> bool:
    return finding.present and not finding.waiver and finding.severity != "info"


def needs_attention(host: Host) -> bool:
    return host.status in ("failed", "partial") or any(map(is_open, host.findings))


def judged_of(hosts: list[Host]) -> str:
    states = Counter(container.state for host in hosts for container in host.containers)
    exited = states.pop("exited", 0)
    judged = f"{sum(len(host.judged) for host in hosts)} of {count(sum(states.values()), 'container')} judged"
    return judged + (f", and {exited} exited" if exited else "")


def tally(findings: Iterable[Finding]) -> str:
    counts = Counter(each.standing for each in findings if each.present)
    parts = [
        count(counts[name], name) if name in ("error", "warning") else f"{counts[name]} {name}"
        for name in (*SEVERITIES, "waived")
        if counts[name]
    ]
    return ", ".join(parts) or "no findings"


def worst_first(hosts: list[Host]) -> list[Host]:
    def badness(host: Host) -> tuple[int, bool, int, int]:
        counts = Counter(finding.severity for finding in host.findings if is_open(finding))
        return (
            -counts["error"],
            host.status not in ("failed", "partial"),
            -counts["warning"],
            _STATUS_ORDER.index(host.status),
        )

    return sorted(hosts, key=badness)


def headline(report: Report) -> str:
    """One sentence: is something wrong, and where?"""
    failing = [Located(*each) for each in report.located_findings() if each[1].fails]
    if failing:
        return _describe(failing)
    if report.verdict == "incomplete":
        return why_incomplete(report)
    if report.comparison and report.comparison.proved:
        return report.comparison.proved
    judged = count(sum(len(host.judged) for host in report.hosts), "container")
    where = _where([host for host in report.hosts if host.status == "audited"])
    if remaining := [Located(*each) for each in report.located_findings() if is_open(each[1])]:
        return f"{_describe(remaining)}, though no finding fails"
    if any(finding.waiver and finding.present for finding in report.findings):
        return f"{judged} judged on {where}: every fault found is waived"
    basis = f"{judged} judged" if any(host.containers for host in report.hosts) else "kubelet has pinned no container"
    return f"No application is pinned to platform CPUs on {where}: {basis}"


def why_incomplete(report: Report) -> str:
    if report.problems:
        return report.problems[0]
    if unchecked := [finding for finding in report.findings if finding.change == "unchecked"]:
        return f"{count(len(unchecked), 'finding')} of the baseline went unchecked, for want of a host or evidence"
    unproved = [host for host in worst_first(report.hosts) if host.status in ("failed", "partial")]
    others = f" (and {count(len(unproved) - 1, 'more host')})" if len(unproved) > 1 else ""
    if unproved:
        return cause_of(unproved[0]) + others
    reasons = distinct(host.notes[-1] for host in report.hosts if host.status == "not-applicable" and host.notes)
    return f"no host was audited: {reasons[0] if reasons else 'none is left'}"


def cause_of(host: Host) -> str:
    cause = host.gaps[0] if host.gaps else host.status
    return cause if host.name is None and host.source in cause else f"{host.label}: {cause}"


def _where(hosts: Iterable[Host]) -> str:
    labels = distinct(host.label for host in hosts)
    return listing(labels) if len(labels) <= 2 else count(len(labels), "host")


def _describe(found: list[Located]) -> str:
    order = list(RULES)
    worst = min((finding for _, finding in found), key=lambda each: (rank(each.severity), order.index(each.rule)))
    alike = [each for each in found if (each.finding.rule, each.finding.severity) == (worst.rule, worst.severity)]
    where = _where(host for host, _ in alike)
    pods = len({(host.label, finding.namespace, finding.pod) for host, finding in alike if finding.pod})
    subject = f"{count(pods, 'pod')} of {listing((f.namespace for _, f in alike if f.namespace), 3)}"
    if worst.rule in ("workload-on-platform", "platform-by-label") and pods:
        cpus = CpuSet.union(finding.cpus for _, finding in alike)
        how = (
            verb(pods, "has threads", "have threads")
            if worst.severity == "warning" and worst.witness == "masks"
            else verb(pods, "is", "are")
        )
        by_label = " by label" if worst.rule == "platform-by-label" else ""
        return f"{subject} {how} pinned to platform {cpus.in_words}{by_label} on {where}"
    return f"{RULES[worst.rule].title} on {where}" + (f": {subject}" if pods else "")


def coverage(report: Report) -> dict[str, int]:
    statuses = Counter(host.status for host in report.hosts)
    return {
        "judged": sum(len(host.judged) for host in report.hosts),
        "unnamed": sum(len(host.unnamed) for host in report.hosts),
        "skipped": len({skipped.rule for host in report.hosts for skipped in host.skipped}),
        "partial": statuses["partial"],
        "unreachable": statuses["failed"],
    }


def skipped_by_reason(hosts: list[Host]) -> dict[str, tuple[list[str], list[str]]]:
    """For each reason, the rules and the hosts."""
    found: dict[str, tuple[list[str], list[str]]] = {}
    for host in hosts:
        for skipped in host.skipped:
            rules, labels = found.setdefault(skipped.reason, ([], []))
            rules.append(skipped.rule)
            labels.append(host.label)
    return {reason: (distinct(rules), distinct(labels)) for reason, (rules, labels) in found.items()}


def before_and_after(report: Report) -> str:
    changes = Counter(finding.change for finding in report.findings)
    return ", ".join(f"{changes[change]} {change}" for change in ("new", "unchanged", "fixed", "unchecked"))


class Verdicts:
    """Each container's findings on one host."""

    def __init__(self, host: Host) -> None:
        self._judged = {id(container) for container in host.judged}
        self._findings: dict[tuple[str | None, ...], list[Finding]] = {}
        for each in sorted(host.findings, key=lambda finding: (bool(finding.waiver), rank(finding.severity))):
            if each.present:
                self._findings.setdefault((each.namespace, each.pod, each.container, each.container_id), []).append(
                    each
                )

    def findings(self, container: ContainerResult) -> list[Finding]:
        return self._findings.get((container.namespace, container.pod, container.container, container.id), [])

    def word(self, container: ContainerResult) -> str:
        for worst in self.findings(container)[:1]:
            return worst.standing
        return "ok" if id(container) in self._judged else "not judged"
