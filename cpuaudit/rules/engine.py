"""Runs the rules over one host."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from cpuaudit.model.facts import Gap
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Skipped
from cpuaudit.node import Node, build_node, coverage
from cpuaudit.parsers.kube import Cluster
from cpuaudit.rules import HOST_RULES
from cpuaudit.rules.fault import Fault
from cpuaudit.rules.rule import Rule
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judgement:
    """What the rules made of one Node."""

    node: Node
    faults: list[tuple[Rule, Fault]]
    skipped: list[Skipped]
    gaps: list[Gap]  # what the rules that ran had to leave unjudged
    unconfirmed: list[tuple[Rule, Fault]]  # transient faults that the earlier sample did not have

    @property
    def wants_rotated_logs(self) -> bool:
        """Whether to read the rotated logs. They are slow, so only when a name or a log line is missing."""
        node = self.node
        if coverage.why_not_applicable(node):
            return False
        has_only_the_log = not (node.state or node.index.has_cgroups or node.parsed.table)
        lacks_a_name = any(each.namespace is None and each.state != "exited" for each in node.containers)
        lacks_a_line = any(fault.lacks_log_line for _, fault in self.faults)
        return has_only_the_log or lacks_a_name or lacks_a_line or not node.platform

    @property
    def wants_second_sample(self) -> bool:
        """Whether to read the host again, because kubelet may be about to correct something."""
        just_started = self.node.index.processes and (
            coverage.unmasked(self.node) or coverage.without_cgroup(self.node)
        )
        return bool(just_started) or any(fault.transient for _, fault in self.faults)


def judge(
    capture: Capture, policy: Policy, cluster: Cluster | None = None, earlier: Judgement | None = None
) -> Judgement:
    """Judge a Capture. Its rotated logs are used only if they are wanted, so that a full capture and a scan agree."""
    if capture.earlier:
        earlier = judge(capture.earlier, policy, cluster)
    earlier_node = earlier.node if earlier else None
    judgement = run_rules(build_node(capture, policy, cluster, earlier=earlier_node), earlier)
    if capture.of(Kind.ROTATED_LOG) and judgement.wants_rotated_logs:
        return run_rules(build_node(capture, policy, cluster, earlier=earlier_node, with_rotated_logs=True), earlier)
    return judgement


def run_rules(node: Node, earlier: Judgement | None = None) -> Judgement:
    """Run every rule whose needs are met. With two samples, a transient fault counts only if both have it."""
    seen_before = (
        {_subject(rule, fault) for rule, fault in (*earlier.faults, *earlier.unconfirmed)} if earlier else None
    )
    not_applicable = coverage.why_not_applicable(node)
    judgement = Judgement(node, [], [], [], [])
    for rule in HOST_RULES:
        reason = not_applicable if not_applicable and rule.needs_platform_split else rule.why_skipped(node)
        if reason:
            log.debug("%s: skipped %s: %s", node.name, rule.name, reason)
            judgement.skipped.append(Skipped(rule.name, reason))
            continue
        for found in rule.check(node):
            if isinstance(found, Gap):
                judgement.gaps.append(found)
            elif cut := _cut_file_behind(node, found):
                judgement.gaps.append(Gap(f"{cut} may be cut short; if it is whole, {found.message}"))
            elif found.transient and seen_before is not None and _subject(rule, found) not in seen_before:
                log.debug("%s: dropped %s, which only one sample has: %s", node.name, rule.name, found.message)
                judgement.unconfirmed.append((rule, found))
            else:
                judgement.faults.append((rule, found))
    return judgement


def _cut_file_behind(node: Node, fault: Fault) -> str | None:
    """Return the settings file behind this fault, if that file may have been cut short."""
    if not fault.rests_on_settings:
        return None
    return next((quote.file for quote in fault.evidence if node.capture.may_be_cut(quote)), None)


def _subject(rule: Rule, fault: Fault) -> tuple[str | None, ...]:
    container = fault.container
    return (rule.name, container.pod_key or container.id, container.name) if container else (rule.name,)
