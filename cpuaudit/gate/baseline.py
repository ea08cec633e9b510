"""Compares two reports by workload, so that a rollout that only renames pods is no change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cpuaudit.errors import UsageError
from cpuaudit.gate import differences, pairing, spread
from cpuaudit.gate.finding_index import FindingIndex
from cpuaudit.gate.pairing import Pair, pair_hosts
from cpuaudit.gate.present import Present, placement_in, pods_on
from cpuaudit.gate.workloads import Owned, WorkloadIndex
from cpuaudit.model.comparison import Comparison
from cpuaudit.model.faults import stable_id
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import (
    ContainerResult,
    FailOn,
    Finding,
    Host,
    Member,
    Report,
    RuleRun,
)
from cpuaudit.rules import CHANGE_RULES, MAIN_RULE
from cpuaudit.rules.changes import placement_of
from cpuaudit.rules.describe import failed_host
from cpuaudit.rules.rule import ChangeRule, Placement
from cpuaudit.rules.verdict import decide
from cpuaudit.text import distinct, listing

InScope = Callable[["str | None", "str | None"], bool]  # by namespace and workload
NOT_SCANNED = "in the baseline, but not scanned now"
_CHANGE_RULE_NAMES = {rule.name for rule in CHANGE_RULES}


class Criteria(NamedTuple):
    """What fails the gate."""

    fail_on: FailOn
    in_scope: InScope
    policy: Policy | None


class Release(NamedTuple):
    """What the release of cpuaudit that made a result could see. Its fields are the Report's."""

    version: str
    rules: list[str] | None
    narrower_rules: tuple[str, ...]
    lists_members: bool

    @staticmethod
    def of(report: Report) -> Release:
        return Release(report.version, report.rules, report.narrower_rules, report.lists_members)


class Earlier(NamedTuple):
    """One host of the baseline, under its system's present name."""

    host: Host
    now: Host | None  # the same host in the new result
    release: Release


def refuse_if_empty(before: Report) -> None:
    """Refuse a baseline against which every finding would look new, and every loss would go unseen."""
    if not any(host.status == "audited" or host.judged for host in before.hosts):
        causes = (cause for host in before.hosts for cause in (*host.gaps, host.not_applicable_because) if cause)
        raise UsageError(f"cannot use the baseline, which judged nothing: {next(causes, 'it has no host')}")


def compare(before: Report | None, after: Report, criteria: Criteria) -> Report:
    """Compare a result with an earlier one, or with nothing."""
    if after.plan or (before and before.plan):
        raise UsageError("a plan shows hosts as they would be, so it cannot be compared; save a `cpuaudit scan`")
    if before and not before.covers_the_same_as(after):
        raise UsageError(
            "the baseline and the result cover different namespaces or faults; "
            "save both with the same -n and --fault, or with neither"
        )
    after = decide(as_scanned(after), criteria.policy)
    if before is None:
        return compare_hosts(None, [], after, criteria, Present([]))
    name = ", ".join(distinct(host.source for host in before.hosts))
    if after.systems:
        before = replace(before, hosts=[host for host in before.hosts if host.system_or_label in after.systems])
    earlier = [Earlier(old, now, Release.of(before)) for old, now in pair_hosts(as_scanned(before), after)]
    return compare_hosts(name, earlier, after, criteria, Present(after.hosts))


def compare_hosts(
    name: str | None, earlier: list[Earlier], after: Report, criteria: Criteria, present: Present
) -> Report:
    """Mark each finding of `after` as new or unchanged, and add those that only the baseline has.

    New findings fail. So do old ones that are in scope: running a pipeline again must not turn it green.
    """
    pairs, in_scope = [(each.host, each.now) for each in earlier], criteria.in_scope
    hosts = _marked_hosts(after.hosts, _Baseline(earlier), in_scope)
    unproved, baseline_of = [], {}
    for old, now in pairs:
        shown = hosts[id(now)] if now else hosts.setdefault(id(old), _absent(old, after))
        baseline_of[id(shown)] = old
        for finding in present.lacking(old, now):
            change = present.change_of(finding, old, now or shown)
            shown.findings.append(replace(finding, change=change, fails=False))
            if change == "removed" and _needs_proof(finding, old, in_scope):
                unproved.append(f"{finding.namespace}/{finding.workload}")

    compared = replace(
        after,
        hosts=spread.with_faults_before(_without_silent_systems(list(hosts.values()), pairs), baseline_of),
        problems=[*after.problems, *_about_removed(unproved)],
        notes=[*after.notes, *pairing.doubts(pairs), *_about_releases(earlier, after)],
        fail_on=criteria.fail_on,
        comparison=_comparison(name, pairs, after),
    )
    return decide(compared, criteria.policy)


