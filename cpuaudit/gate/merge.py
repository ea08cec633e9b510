"""Joins results that several runs saved, so that Ansible or a CI matrix can share out the hosts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from cpuaudit.errors import UsageError
from cpuaudit.model import identity
from cpuaudit.model.comparison import Comparison
from cpuaudit.model.faults import Rescan
from cpuaudit.model.identity import Sameness
from cpuaudit.model.method import LIVE_METHODS
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Host, Report
from cpuaudit.rules import policy_entries, waivers
from cpuaudit.rules.verdict import decide
from cpuaudit.scanning.readings import Sourced, reconcile
from cpuaudit.text import listing

T = TypeVar("T")
_STRICTEST_FIRST = ["warning", "error", "never"]


def merge(results: dict[str, Report], policy: Policy | None = None) -> Report:
    """Make one Report of some results, which are given by their paths. A policy replaces their own."""
    report = _joined(results) if len(results) > 1 else next(iter(results.values()))
    if policy:
        policy_entries.refuse_if_unlike(policy, report)
    return decide(report, policy)


def _joined(results: dict[str, Report]) -> Report:
    reports = list(results.values())
    _refuse_if_unlike(reports)
    left, retried = _without_retried(results)
    readings = list(_without_repeated_attempts(left))
    hosts, notes = reconcile(readings)
    if retried:
        notes.append(f"a retry read {listing(retried, 3)}, so the attempt that could not is left out")
    unused_waivers, unused_entries = _unused_waivers(reports), _unused_entries(reports)
    return replace(
        reports[0],
        hosts=list(hosts.values()),
        fail_on=min((each.fail_on for each in reports), key=_STRICTEST_FIRST.index),
        allow_unreachable=_allowance(results, left),
        problems=list(_in_any(each.problems for each in reports)),
        notes=[*unused_waivers, *unused_entries, *_in_any((*map(_other_notes, reports), notes))],
        unused_waivers=unused_waivers,
        unused_policy_entries=unused_entries,
        placement_policy=_in_any(each.placement_policy for each in reports),
        comparison=_joined_comparisons([each.comparison for each in reports if each.comparison]),
        rules=_rules_of_all(reports),
        narrower_rules=_in_any(each.narrower_rules for each in reports),
        lists_members=all(each.lists_members for each in reports),
        systems=_chosen_systems(reports),
        outliers=_in_any(each.outliers for each in reports),
        dated_waivers=_in_any(each.dated_waivers for each in reports),
        rescans=_rescans(results, readings, hosts),
        api_nodes={name: nodes for each in reports for name, nodes in (each.api_nodes or {}).items() if name} or None,
    )


def _rules_of_all(reports: list[Report]) -> list[str]:
    return [rule for rule in reports[0].rules or () if all(rule in (each.rules or ()) for each in reports)]


def _chosen_systems(reports: list[Report]) -> list[str] | None:
    """Return the systems that some parts were cut down to. With a whole result among them, the merge is no part."""
    return list(_in_any(each.systems or () for each in reports)) if all(each.systems for each in reports) else None


def _rescans(results: dict[str, Report], readings: list[Sourced], hosts: dict[int, Host]) -> dict[str, Rescan]:
    """Return how each host's own result would scan it again, under the label that it has after the merge."""
    rescans = {}
    for index, host in hosts.items():
        before, path, *_ = readings[index]
        if rescan := (results[path].rescans or {}).get(before.label):
            rescans[host.label] = rescan
    return rescans


def _refuse_if_unlike(reports: list[Report]) -> None:
    if any(each.plan for each in reports):
        raise UsageError("a plan cannot be merged with another result; give all the targets to one `cpuaudit plan`")
    if not all(each.covers_the_same_as(reports[0]) for each in reports):
        raise UsageError(
            "these results cover different namespaces or faults; merge only those with the same -n and --fault"
        )
    if len({each.comparison is None for each in reports}) > 1:
        raise UsageError("some of these results are from `check` and some from `scan`; merge only one kind")


def _allowance(results: dict[str, Report], hosts: dict[str, list[Host]]) -> int:
    """Return how many hosts may be unreachable. One part's allowance excuses its own hosts, and no other's."""
    if any(sum(host.unreachable for host in hosts[path]) > each.allow_unreachable for path, each in results.items()):
        return 0
    return sum(each.allow_unreachable for each in results.values())


