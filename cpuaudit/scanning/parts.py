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
from cpuaudit.text import count, in_natural_order, listing, unknown_name, verb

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
        part = _of_faults(part, fault_ids)
    return report if part is report else _decided(part, report)


def in_namespaces(report: Report, namespaces: Sequence[str]) -> Report:
    """Return a new scan's part for some namespaces. One that is not found may be on a host that was not read."""
    return _decided(_of_namespaces(report, namespaces), report)


def _refuse_unknown(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(unknown_name(kind, name, in_natural_order(known)))


def _of_systems(report: Report, names: Sequence[str]) -> Report:
    """Keep some systems' hosts. A system's folders can be left out of its name, and a host with none is its own."""
    in_full = {host.system or host.label for host in report.hosts}
    by_name = {name: {name} & in_full or {each for each in in_full if identity.site_of(each) == name} for name in names}
    _refuse_unknown("system", (name for name, found in by_name.items() if not found), in_full)
    wanted = {system for found in by_name.values() for system in found}
    hosts = [host for host in report.hosts if (host.system or host.label) in wanted]
    # The allowance was sized for the whole fleet, and would excuse most of one system.
    return replace(report, hosts=hosts, systems=in_natural_order(wanted), allow_unreachable=0)


def _namespaces_in(report: Report) -> set[str]:
    names = {name for finding in report.findings for name in finding.namespaces}
    for host in report.hosts:
        for owners in (host.containers, host.pending_pods, host.planned or ()):
            names.update(each.namespace or "" for each in owners)
    return names.intersection(report.namespaces or names) - {""}


def _of_namespaces(report: Report, names: Sequence[str]) -> Report:
    """Keep some namespaces' containers, and the findings that are about them or disturb them."""
    hosts = [
        replace(
            host,
            containers=[each for each in host.containers if each.namespace in names],
            pending_pods=tuple(each for each in host.pending_pods if each.namespace in names),
            planned=host.planned and [each for each in host.planned if each.namespace in names],
            findings=[each for each in host.findings if any(name in names for name in each.namespaces)],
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
    return replace(report, hosts=hosts, problems=problems, namespaces=list(names))


def _of_faults(report: Report, fault_ids: Sequence[str]) -> Report:
    """Keep some faults' findings, with their containers and hosts."""
    titles = {faults.id_of(each): "waived or gone" for each in report.findings}
    titles.update((fault.id, fault.title) for fault in faults.of(report))
    for fault_id in fault_ids:
        if fault_id not in titles:
            choices = listing((f"{each} ({title})" for each, title in titles.items()), _MOST_FAULTS, "; ")
            where = "this part of the result" if report.is_part else "the result"
            raise UsageError(f"unknown fault {fault_id!r}; {where} has {choices or 'none'}")
    hosts, notes = [], list(report.notes)
    for host in report.hosts:
        if findings := [each for each in host.findings if faults.id_of(each) in fault_ids]:
            hosts.append(_with_only(host, findings))
    if unread := sum(host.status == "failed" and not host.findings for host in report.hosts):
        notes.append(f"{count(unread, 'host')} could not be read, and may have this fault too")
    return replace(report, hosts=hosts, notes=notes, chosen_faults=list(dict.fromkeys(fault_ids)))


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
    return replace(host, findings=findings, containers=containers, pending_pods=(), planned=planned)


def _decided(part: Report, whole: Report) -> Report:
    """Give a part its own verdict, drop what was said of the rest, and say how much that was."""
    labels, notes = {host.label for host in part.hosts}, list(part.notes)
    if others := sum(each.is_open for each in whole.findings) - sum(each.is_open for each in part.findings):
        notes.insert(0, f"{count(others, 'finding')} outside this part {verb(others, 'is', 'are')} not shown")
    outliers = (replace(each, hosts=tuple(filter(labels.__contains__, each.hosts))) for each in whole.outliers)
    comparison = part.comparison
    if comparison:
        differences = [each for each in comparison.differences if _is_in(part, each)]
        comparison = replace(comparison, differences=differences, proved=None)
    return decide(
        replace(
            part,
            notes=notes,
            comparison=comparison,
            outliers=tuple(each for each in outliers if each.hosts),
            dated_waivers=(),
            rescans=part.rescans and {label: each for label, each in part.rescans.items() if label in labels},
        )
    )


def _is_in(part: Report, difference: Difference) -> bool:
    if difference.namespace is None:
        return any(host.label == difference.subject for host in part.hosts)
    hosts = (host for host in part.hosts if difference.system in (None, host.system))
    return any(each.namespace == difference.namespace for host in hosts for each in host.containers)
