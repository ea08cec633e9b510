"""Judges a planned host by a scan's rules, and keeps the findings that the change would bring."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from cpuaudit.model.facts import Evidence, Gap
from cpuaudit.model.plan import UNSCHEDULABLE, PlannedPod
from cpuaudit.model.report import Host, RuleRun
from cpuaudit.node import Node, reasons
from cpuaudit.planning import advice
from cpuaudit.planning.host import Arrival, PlannedHost
from cpuaudit.planning.pods import is_unpinned, planned_pod
from cpuaudit.remedies import requests
from cpuaudit.remedies.cause import Cause
from cpuaudit.rules import MAIN_RULE, inputs
from cpuaudit.rules.admission import admission_refused
from cpuaudit.rules.changes import lost_pinning
from cpuaudit.rules.describe import describe
from cpuaudit.rules.engine import run_rules
from cpuaudit.rules.rule import Rule
from cpuaudit.rules.startup import kubelet_will_not_restart
from cpuaudit.rules.symptom import Symptom
from cpuaudit.text import listing

_Found = tuple[Rule, Symptom]


def judged(host: PlannedHost, namespaces: Mapping[str, Evidence]) -> Host:
    """Return a host's result as it would be. `namespaces` says where the manifests define each."""
    pods = [planned_pod(host, each) for each in host.arrivals]
    node, gaps = host.as_it_would_be(), list(_gaps(host.arrivals))
    node = replace(node, gaps=(*node.gaps, *gaps))
    judgement = run_rules(node)
    found = [
        *(_with_true_cause(node, *each) for each in _new(judgement.symptoms, host)),
        *(each for arrival, pod in zip(host.arrivals, pods) for each in _about_arrival(node, arrival, pod)),
    ]
    symptoms = advice.with_advice(host, node, [symptom for _, symptom in found], namespaces)
    runs = _runs(node, judgement.runs)
    planned = describe(replace(judgement, symptoms=list(zip((rule for rule, _ in found), symptoms)), runs=runs))
    if host.has_unknown_pool:
        planned = replace(planned, cpus=replace(planned.cpus, shared=None, exclusive=None, free=None))
    return replace(
        planned,
        # Even a host with no platform split can refuse a pod, so an unknown answer there counts too.
        status="partial" if any(gap.vital for gap in gaps) else planned.status,
        findings=[replace(each, change="new", remedy=each.fix, eviction_helps=False) for each in planned.findings],
        planned=pods,
        cpus_before=host.cpus_before,
        policy_before=host.policy_before,
        restart=host.restart,
    )


def _runs(node: Node, runs: dict[str, RuleRun]) -> dict[str, RuleRun]:
    """Say how much of each rule was checked. No plan has the kernel's evidence, so that is no shortfall."""
    of_the_kernel = {RuleRun("partial", each.why_missing(node)) for each in (inputs.MASKS, inputs.ROOT_CGROUP)}
    runs = {rule: RuleRun("full") if run in of_the_kernel else run for rule, run in runs.items()}
    # The plan itself checks these two, for each pod that it places.
    return runs | {rule.name: runs[MAIN_RULE.name] for rule in (admission_refused, lost_pinning)}


def _gaps(arrivals: list[Arrival]) -> Iterator[Gap]:
    """Yield a gap for each reason why an answer is unknown, or could be a refusal instead."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for arrival in arrivals:
        admission = arrival.admission
        doubts = [("uncertain", doubt.text) for doubt in admission.doubts if doubt.vital]
        for key in [("unknown", admission.why_unknown)] if admission.why_unknown else doubts:
            subject = arrival.hosted.subject
            name = f"{subject.namespace}/{subject.workload.name}" if subject.workload else "an unnamed pod"
            subjects.setdefault(key, []).append(name)
    for (word, why), names in subjects.items():
        yield Gap(f"the answer for {listing(names, 3)} is {word}: {why}")


def _new(found: Sequence[_Found], host: PlannedHost) -> list[_Found]:
    """Drop the symptoms that the host has without the change. Those of a manifest's pods are always new."""

    def key(rule: Rule, symptom: Symptom) -> Hashable:
        container = symptom.container
        subject = (container.pod_key or container.id, container.name) if container else symptom.cause.name
        return rule.name, symptom.severity, subject

    known = {key(*each) for each in run_rules(host.as_it_was()).symptoms} if found else set()
    return [each for each in found if key(*each) not in known]


def _with_true_cause(node: Node, rule: Rule, symptom: Symptom) -> _Found:
    """On a real host, an empty pool suggests a damaged state file. Here the pods are known to have taken it."""
    if rule is kubelet_will_not_restart and node.pool and not node.pool.value:
        return rule, replace(symptom, cause=requests.pool_exhausted)
    return rule, symptom


def _about_arrival(node: Node, arrival: Arrival, pod: PlannedPod) -> Iterator[_Found]:
    """Yield what no rule about a host alone could tell: a refusal, an update that stalls, and a lost pinning."""
    refusal, hosted = arrival.admission.refusal, arrival.hosted

    def about(name: str | None, cause: Cause, message: str, title: str | None = None) -> Symptom:
        container = hosted.container(name or hosted.subject.name) or hosted.subject
        evidence = [arrival.manifest.place] if arrival.manifest else []
        cause = cause.about_workload_of(container)
        return Symptom(cause, message, evidence, container=container, rests_on=(inputs.ASSIGNMENTS,), title=title)

    if refusal:
        found = about(None, advice.NO_NODE, f"it is Unschedulable: {refusal.why}", "Pods would find no node")
        if refusal.reason != UNSCHEDULABLE:
            message = f"kubelet would refuse it with {refusal.reason}: {refusal.why}"
            found = about(refusal.container, requests.refused, message, "Kubelet would refuse pods")
        yield admission_refused, replace(found, severity="error")
    if arrival.stalls_rollout:
        message = f"the old pod and the new need room at once, and there is none: {arrival.stalls_rollout}"
        yield admission_refused, about(None, advice.NO_ROOM_TO_ROLL, message, "The rolling update would never finish")
    if pod.outcome == "unpinned":
        for name in [each.name for each in pod.containers if is_unpinned(each)] or [None]:
            found = about(name, advice.UNPINNED, "it has CPUs of its own, and would have none")
            why = reasons.why(node, found.container or hosted.subject)
            yield lost_pinning, replace(found, message=f"{found.message} ({why})")