def _is_same(host: Host, other: Host) -> bool:
    return identity.compare(host.reading, other.reading) is Sameness.SAME


def _without_retried(results: dict[str, Report]) -> tuple[dict[str, list[Host]], list[str]]:
    """Return each result's hosts without the attempts that another result made good, and the labels of those."""
    left: dict[str, list[Host]] = {path: [] for path in results}
    retried = []
    for path, report in results.items():
        for host in report.hosts:
            if not host.was_read and _was_retried(host, report, results.values()):
                retried.append(host.label)
            else:
                left[path].append(host)
    return left, retried


def _was_retried(attempt: Host, own: Report, reports: Iterable[Report]) -> bool:
    """Return whether another run read all that an attempt could not, and did so no earlier."""
    for other in reports:
        found = [host for host in other.hosts if other is not own and _is_same(attempt, host)]
        if not found or not all(host.was_read for host in found) or _are_of_different_places(own, other):
            continue
        if all(_is_a_retry(host, attempt) for host in found) and (attempt.name or _are_all_its_hosts(found, other)):
            return True
    return False


def _is_a_retry(host: Host, attempt: Host) -> bool:
    """Return whether a host was read live after an attempt, or from the same files. Other files may be of any age."""
    if host.method in LIVE_METHODS:
        return not identity.is_newer(attempt.taken_at, host.taken_at)
    return host.source == attempt.source


def _are_of_different_places(report: Report, other: Report) -> bool:
    """Return whether two runs read namesakes that may be different hosts, as runs in two regions do."""
    read = {host.label: host for host in report.hosts if host.was_read}
    return any(host.was_read and host.label in read and not _is_same(host, read[host.label]) for host in other.hosts)


def _are_all_its_hosts(hosts: list[Host], report: Report) -> bool:
    """Return whether some hosts are a whole system, as far as their run could see."""
    if hosts[0].method not in LIVE_METHODS:
        return True
    if nodes := (report.api_nodes or {}).get(hosts[0].system or ""):
        return {name for host in hosts for name in (host.name, host.node_name)}.issuperset(nodes)
    return len(hosts) > 1 or hosts[0].release.get("system_mode", "simplex") == "simplex"


def _without_repeated_attempts(hosts_by_path: dict[str, list[Host]]) -> Iterator[Sourced]:
    """Yield every host. One that several runs failed to read in the same way is yielded once."""
    seen: set[tuple[object, ...]] = set()
    for path, hosts in hosts_by_path.items():
        failures = [(host.reading, host.status, host.unreachable) if not host.was_read else () for host in hosts]
        yield from (Sourced(host, path) for host, failure in zip(hosts, failures) if failure not in seen)
        seen.update(filter(None, failures))


def _unused_waivers(reports: list[Report]) -> tuple[str, ...]:
    """Return a note on each waiver that no part used. Of two wordings, the one that it may still be needed stays."""
    notes = sorted(_in_any(each.unused_waivers for each in reports), key=lambda note: "may still be needed" in note)
    by_purpose = {note.partition("; ")[2]: note for note in notes}
    return tuple(note for note in by_purpose.values() if not any(waivers.is_used_by(each, note) for each in reports))


def _unused_entries(reports: list[Report]) -> tuple[str, ...]:
    with_entries = [each for each in reports if each.placement_policy or each.unused_policy_entries]
    notes = _in_any(each.unused_policy_entries for each in reports)
    return tuple(note for note in notes if all(note in each.unused_policy_entries for each in with_entries))


def _other_notes(report: Report) -> list[str]:
    return [note for note in report.notes if note not in (*report.unused_waivers, *report.unused_policy_entries)]


def _in_any(lists: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for each in lists for item in each))


def _joined_comparisons(comparisons: list[Comparison]) -> Comparison | None:
    if not comparisons:
        return None
    baselines = ", ".join(dict.fromkeys(filter(None, (each.baseline for each in comparisons))))
    differences = list(dict.fromkeys(difference for each in comparisons for difference in each.differences))
    moved_on = {subject: hosts for each in comparisons for subject, hosts in (each.moved_on or {}).items()}
    return replace(comparisons[0], baseline=baselines or None, differences=differences, proved=None, moved_on=moved_on)
