"""Cuts a result down to some systems, namespaces or faults. The part says that it is one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from cpuaudit.errors import UsageError
from cpuaudit.model import identity
from cpuaudit.model.comparison import Difference
from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.rules import faults
from cpuaudit.rules.verdict import decide
from cpuaudit.text import count, distinct, grouped, in_natural_order, listing, unknown_name

_MOST_FAULTS = 30


def chosen(report: Report, systems: Sequence[str], namespaces: Sequence[str], fault_ids: Sequence[str]) -> Report:
    """Return the part of a saved result that all the given names match. A name that matches nothing is an error."""
    part = report
    if systems:
        part = _of_systems(part, systems)
    if namespaces:
        _refuse_unknown("namespace", namespaces, _namespaces_in(part))
        part = _of_namespaces(part, namespaces)
    if fault_ids:
        _refuse_absent_faults(fault_ids, part, report)
        part = _of_faults(part, fault_ids)
    return report if part is report else _decided(part)


def in_namespaces(report: Report, namespaces: Sequence[str]) -> Report:
    """Return a new scan's part for some namespaces. One that is not found may be on a host that was not read."""
    return _decided(_of_namespaces(report, namespaces))


def _refuse_unknown(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(unknown_name(kind, name, in_natural_order(known)))


def _of_systems(report: Report, names: Sequence[str]) -> Report:
    """Keep some systems' hosts. A system goes by its name, by that without its folders, or by one of its hosts."""
    systems = {host.system_or_label for host in report.hosts}
    wanted = set()
    for name in names:
        others = {host.system_or_label for host in report.hosts if name in (identity.site_of(host.system), host.label)}
        if name not in systems and not others:
            _refuse_unknown("system", [name], systems)
        wanted |= {name} if name in systems else others
    hosts = [host for host in report.hosts if host.system_or_label in wanted]
    # The allowance was sized for the whole fleet, and would excuse most of one system.
    return replace(report, hosts=hosts, systems=in_natural_order(wanted), allow_unreachable=0)


def _namespaces_in(report: Report) -> set[str]:
    names = {name for host, finding in report.located_findings() for name in host.namespaces_of(finding)}
    for host in report.hosts:
        for owners in (host.containers, host.pending_pods, host.planned or ()):
            names.update(each.namespace or "" for each in owners)
    return names.intersection(report.namespaces or names) - {""}


def _of_namespaces(report: Report, names: Sequence[str]) -> Report:
    """Keep some namespaces' containers, and the findings that are about them or disturb them."""
    hosts = [
        replace(
            _keeping(host, [each for each in host.findings if not set(names).isdisjoint(host.namespaces_of(each))]),
            containers=[each for each in host.containers if each.namespace in names],
            pending_pods=tuple(each for each in host.pending_pods if each.namespace in names),
            planned=host.planned and [each for each in host.planned if each.namespace in names],
        )
        for host in report.hosts
    ]
    seen = {each.namespace for host in hosts for each in host.judged}
    seen.update(finding.namespace for host in hosts for finding in host.findings)
    problems = list(report.problems)
    if empty := [name for name in names if name not in seen]:
        others = listing(in_natural_order(_namespaces_in(report) - {*names}), 30)
        advice = f"check the name against those that were found: {others}" if others else "check the name"
        problems.append(f"no container in namespace {listing(empty)} was judged; {advice}")
    return replace(report, hosts=hosts, problems=problems, namespaces=distinct(names))


def _refuse_absent_faults(fault_ids: Sequence[str], part: Report, whole: Report) -> None:
    present = {faults.id_of(each) for each in part.findings}
    located = grouped(faults.most_urgent_first(whole), lambda each: faults.id_of(each[1]))
    by_id = {faults.id_of(alike[0][1]): alike for alike in located}
    for fault_id in fault_ids:
        if fault_id not in by_id:
            choices = (f"{each} ({faults.remedy_for(*alike[0]).title})" for each, alike in by_id.items())
            raise UsageError(
                f"unknown fault {fault_id!r}; the result has {listing(choices, _MOST_FAULTS, '; ') or 'none'}"
            )
        if fault_id not in present:
            hosts = listing(host.label for host, _ in by_id[fault_id])
            raise UsageError(
                f"fault {fault_id} is on {hosts}, but not in that system or namespace; drop --system or -n"
            )


def _of_faults(report: Report, fault_ids: Sequence[str]) -> Report:
    """Keep some faults' findings, with their containers and hosts."""
    hosts, unproved = [], 0
    for host in report.hosts:
        if findings := [each for each in host.findings if faults.id_of(each) in fault_ids]:
            hosts.append(_with_only(host, findings))
        elif host.status in ("failed", "partial"):
            unproved += 1
    part = replace(report, hosts=hosts, chosen_faults=distinct(fault_ids), dated_waivers=())
    if not unproved:
        return part
    # Leaving those hosts out must not turn an incomplete result into a pass.
    doubt = f"{count(unproved, 'other host')} could not be audited in full, and may be affected too"
    without_faults = replace(report, hosts=[replace(host, findings=[]) for host in report.hosts])
    if part.decided().verdict != "pass" or without_faults.decided().verdict == "pass":
        return replace(part, notes=[*part.notes, doubt])
    return replace(part, problems=[*part.problems, f"{doubt}; report without --fault to see why"])


def _keeping(host: Host, findings: list[Finding]) -> Host:
    """Return a host with some of its findings, and a count of the errors and warnings that it loses."""
    lost = sum(each.is_open for each in host.findings) - sum(each.is_open for each in findings)
    return replace(host, findings=findings, findings_left_out=host.findings_left_out + lost)


def _with_only(host: Host, findings: list[Finding]) -> Host:
    """Return a host with some of its findings, and only the containers that they cover."""
    own = {(each.namespace, each.pod, each.container, each.container_id) for each in findings}
    covered = {(member.namespace, member.pod, member.container) for each in findings for member in each.members}
    containers = [
        each
        for each in host.containers
        if (each.namespace, each.pod, each.container, each.id) in own
        or (each.pod and (each.namespace, each.pod, each.container) in covered)
    ]
    pods = {(each.namespace, each.pod) for each in findings}
    planned = host.planned and [each for each in host.planned if (each.namespace, each.name) in pods]
    return replace(_keeping(host, findings), containers=containers, pending_pods=(), planned=planned)


def _decided(part: Report) -> Report:
    """Give a part its own verdict, and drop what was said of the rest."""
    labels = {host.label for host in part.hosts}
    outliers = (replace(each, hosts=tuple(filter(labels.__contains__, each.hosts))) for each in part.outliers)
    comparison = part.comparison
    if comparison:
        differences = _differences_in(part, comparison.differences)
        comparison = replace(comparison, differences=differences, proved=None)
    return decide(
        replace(
            part,
            comparison=comparison,
            outliers=tuple(each for each in outliers if each.hosts),
            rescans=part.rescans and {label: each for label, each in part.rescans.items() if label in labels},
        )
    )


def _differences_in(part: Report, differences: list[Difference]) -> list[Difference]:
    labels = {host.label for host in part.hosts}
    # A difference names its system only if the result has several.
    places = {
        (system, each.namespace) for host in part.hosts for each in host.containers for system in (host.system, None)
    }
    return [
        each
        for each in differences
        if (each.subject in labels if each.namespace is None else (each.system, each.namespace) in places)
    ]
