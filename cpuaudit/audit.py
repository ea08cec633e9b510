"""Judges Captures: runs the checks, applies the policy, and says how far the result can be trusted."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cpuaudit.capture import Capture, Kind
from cpuaudit.checks import CHECKS, placement
from cpuaudit.checks.fault import Fault, eviction_advice
from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import Container, Gap, value_of
from cpuaudit.node import Node, coverage, reasons
from cpuaudit.parsers import workload
from cpuaudit.parsers.kube import Cluster
from cpuaudit.policy import Policy, Waiver
from cpuaudit.result import (
    SCHEMA,
    ContainerResult,
    Cpus,
    FailOn,
    Finding,
    Host,
    NumaNode,
    Report,
    Skipped,
    Status,
    WaiverResult,
    reaches,
    verdict_of,
)
from cpuaudit.rules import RULES
from cpuaudit.text import count, verb

_RELEASE_KEYS = ("sw_version", "build_id", "build_date", "system_type", "system_mode", "nodetype", "subfunction")


@dataclass
class Judgement:
    node: Node
    faults: list[tuple[str, Fault]]
    skipped: list[Skipped]

    @property
    def wants_rotated_logs(self) -> bool:
        """They are most of a scan's cost, and only a missing name, list or quotation needs them."""
        node = self.node
        unnamed = any(each.namespace is None and each.state != "exited" for each in node.containers)
        unquoted = any(
            fault.container and fault.container.pool == "platform" and not fault.container.logged
            for rule, fault in self.faults
            if rule == "workload-on-platform"
        )
        has_books = node.state or node.census.saw_kernel or node.witnesses.table
        return not coverage.why_not_applicable(node) and (unnamed or unquoted or not node.platform or not has_books)

    @property
    def wants_second_sample(self) -> bool:
        just_started = self.node.census.processes and coverage.unmasked(self.node)
        return bool(just_started) or any(fault.may_mend for _, fault in self.faults)


def judge(
    capture: Capture, policy: Policy, cluster: Cluster | None = None, earlier: Judgement | None = None
) -> Judgement:
    """Rotated logs are read only if they are wanted, so that a full capture and a scan agree."""
    earlier = judge(capture.earlier, policy, cluster) if capture.earlier else earlier
    judgement = _run_checks(Node(capture, policy, cluster, with_rotated_logs=False), earlier)
    if capture.of(Kind.ROTATED_LOG) and judgement.wants_rotated_logs:
        return _run_checks(Node(capture, policy, cluster, with_rotated_logs=True), earlier)
    return judgement


def _run_checks(node: Node, earlier: Judgement | None) -> Judgement:
    node.earlier = earlier.node if earlier else None
    seen_before = {_subject(rule, fault) for rule, fault in earlier.faults} if earlier else None
    not_applicable = coverage.why_not_applicable(node)
    judgement = Judgement(node, [], [])
    for rule, check in CHECKS.items():
        lacking = (not_applicable if RULES[rule].about_placement else None) or check.lacks(node)
        if lacking:
            judgement.skipped.append(Skipped(rule, lacking))
            continue
        for fault in check.run(node):
            # With two samples, a passing disagreement counts only if both have it.
            if not fault.may_mend or seen_before is None or _subject(rule, fault) in seen_before:
                judgement.faults.append((rule, fault))
    return judgement


def _subject(rule: str, fault: Fault) -> tuple[str | None, ...]:
    container = fault.container
    return (rule, container.pod_key or container.id, container.name) if container else (rule,)


def describe(judgement: Judgement) -> Host:
    node, capture = judgement.node, judgement.node.capture
    not_applicable = coverage.why_not_applicable(node)
    if not coverage.has_kubelet(node) and node.witnesses.setting("nodetype") != "storage":
        causes = [gap.text for gap in node.witnesses.gaps if gap.vital]
        no_kubelet = (
            "no sign of a kubelet: no state file, configuration, log lines or pod cgroups; check the target and --root"
        )
        return failed_host(node.name, capture.source, (causes or [no_kubelet])[0], capture.system)
    gaps = list(node.witnesses.gaps)
    gaps += () if not_applicable else coverage.gaps(node)
    evidence_lost = any(gap.vital for gap in gaps)
    if not not_applicable and (suspects := placement.unnamed_suspects(node)):
        gaps.append(Gap(f"{count(suspects, 'container')} on platform CPUs {verb(suspects, 'has', 'have')} no name"))
    status: Status = "partial" if any(gap.vital for gap in gaps) else "audited"
    if not_applicable and not any(missing.kind is None for missing in capture.missing):
        status = "not-applicable"
    checksum = node.state.checksum if node.state else None
    return Host(
        name=node.name,
        system=capture.system,
        source=capture.source,
        status=status,
        cpu_manager_policy=node.cpu_manager_policy,
        cpus=_cpus(node),
        containers=[_container(node, container) for container in node.containers],
        findings=[_finding(node, rule, fault) for rule, fault in judgement.faults],
        skipped=judgement.skipped,
        gaps=list(dict.fromkeys(gap.text for gap in sorted(gaps, key=lambda gap: not gap.vital))),
        notes=[*node.notes, *([not_applicable] if not_applicable else [])],
        evidence_lost=evidence_lost and status == "partial",
        policy_options=sorted(node.kubelet.options or ()),
        platform_source=node.platform_source,
        checksum_valid=value_of(checksum),
        kubelet_version=node.kubelet_version,
        node_name=node.api.node_name,
        release={key: value for key in _RELEASE_KEYS if (value := node.witnesses.setting(key))},
        numa=[
            NumaNode(number, cpus, [core for core in node.topology.cores if core <= cpus])
            for number, cpus in node.topology.numa.items()
        ],
        witnesses=node.witnesses_heard(),
        method=capture.method,
        taken_at=capture.taken_at,
    )


