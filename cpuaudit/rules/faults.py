"""Groups a report's findings into faults, across its hosts, and ends each fault's steps with the proof."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cpuaudit.model.facts import Severity, rank
from cpuaudit.model.faults import Fault, FaultStep, Remedy, Step, stable_id
from cpuaudit.model.method import LIVE_METHODS
from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.rules import RULE_ORDER, RULES
from cpuaudit.text import in_natural_order, natural, shell_word

_TO_SHOW_IT: dict[Severity, str] = {"error": "", "warning": "--fail-on warning", "info": "--all"}
_ITSELF = "--local"


def of(report: Report) -> tuple[Fault, ...]:
    """Return the faults behind the findings that are present and not waived, the most urgent first."""
    by_id: dict[str, list[tuple[Host, Finding]]] = {}
    for host, finding in most_urgent_first(report):
        if finding.present and not finding.waiver:
            by_id.setdefault(id_of(finding), []).append((host, finding))
    found = (_fault(fault_id, located, report) for fault_id, located in by_id.items())
    if not (report.comparison and report.comparison.baseline):
        return tuple(found)
    had_it: dict[str, list[str]] = {}
    for host in report.hosts:
        for fault_id in host.faults_before or ():
            had_it.setdefault(fault_id, []).append(host.label)
    return tuple(replace(each, hosts_before=tuple(in_natural_order(had_it.get(each.id, ())))) for each in found)


def with_first_seen(report: Report) -> Report:
    """Date each fault by its oldest finding. One that could not be checked this time is still open, so it counts."""
    oldest: dict[str, str] = {}
    for finding in report.findings:
        if finding.first_seen and finding.standing not in ("fixed", "removed", "waived"):
            oldest[id_of(finding)] = min(finding.first_seen, oldest.get(id_of(finding), finding.first_seen))
    return replace(report, faults=tuple(replace(each, first_seen=oldest.get(each.id)) for each in report.faults))


def most_urgent_first(report: Report) -> list[tuple[Host, Finding]]:
    """Return every finding with its host: the most urgent first, then new ones, and then by the host's name."""
    hosts = sorted(report.hosts, key=lambda host: natural(host.label))
    return sorted(((host, each) for host in hosts for each in host.findings), key=lambda located: _urgency(located[1]))


def id_of(finding: Finding) -> str:
    """Return the ID of a finding's fault. One whose cause was not worked out is grouped by its rule and workload."""
    return finding.fault or stable_id(finding.rule, finding.namespace, finding.workload)


def _urgency(finding: Finding) -> tuple[int, bool, bool, int, bool]:
    rule, is_known = RULES[finding.rule], finding.change == "unchanged"
    return rank(finding.severity), not finding.is_outage, not rule.is_urgent, RULE_ORDER[rule.name], is_known


def _fault(fault_id: str, located: list[tuple[Host, Finding]], report: Report) -> Fault:
    remedies: dict[int, tuple[Host, Remedy]] = {}
    for host, finding in located:
        if id(host) not in remedies:
            remedies[id(host)] = host, remedy_for(host, finding)
    hosts_by_steps: dict[tuple[Step, ...], list[str]] = {}
    for host, remedy in remedies.values():
        hosts_by_steps.setdefault(remedy.steps, []).append(host.label)
    steps = [
        FaultStep(step.text, step.command, step.where, step.interrupts_service, tuple(labels))
        for same_steps, labels in hosts_by_steps.items()
        for step in same_steps
    ]
    hosts, (first_host, worst) = [host for host, _ in remedies.values()], located[0]
    return Fault(
        fault_id,
        remedies[id(first_host)][1].title,
        worst.severity,
        tuple(dict.fromkeys(finding.id for _, finding in located)),
        tuple(host.label for host in hosts),
        tuple(steps) if report.plan else (*steps, *_proofs(hosts, worst, report)),
    )


def remedy_for(host: Host, finding: Finding) -> Remedy:
    """Return a host's remedy for a finding. The gate's own findings have none, nor have those of older releases."""
    if remedy := next((each for each in host.remedies if each.fault == finding.fault), None):
        return remedy
    rule = RULES[finding.rule]
    title, step = rule.title, Step(rule.remedy, f"cpuaudit explain {rule.name}", "workstation")
    if finding.namespace and finding.pod:
        title = f"{title}: {finding.namespace}/{finding.workload}"
        command = f"kubectl -n {shell_word(finding.namespace)} get pod {shell_word(finding.pod)} -o yaml"
        step = Step(rule.remedy, command, "cluster")
    return Remedy(id_of(finding), title, (step,))


def target_of(host: Host, report: Report) -> str | None:
    """Return the argument with which `cpuaudit scan` reads a host again. None if the options find the host."""
    rescan = (report.rescans or {}).get(host.label)
    if rescan and host.method in LIVE_METHODS:
        return rescan.target
    return shell_word(host.name) if host.name else _ITSELF


def _proofs(hosts: list[Host], worst: Finding, report: Report) -> Iterator[FaultStep]:
    """Yield the scans that would show the fault again: one for all the hosts that were reached in the same way."""
    by_way: dict[tuple[str, bool], list[tuple[str, str | None]]] = {}
    for host in hosts:
        rescan = (report.rescans or {}).get(host.label)
        is_live = rescan is not None and host.method in LIVE_METHODS
        by_way.setdefault((rescan.options if rescan else "", is_live), []).append((host.label, target_of(host, report)))
    for (options, is_live), targets in by_way.items():
        words = ("cpuaudit scan", *dict.fromkeys(target for _, target in targets), options, _TO_SHOW_IT[worst.severity])
        text = "Scan again" if is_live else "Scan the live host, from a machine in the same cluster"
        if not is_live and _ITSELF in words:
            text = "The evidence does not name the host, so run this on the host itself, as root"
        yield FaultStep(
            f"{text}. The fault should be gone, and the host audited in full.",
            " ".join(filter(None, words)),
            "workstation",
            hosts=tuple(label for label, _ in targets),
        )
