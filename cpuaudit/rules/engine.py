"""Runs the rules over one host."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from cpuaudit.model.facts import Gap
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import RuleRun
from cpuaudit.node import Node, build_node, coverage
from cpuaudit.parsers.kube import Cluster
from cpuaudit.rules import HOST_RULES, inputs
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import HostRule, Rule
from cpuaudit.rules.symptom import Symptom
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind

log = logging.getLogger(__name__)
_FULL = RuleRun("full")
_INPUTS = {*inputs.WITNESSES, *(each for rule in HOST_RULES for each in rule.inputs)}


@dataclass(frozen=True)
class Judgement:
    """What the rules made of one Node."""

    node: Node
    symptoms: Sequence[tuple[Rule, Symptom]]
    runs: dict[str, RuleRun]  # by rule
    inputs: set[Input]  # those that the host has
    gaps: list[Gap]  # the host's own, and what the rules had to leave unjudged
    unconfirmed: list[tuple[HostRule, Symptom]]  # transient symptoms that the earlier sample did not have

    def rests_on(self, rule: Rule, symptom: Symptom) -> tuple[str, ...]:
        """Name the inputs that a later scan must have before it can call this symptom fixed.

        A symptom names the input that shows it first. Any other counts only if this host had it.
        """
        shown_by = symptom.rests_on[:1]
        declared = (*rule.reads, *rule.helped_by) if isinstance(rule, HostRule) else ()
        others = symptom.rests_on[1:] if symptom.rests_on else declared
        return tuple(each.name for each in (*shown_by, *(each for each in others if each in self.inputs)))

    @property
    def wants_rotated_logs(self) -> bool:
        """Whether to read the rotated logs. They are slow, so only when a name or a log line is missing."""
        node = self.node
        if coverage.why_not_applicable(node):
            return False
        has_only_the_log = not (node.state or node.index.has_cgroups or node.parsed.table)
        lacks_a_name = any(each.namespace is None and each.state != "exited" for each in node.containers)
        lacks_a_line = any(symptom.lacks_log_line for _, symptom in self.symptoms)
        return has_only_the_log or lacks_a_name or lacks_a_line or not node.platform

    @property
    def wants_second_sample(self) -> bool:
        """Whether to read the host again, because kubelet may be about to correct something."""
        just_started = self.node.index.processes and (
            coverage.unmasked(self.node) or coverage.without_cgroup(self.node)
        )
        return bool(just_started) or any(symptom.transient for _, symptom in self.symptoms)


def judge(
    capture: Capture,
    policy: Policy,
    cluster: Cluster | None = None,
    earlier: Judgement | None = None,
    rules: Sequence[HostRule] = HOST_RULES,
) -> Judgement:
    """Judge a Capture. A saved one holds its first sample; a live scan gives that sample's judgement as `earlier`.

    Rotated logs are used only if they are wanted, so that a full capture and a scan agree.
    """
    if capture.earlier:
        earlier = judge(capture.earlier, policy, cluster)
    earlier_node = earlier.node if earlier else None
    judgement = run_rules(build_node(capture, policy, cluster, earlier=earlier_node), earlier, rules)
    if capture.of(Kind.ROTATED_LOG) and judgement.wants_rotated_logs:
        node = build_node(capture, policy, cluster, earlier=earlier_node, with_rotated_logs=True)
        return run_rules(node, earlier, rules)
    return judgement


def run_rules(node: Node, earlier: Judgement | None = None, rules: Sequence[HostRule] = HOST_RULES) -> Judgement:
    """Run every rule whose needs are met, and record how much of each was checked."""
    missing = {each: reason for each in _INPUTS if (reason := each.why_missing(node))}
    symptoms: list[tuple[HostRule, Symptom]] = []
    gaps_of: dict[str, list[Gap]] = {}
    for rule in rules:
        if not any(each in missing for each in rule.needs):
            found, gaps_of[rule.name] = _check(rule, node)
            symptoms += ((rule, symptom) for symptom in found)

    gaps = [*coverage.gaps(node), *(gap for of_rule in gaps_of.values() for gap in of_rule)]
    vital_gap = next((gap.text for gap in gaps if gap.vital), None)
    runs = {rule.name: _run_of(rule, node, missing, gaps_of.get(rule.name, []), vital_gap) for rule in rules}
    confirmed, unconfirmed = _split_by_confirmation(node, symptoms, earlier)
    return Judgement(node, confirmed, runs, _INPUTS - missing.keys(), gaps, unconfirmed)


def _check(rule: HostRule, node: Node) -> tuple[list[Symptom], list[Gap]]:
    symptoms, gaps = [], []
    for found in rule.check(node):
        if isinstance(found, Gap):
            gaps.append(found)
        elif cut := _cut_file_behind(node, found):
            gaps.append(Gap(f"{cut} may be cut short, but if it is whole, {found.message}; copy all of it again"))
        else:
            symptoms.append(found)
    return symptoms, gaps


def _run_of(
    rule: HostRule, node: Node, missing: dict[Input, str], own_gaps: list[Gap], vital_gap: str | None
) -> RuleRun:
    """Say how much of a rule was checked. A vital gap anywhere on the host leaves every rule inconclusive."""
    if unmet := next((each for each in rule.needs if each in missing), None):
        log.debug("%s: skipped %s: %s", node.name, rule.name, missing[unmet])
        return RuleRun("not-applicable" if unmet.is_precondition else "skipped", missing[unmet])
    if lost := vital_gap or next(filter(None, (each.why_lost(node) for each in rule.inputs)), None):
        return RuleRun("inconclusive", lost)
    unread = [*(missing[each] for each in rule.reads if each in missing), *(gap.text for gap in own_gaps)]
    return RuleRun("partial", unread[0]) if unread else _FULL


def _split_by_confirmation(
    node: Node, symptoms: list[tuple[HostRule, Symptom]], earlier: Judgement | None
) -> tuple[list[tuple[HostRule, Symptom]], list[tuple[HostRule, Symptom]]]:
    """Return the symptoms that count, and the transient ones that only the second of two samples has."""
    if earlier is None:
        return symptoms, []
    seen_before = {_subject(rule, symptom) for rule, symptom in (*earlier.symptoms, *earlier.unconfirmed)}
    confirmed, unconfirmed = [], []
    for rule, symptom in symptoms:
        if symptom.transient and _subject(rule, symptom) not in seen_before:
            log.debug("%s: dropped %s, which only one sample has: %s", node.name, rule.name, symptom.message)
            unconfirmed.append((rule, symptom))
        else:
            confirmed.append((rule, symptom))
    return confirmed, unconfirmed


def _cut_file_behind(node: Node, symptom: Symptom) -> str | None:
    """Return the settings file behind this symptom, if that file may have been cut short."""
    if not symptom.rests_on_settings:
        return None
    return next((quote.file for quote in symptom.evidence if node.capture.may_be_cut(quote)), None)


def _subject(rule: Rule, symptom: Symptom) -> tuple[str | None, ...]:
    container = symptom.container
    return (rule.name, container.pod_key or container.id, container.name) if container else (rule.name,)
