"""Turns a Judgement into the Host that reports show, with its status."""

from __future__ import annotations

import sys
from typing import get_args

from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import EvidenceType, Gap, value_of
from cpuaudit.model.faults import Remedy, stable_id
from cpuaudit.model.report import (
    ContainerResult,
    Cpus,
    Finding,
    Host,
    Member,
    NumaNode,
    RuleRun,
    Skipped,
    Status,
)
from cpuaudit.node import Node, coverage, reasons
from cpuaudit.parsers import workload
from cpuaudit.remedies import eviction, pods
from cpuaudit.remedies.cause import Cause, Scene
from cpuaudit.rules import RULE_ORDER, inputs
from cpuaudit.rules.engine import Judgement
from cpuaudit.rules.rule import Rule
from cpuaudit.rules.symptom import Symptom
from cpuaudit.sources import follow_up

_RELEASE_KEYS = ("sw_version", "build_id", "build_date", "system_type", "system_mode", "nodetype", "subfunction")
_NO_KUBELET = (
    "no sign of a kubelet: no state file, configuration, log lines or pod cgroups; check the target and --root"
)
_WITNESS_NAMED = {name: name for name in get_args(EvidenceType)}


def describe(judgement: Judgement) -> Host:
    node, capture = judgement.node, judgement.node.capture
    if node.distribution.runs_kubelet and not coverage.has_kubelet(node):
        cause = next((gap.text for gap in node.gaps if gap.vital), _NO_KUBELET)
        return failed_host(node.name, capture.source, cause, capture.system)
    not_applicable, gaps = coverage.why_not_applicable(node), judgement.gaps
    status, remedies = _status(judgement), _remedies(judgement)
    return Host(
        name=node.name,
        system=capture.system,
        source=capture.source,
        status=status,
        cpu_manager_policy=node.cpu_manager_policy,
        cpus=cpus_of(node),
        containers=[_container(node, container) for container in node.containers],
        findings=_busiest_first(
            [_finding(judgement, rule, each, remedies[each.cause]) for rule, each in judgement.symptoms]
        ),
        skipped=_skipped(judgement.runs),
        gaps=_vital_first(gaps),
        notes=[*node.notes, *filter(None, [not_applicable])],
        evidence_lost=status == "partial" and any(gap.vital and not gap.names_only for gap in gaps),
        policy_options=sorted(node.kubelet.options or ()),
        platform_source=node.platform_source.value if node.platform_source else None,
        checksum_valid=value_of(node.state.checksum) if node.state else None,
        kubelet_version=node.kubelet_version,
        node_name=node.api.node_name,
        release=_release(node),
        numa=_numa_nodes(node),
        witnesses=[_WITNESS_NAMED[each.name] for each in inputs.WITNESSES if each in judgement.inputs],
        method=capture.method.value,
        taken_at=capture.taken_at,
        not_applicable_because=not_applicable,
        busy_percent=_busy_percent(node),
        follow_up=follow_up.commands(capture) if status == "partial" and not capture.is_live else (),
        rule_runs=judgement.runs,
        inputs=tuple(sorted(each.name for each in judgement.inputs)),
        pending_pods=tuple(_member(Container.of(pod, None)) for pod in node.api.pending_pods),
        remedies=tuple(remedies.values()),
    )


def _remedies(judgement: Judgement) -> dict[Cause, Remedy]:
    """Work out one remedy for each cause, from all the symptoms that it has on this host."""
    by_cause: dict[Cause, list[Symptom]] = {}
    for _, symptom in judgement.symptoms:
        by_cause.setdefault(symptom.cause, []).append(symptom)
    remedies = {}
    for cause, symptoms in by_cause.items():
        scene = Scene(
            judgement.node,
            cause.subject,
            [container for each in symptoms for container in (each.container, *each.members) if container],
            CpuSet.union(each.cpus for each in symptoms),
            [process for each in symptoms for process in each.processes],
            [interrupt for each in symptoms for interrupt in each.interrupts],
        )
        remedies[cause] = cause.remedy(scene)
    return remedies


def _status(judgement: Judgement) -> Status:
    node = judgement.node
    may_have_lost_anything = any(missing.kind is None for missing in node.capture.missing)
    if coverage.why_not_applicable(node) and not may_have_lost_anything:
        return "not-applicable"
    return "partial" if any(gap.vital for gap in judgement.gaps) else "audited"


def _skipped(runs: dict[str, RuleRun]) -> list[Skipped]:
    return [
        Skipped(rule, run.reason or "") for rule, run in runs.items() if run.outcome in ("skipped", "not-applicable")
    ]


def _vital_first(gaps: list[Gap]) -> list[str]:
    return list(dict.fromkeys(gap.text for gap in sorted(gaps, key=lambda gap: not gap.vital)))


def _release(node: Node) -> dict[str, str]:
    return {key: value for key in _RELEASE_KEYS if (value := node.parsed.settings.get(key))}


def _numa_nodes(node: Node) -> list[NumaNode]:
    cores = node.topology.cores
    return [
        NumaNode(number, cpus, [core for core in cores if core <= cpus]) for number, cpus in node.topology.numa.items()
    ]


def _busy_percent(node: Node) -> dict[str, int] | None:
    times = node.parsed.cpu_times
    return {str(cpu): round(100 * each.busy / each.total) for cpu, each in times.items() if each.total} or None


def _busiest_first(findings: list[Finding]) -> list[Finding]:
    """Within each rule, the containers that have used the most CPU time come first."""
    return sorted(findings, key=lambda finding: (RULE_ORDER[finding.rule], -(finding.cpu_seconds or 0)))


def failed_host(name: str | None, source: str, cause: str, system: str | None = None) -> Host:
    return Host(name, system, source, "failed", gaps=[cause], evidence_lost=True)


def cpus_of(node: Node) -> Cpus:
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


def _finding(judgement: Judgement, rule: Rule, symptom: Symptom, remedy: Remedy) -> Finding:
    node, container = judgement.node, symptom.container or Container()
    owner, fix = container.workload, sys.intern(" ".join((f"{remedy.title}.", *(step.text for step in remedy.steps))))
    eviction_helps = symptom.eviction_helps and pods.is_replaced(node, container)
    return Finding(
        id=_finding_id(node, rule.name, container),
        rule=rule.name,
        severity=symptom.severity or rule.severity,
        fails=False,
        waiver=None,
        namespace=container.namespace,
        workload=owner.name if owner else None,
        workload_kind=owner.kind if owner else None,
        pod=container.pod,
        container=container.name,
        container_id=container.id,
        cpus=symptom.cpus,
        message=symptom.message,
        remedy=sys.intern("\n".join((fix, *eviction.advice(node, symptom.container, symptom.eviction_helps)))),
        evidence=symptom.evidence,
        witness=_WITNESS_NAMED.get(symptom.rests_on[0].name) if symptom.rests_on else None,
        rests_on=judgement.rests_on(rule, symptom),
        fix=fix,
        title=symptom.title,
        is_outage=symptom.is_outage,
        members=(*map(_member, symptom.members), *map(Member, symptom.intruders)),
        cpu_seconds=_rounded(node.seconds_used(container)) if rule.shown.on_platform else None,
        victims=tuple(map(_member, symptom.victims)),
        workload_guessed=bool(owner and owner.is_guess),
        eviction_helps=eviction_helps,
        fault=remedy.fault,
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
        return stable_id(rule, container.namespace, owner.name, owner.kind, container.name)
    return stable_id(rule, node.capture.system, node.name, container.name)