def _marked_hosts(hosts: list[Host], baseline: _Baseline, in_scope: InScope) -> dict[int, Host]:
    """Return each host with its findings marked, by the `id` of the host as it was given."""
    marked = {}
    for host in hosts:
        findings = [_marked(each, host, baseline, in_scope) for each in (*host.findings, *baseline.changes_on(host))]
        marked[id(host)] = replace(host, findings=findings, rule_runs=baseline.with_change_rules(host))
    return marked


def _marked(finding: Finding, host: Host, baseline: _Baseline, in_scope: InScope) -> Finding:
    """Mark a present finding as new or unchanged, and as one that can fail or not. `decide` has the last word."""
    is_new = finding.rule in _CHANGE_RULE_NAMES or baseline.lacks(host, finding)
    subjects: tuple[Owned, ...] = (finding, *finding.members, *finding.victims)
    is_in_scope = any(in_scope(each.namespace, each.workload) for each in subjects)
    counts = is_new or finding.is_outage or (is_in_scope and baseline.could_have_found(host, finding))
    return replace(finding, change="new" if is_new else "unchanged", fails=counts)


def _needs_proof(finding: Finding, old: Host, in_scope: InScope) -> bool:
    """Return whether a finding was a fault of a running pod that the rollout is about."""
    if not finding.is_open or not in_scope(finding.namespace, finding.workload):
        return False
    return any((pod[0].namespace, pod[0].pod) == (finding.namespace, finding.pod) for pod in pods_on(old))


def _about_removed(workloads: list[str]) -> Iterator[str]:
    if workloads:
        yield (
            f"no pod of {listing(workloads)} runs now, so nothing shows that the baseline's fault is fixed; "
            "if it was removed on purpose, take a new baseline"
        )


def _about_releases(earlier: list[Earlier], after: Report) -> Iterator[str]:
    narrower = (each.release for each in earlier if not set(each.release.narrower_rules) <= set(after.narrower_rules))
    if release := next(narrower, None):
        yield (
            f"cpuaudit {release.version} saved the baseline, and read less than this release does, so a difference "
            "may be in what was seen; take a new baseline"
        )


def _without_silent_systems(hosts: list[Host], pairs: list[Pair]) -> list[Host]:
    """Drop the row for a system that did not answer, if the baseline's hosts of that system are shown instead."""
    known_systems = {old.system for old, now in pairs if now is None} - {None}
    return [host for host in hosts if host.name or host.was_read or host.system not in known_systems]


def _comparison(name: str | None, pairs: list[Pair], after: Report) -> Comparison:
    moves = differences.of_pools([old for old, _ in pairs], after.hosts)
    changed = [*differences.of_hosts(pairs), *(difference for difference, _ in moves)]
    moved_on = {difference.subject: labels for difference, labels in moves}
    taken_at = min(filter(None, (old.taken_at for old, _ in pairs)), default=None)
    return Comparison(name, changed, None, taken_at, moved_on=moved_on)


def as_scanned(report: Report) -> Report:
    """Return a result without the findings that an earlier `check` added to it."""
    return replace(report, hosts=list(map(_with_own_findings, report.hosts)))


def was_not_tried(host: Host) -> bool:
    """Return whether a host is in a result only because the baseline has it."""
    return host.gaps == [NOT_SCANNED]


def is_of_the_scan(finding: Finding) -> bool:
    return finding.present and finding.rule not in _CHANGE_RULE_NAMES


def _with_own_findings(host: Host) -> Host:
    findings = list(filter(is_of_the_scan, host.findings))
    return host if len(findings) == len(host.findings) else replace(host, findings=findings)


