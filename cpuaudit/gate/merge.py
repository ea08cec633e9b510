"""Joins results that several runs saved, so that Ansible or a CI matrix can share out the hosts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cpuaudit.errors import UsageError
from cpuaudit.model import identity
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Comparison, Host, Report
from cpuaudit.rules import policy_entries
from cpuaudit.rules.verdict import decide
from cpuaudit.text import listing


def merge(results: dict[str, Report], policy: Policy | None = None) -> Report:
    """Make one Report of some results, which are given by their paths. A policy replaces their own."""
    report = _joined(results) if len(results) > 1 else next(iter(results.values()))
    if policy:
        policy_entries.refuse_if_unlike(policy, report)
    return decide(report, policy)


def _joined(results: dict[str, Report]) -> Report:
    reports = list(results.values())
    _refuse_if_unlike(reports)
    by_label: dict[str, list[Host]] = {}
    for host in _told_apart(results):
        by_label.setdefault(host.label, []).append(host)
    unused_waivers = _in_all([each.unused_waivers for each in reports])
    unused_entries = _in_all([each.unused_policy_entries for each in reports])
    notes = [note for each in reports for note in _notes_that_hold(each, {*unused_waivers, *unused_entries})]
    if repeated := [label for label, copies in by_label.items() if len(copies) > 1]:
        notes.append(
            f"several results have {listing(repeated, 3)}; the newest that read it counts, or without times, the worst"
        )
    return replace(
        reports[0],
        hosts=list(map(_counted, by_label.values())),
        unused_waivers=unused_waivers,
        unused_policy_entries=unused_entries,
        fail_on=min((each.fail_on for each in reports), key=["warning", "error", "never"].index),
        problems=list(dict.fromkeys(problem for each in reports for problem in each.problems)),
        notes=list(dict.fromkeys(notes)),
        comparison=_joined_comparisons([each.comparison for each in reports if each.comparison]),
        rules=list(_in_all([each.rules or () for each in reports])) or None,
        allow_unreachable=sum(each.allow_unreachable for each in reports),
        api_nodes=_api_nodes(reports),
    )


def _in_all(lists: list[Sequence[str]]) -> tuple[str, ...]:
    return tuple(text for text in lists[0] if all(text in each for each in lists))


def _notes_that_hold(report: Report, still_unused: set[str]) -> list[str]:
    """Return a part's notes, less those on a waiver or a policy entry that another part has used."""
    used_elsewhere = {*report.unused_waivers, *report.unused_policy_entries} - still_unused
    return [note for note in report.notes if note not in used_elsewhere]


def _api_nodes(reports: list[Report]) -> dict[str, list[str]] | None:
    return {system: nodes for each in reports for system, nodes in (each.api_nodes or {}).items() if system} or None


def _refuse_if_unlike(reports: list[Report]) -> None:
    if len({frozenset(each.namespaces or ()) for each in reports}) > 1:
        raise UsageError("these results cover different namespaces; merge only those that were saved with the same -n")
    if len({each.comparison is None for each in reports}) > 1:
        raise UsageError("some of these results are from `check` and some from `scan`; merge only one kind")


def _counted(copies: list[Host]) -> Host:
    """Choose among several results for one host: the latest that was read, or else the worst."""
    read = [host for host in copies if host.was_read] or copies
    has_times = all(host.taken_at for host in read)

    def weight(host: Host) -> tuple[str, int, bool, int]:
        time = (host.taken_at or "") if has_times else ""
        return time, sum(each.fails for each in host.findings), host.status == "partial", len(host.findings)

    return max(read, key=weight)


def _told_apart(results: dict[str, Report]) -> Iterator[Host]:
    """Yield every host. If different hosts have one name, take each one's system from the name of its file."""
    first_of: dict[str, tuple[str, Host]] = {}
    colliding = set()
    for path, report in results.items():
        for host in report.hosts:
            other_path, other = first_of.setdefault(host.label, (path, host))
            if not _are_one(host, other):
                colliding |= {path, other_path}
    short = {path: identity.system_in_target(os.path.basename(path)) for path in colliding}
    is_enough = len(set(short.values())) == len(short) and all(short.values())
    for path, report in results.items():
        system = short.get(path) if is_enough else path.removesuffix(".json")
        for host in report.hosts:
            yield replace(host, system="/".join(filter(None, (system, host.system)))) if path in colliding else host


def _are_one(host: Host, other: Host) -> bool:
    """Whether two hosts of one label are the same machine."""
    has_one_address = host.source == other.source and "local" not in (host.method, other.method)
    is_named_in_full = bool(host.system)
    if host is other or is_named_in_full or host.reading.pods & other.reading.pods:
        return True
    return has_one_address and not (host.was_read and other.was_read)


def _joined_comparisons(comparisons: list[Comparison]) -> Comparison | None:
    if not comparisons:
        return None
    baselines = ", ".join(dict.fromkeys(filter(None, (each.baseline for each in comparisons))))
    differences = list(dict.fromkeys(difference for each in comparisons for difference in each.differences))
    moved_on = {subject: hosts for each in comparisons for subject, hosts in (each.moved_on or {}).items()}
    return replace(comparisons[0], baseline=baselines or None, differences=differences, proved=None, moved_on=moved_on)
