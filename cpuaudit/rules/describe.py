"""Turns a Judgement into the Host that reports show, with its status."""

from __future__ import annotations

import hashlib
import sys

from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.model.report import (
    ContainerResult,
    Cpus,
    Finding,
    Host,
    Member,
    NumaNode,
    Status,
)
from cpuaudit.node import Node, coverage, pasted, reasons
from cpuaudit.parsers import workload
from cpuaudit.rules import RULE_ORDER
from cpuaudit.rules.engine import Judgement
from cpuaudit.rules.fault import Fault, eviction_advice
from cpuaudit.rules.rule import Rule

_RELEASE_KEYS = ("sw_version", "build_id", "build_date", "system_type", "system_mode", "nodetype", "subfunction")


def describe(judgement: Judgement) -> Host:
    node, capture = judgement.node, judgement.node.capture
    not_applicable = coverage.why_not_applicable(node)
    if not coverage.has_kubelet(node) and node.distribution.runs_kubelet:
        causes = [gap.text for gap in node.gaps if gap.vital]
        no_kubelet = (
            "no sign of a kubelet: no state file, configuration, log lines or pod cgroups; check the target and --root"
        )
        return failed_host(node.name, capture.source, (causes or [no_kubelet])[0], capture.system)
    gaps = [*node.gaps, *judgement.gaps] if not_applicable else [*node.gaps, *coverage.gaps(node), *judgement.gaps]
    evidence_lost = any(gap.vital and not gap.names_only for gap in gaps)
    status: Status = "partial" if any(gap.vital for gap in gaps) else "audited"
    if not_applicable and not any(missing.kind is None for missing in capture.missing):
        status = "not-applicable"
    times = node.parsed.cpu_times
    checksum = node.state.checksum if node.state else None
    return Host(
        name=node.name,
        system=capture.system,
        source=capture.source,
        status=status,
        cpu_manager_policy=node.cpu_manager_policy,
        cpus=_cpus(node),
        containers=[_container(node, container) for container in node.containers],
        findings=_busiest_first([_finding(node, rule, fault) for rule, fault in judgement.faults]),
        skipped=judgement.skipped,
        gaps=list(dict.fromkeys(gap.text for gap in sorted(gaps, key=lambda gap: not gap.vital))),
        notes=[*node.notes, *([not_applicable] if not_applicable else [])],
        evidence_lost=evidence_lost and status == "partial",
        policy_options=sorted(node.kubelet.options or ()),
        platform_source=node.platform_source.value if node.platform_source else None,
        checksum_valid=value_of(checksum),
        kubelet_version=node.kubelet_version,
        node_name=node.api.node_name,
        release={key: value for key in _RELEASE_KEYS if (value := node.parsed.settings.get(key))},
        numa=[
            NumaNode(number, cpus, [core for core in node.topology.cores if core <= cpus])
            for number, cpus in node.topology.numa.items()
        ],
        witnesses=node.evidence_types(),
        method=capture.method.value,
        taken_at=capture.taken_at,
        not_applicable_because=not_applicable,
        busy_percent={str(cpu): round(100 * each.busy / each.total) for cpu, each in times.items() if each.total}
        or None,
        follow_up=pasted.FOLLOW_UP if status == "partial" and not capture.is_live else (),
    )


def _busiest_first(findings: list[Finding]) -> list[Finding]:
    """Within each rule, the containers that have used the most CPU time come first."""
    return sorted(findings, key=lambda finding: (RULE_ORDER[finding.rule], -(finding.cpu_seconds or 0)))


def failed_host(name: str | None, source: str, cause: str, system: str | None = None) -> Host:
    return Host(name, system, source, "failed", gaps=[cause], evidence_lost=True)


def _cpus(node: Node) -> Cpus:
    pool, reserved, platform = value_of(node.pool), value_of(node.kubelet.reserved), value_of(node.platform)
    exclusive = CpuSet.union(value_of(each.assigned) for each in node.pinned if each.pool == "exclusive")
    return Cpus(
        platform=platform,
        reserved=reserved,
        shared=pool,
        isolated=value_of(node.topology.isolated),
        online=node.online,
        exclusive=exclusive if pool is not None and node.can_tell_exclusive else None,
        free=node.free,
        isolated_granted=CpuSet.union(map(node.granted_isolated, node.containers)) if node.parsed.devices else None,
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
        cpus=None if container.state == "exited" else node.runs_on(container),
        pool=container.pool,
        qos=container.qos,
        shares=container.shares,
        why=sys.intern(reasons.why(node, container)),
        workload_guessed=bool(container.workload and container.workload.is_guess),
        cpu_seconds=_rounded(node.seconds_used(container)),
        placed_at=value_of(container.logged),
    )


def _finding(node: Node, rule: Rule, fault: Fault) -> Finding:
    container = fault.container or Container()
    owner, fix = container.workload, fault.remedy or rule.remedy
    return Finding(
        id=_finding_id(node, rule.name, container),
        rule=rule.name,
        severity=node.policy.severity.get(rule.name) or fault.severity or rule.severity,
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
        remedy=sys.intern("\n".join((fix, *eviction_advice(fault)))),
        evidence=fault.evidence,
        witness=fault.rests_on,
        fix=fix,
        title=fault.title,
        members=(*map(_member, fault.members), *map(Member, fault.intruders)),
        cpu_seconds=_rounded(node.seconds_used(container)) if rule.pod_headline else None,
        victims=tuple(map(_member, fault.victims)),
        workload_guessed=bool(owner and owner.is_guess),
        eviction_helps=fault.eviction_helps,
    )


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 2)


def _member(container: Container) -> Member:
    name, kind, is_guess = container.workload or (None, None, False)
    return Member(str(container), container.namespace, name, kind, is_guess, container.pod, container.name)


def _finding_id(node: Node, rule: str, container: Container) -> str:
    if container.pod and container.workload:
        # The name's shape comes first, so that the ID is the same with and without the API.
        shape = workload.from_name(container.pod, container.pod_uid, node.api.node_name or node.name)
        owner = container.workload if shape.kind == "Pod" else shape
        return finding_id(rule, container.namespace, owner.name, owner.kind, container.name)
    return finding_id(rule, node.capture.system, node.name, container.name)


def finding_id(*parts: str | None) -> str:
    return hashlib.sha256("\0".join(part or "" for part in parts).encode(errors="replace")).hexdigest()[:12]