def failed_host(name: str | None, source: str, cause: str, system: str | None = None) -> Host:
    return Host(name, system, source, "failed", gaps=[cause], evidence_lost=True)


def _cpus(node: Node) -> Cpus:
    pool, reserved, platform = value_of(node.pool), value_of(node.kubelet.reserved), value_of(node.platform)
    exclusive = CpuSet.union(value_of(each.assigned) for each in node.pinned if each.pool == "exclusive")
    set_aside = reserved or platform
    return Cpus(
        platform=platform,
        reserved=reserved,
        shared=pool,
        isolated=value_of(node.topology.isolated),
        online=node.online,
        exclusive=exclusive if pool is not None and node.can_tell_exclusive else None,
        free=pool - (set_aside or NO_CPUS) if pool is not None and set_aside else None,
    )


def _container(node: Node, container: Container) -> ContainerResult:
    return ContainerResult(
        namespace=container.namespace,
        pod=container.pod,
        container=container.name,
        id=container.id,
        pod_uid=container.pod_uid,
        workload=container.workload.name if container.workload else None,
        workload_kind=container.workload.kind if container.workload else None,
        state=container.state,
        role=container.role,
        assigned=value_of(container.assigned),
        cgroup=value_of(container.cgroup),
        affinity=value_of(container.affinity),
        cpus=node.runs_on(container),
        pool=container.pool,
        qos=container.qos,
        shares=container.shares,
        why=reasons.why(node, container),
        placed_at=value_of(container.logged),
    )


def _finding(node: Node, rule: str, fault: Fault) -> Finding:
    container = fault.container or Container()
    owner = container.workload
    return Finding(
        id=_finding_id(node, rule, container),
        rule=rule,
        severity=node.policy.severity.get(rule) or fault.severity or RULES[rule].severity,
        fails=False,
        waiver=None,
        namespace=container.namespace,
        workload=owner.name if owner else None,
        workload_kind=owner.kind if owner else None,
        pod=container.pod,
        container=container.name,
        container_id=container.id,
        cpus=fault.cpus,
        message=fault.message,
        remedy=f"{fault.remedy or RULES[rule].remedy}\n{eviction_advice(fault)}",
        evidence=fault.evidence,
        witness=fault.witness,
    )


def _finding_id(node: Node, rule: str, container: Container) -> str:
    if container.pod and container.workload:
        # The name's shape comes first, so that the ID is the same with and without the API.
        shape = workload.from_name(container.pod, container.pod_uid, node.api.node_name or node.name)
        owner = container.workload if shape.kind == "Pod" else shape
        parts: Iterable[str | None] = (container.namespace, *owner, container.name)
    else:
        parts = (node.capture.system, node.name, container.name)
    return hashlib.sha256("\0".join(part or "" for part in (rule, *parts)).encode(errors="replace")).hexdigest()[:12]


def conclude(hosts: Iterable[Host], policy: Policy, fail_on: FailOn, problems: Iterable[str] = ()) -> Report:
    """Apply the waivers and the threshold, and give the verdict."""
    used: set[str] = set()

    def settle(host: Host, finding: Finding) -> Finding:
        matching = [waiver for waiver in policy.waivers if _covers(waiver, host, finding)]
        used.update(waiver.where for waiver in matching)
        waiver = next((each for each in matching if not each.expired), None)
        if waiver:
            return replace(finding, waiver=WaiverResult(waiver.reason, str(waiver.expires) if waiver.expires else None))
        return replace(finding, fails=reaches(finding.severity, fail_on))

    settled = [replace(host, findings=[settle(host, finding) for finding in host.findings]) for host in hosts]
    notes = [
        f"the waiver at {waiver.where} "
        + (f"expired on {waiver.expires}" if waiver.expired else "is unused: it matches no finding")
        for waiver in policy.waivers
        if waiver.expired or waiver.where not in used
    ]
    problems = list(problems)
    return Report(SCHEMA, verdict_of(settled, problems), settled, fail_on, problems, notes)


def _covers(waiver: Waiver, host: Host, finding: Finding) -> bool:
    return waiver.matches(
        rule=finding.rule,
        host=host.name,
        namespace=finding.namespace,
        workload=finding.workload,
        container=finding.container,
    )