class _Baseline:
    """What the baseline had: its findings, its workloads and its rules."""

    def __init__(self, earlier: list[Earlier]) -> None:
        hosts = [replace(old, name=now.name) if now and now.was_read else old for old, now, _ in earlier]
        self._releases = {host.system: each.release for host, each in zip(hosts, earlier)}
        self._findings = FindingIndex(hosts)
        self._hosts = {(host.system, host.name): host for host in hosts}
        self._placements: WorkloadIndex[Placement] = WorkloadIndex()
        for host in hosts:
            for pod in pods_on(host):
                self._placements.add(host.system, pod[0], placement_of(host, pod))

    def could_have_found(self, host: Host, finding: Finding) -> bool:
        """Whether the baseline's release would have reported this, had it been there."""
        release = self._releases.get(host.system)
        if release is None:
            return True
        if release.rules is not None and finding.rule not in release.rules:
            return False
        old = self._hosts.get((host.system, host.name))
        if old is None or finding.rule not in release.narrower_rules:
            return True
        if not finding.pod:
            return (old.cpus.platform, old.cpus.shared) != (host.cpus.platform, host.cpus.shared)
        was_reported = self._findings.same_subject(host, finding)
        return bool(was_reported) or placement_in(old, finding) != placement_in(host, finding)

    def lacks(self, host: Host, finding: Finding) -> bool:
        """Return whether a finding is new: it was not there, is worse, has lost its waiver, or covers more."""
        if not self.could_have_found(host, finding):
            # Upgrading cpuaudit must not turn a pipeline red.
            subjects: list[Owned] = [finding, *finding.members]
            return not all(self._had_workload(host, each) for each in subjects if each.namespace)
        if not all(self._had_member(host, finding, member) for member in finding.members):
            return True
        earlier = self._findings.same_subject(host, finding)
        is_a_new_host = (host.system, host.name) not in self._hosts
        if not finding.pod and (finding.members or (is_a_new_host and finding.severity != "error")):
            earlier = self._findings.on_any_host(finding)
        return not any(each.covers(finding) for each in earlier)

    def _had_member(self, host: Host, finding: Finding, member: Member) -> bool:
        release = self._releases.get(host.system)
        if release is None or release.lists_members:
            return any(each.covers(finding) for each in self._findings.same_member(host, finding, member))
        return member.namespace is None or self._had_workload(host, member)

    def _had_workload(self, host: Host, owned: Owned) -> bool:
        return bool(self._placements.find(host.system, owned))

    def with_change_rules(self, host: Host) -> dict[str, RuleRun] | None:
        """Return a host's record of rule runs, with those of the rules that compare it with the baseline."""
        if host.rule_runs is None:
            return None
        # They go by where the containers are, so they have seen as much as the main rule has.
        run = host.run_of(MAIN_RULE.name)
        if host.system not in self._releases:
            run = RuleRun("skipped", "there is no baseline for this system")
        return {**host.rule_runs, **dict.fromkeys(sorted(_CHANGE_RULE_NAMES), run)}

    def changes_on(self, host: Host) -> Iterator[Finding]:
        """The findings of the rules that compare a workload with what it was."""
        if host.system not in self._releases:
            return
        for pod in pods_on(host):
            before = self._placements.find(host.system, pod[0])
            for rule in CHANGE_RULES:
                for container, message in rule.check(host, pod, before):
                    yield _change_finding(rule, container, message)


def _change_finding(rule: ChangeRule, container: ContainerResult, message: str) -> Finding:
    return Finding(
        id=stable_id(rule.name, container.namespace, container.workload, container.workload_kind, container.container),
        rule=rule.name,
        severity=rule.severity,
        fails=False,
        waiver=None,
        namespace=container.namespace,
        workload=container.workload,
        workload_kind=container.workload_kind,
        pod=container.pod,
        container=container.container,
        container_id=container.id,
        cpus=container.cpus,
        message=message,
        remedy=rule.remedy,
        evidence=[],
        witness=None,
        fix=rule.remedy,
        workload_guessed=container.workload_guessed,
    )


def _absent(old: Host, after: Report) -> Host:
    """Make the result for a host that is in the baseline and was not scanned now."""
    nodes = (after.api_nodes or {}).get(old.system or "")
    if nodes is not None and old.node_name and old.node_name not in nodes:
        left = failed_host(old.name, old.source, "in the baseline, but the API no longer lists it", old.system)
        return replace(left, status="gone")
    absent = failed_host(old.name, old.source, NOT_SCANNED, old.system)
    for system in after.hosts:
        if old.system and system.system == old.system and not system.name and not system.was_read:
            status, cause = system.status, f"{absent.gaps[0]}: {system.gaps[0]}"
            return replace(
                absent, status=status, gaps=[cause], unreachable=system.unreachable, taken_at=system.taken_at
            )
    return absent
