"""Gives the verdict, for a scan, a saved result, a merge and the gate alike."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from typing import Any

from cpuaudit.model.facts import Severity, rank
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import SCHEMA, FailOn, Finding, Host, Report
from cpuaudit.rules import RULES, faults, outliers, policy_entries, waivers


def conclude(hosts: list[Host], policy: Policy, fail_on: FailOn, **fields: Any) -> Report:
    """Make the Report of hosts that have just been judged. `fields` are the Report's other fields."""
    entries = policy_entries.recorded(policy, hosts)
    report = Report(SCHEMA, "incomplete", hosts, fail_on, rules=list(RULES), placement_policy=entries, **fields)
    return decide(report, policy)


def decide(report: Report, policy: Policy | None = None, today: date | None = None) -> Report:
    """Work out which findings fail, the faults and the verdict, from a report's hosts and options, the policy and date.

    A policy replaces the one that the report was last decided by. Without one, its waivers hold until they expire.
    """
    today = today or date.today()
    hosts = [
        replace(host, findings=[_settled(host, each, policy, report.fail_on, today) for each in host.findings])
        for host in report.hosts
    ]
    report = replace(report, hosts=hosts)
    if policy is None:
        report = replace(report, notes=[*report.notes, *waivers.lapsed_notes(report)])
    else:
        report = replace(_with_notes_on(policy, report, today), dated_waivers=waivers.dated(policy))
    if not (report.is_part or report.plan):  # a part keeps the comparison with the whole fleet
        report = replace(report, outliers=outliers.of(hosts))
    report = replace(report, faults=faults.of(report), expiring_waivers=waivers.expiring(report, today))
    return faults.with_first_seen(report).decided()


def _settled(host: Host, before: Finding, policy: Policy | None, fail_on: FailOn, today: date) -> Finding:
    """Give a finding its severity and its waiver, and say whether it fails."""
    if not before.present:
        return before
    finding = waivers.applied(host, _with_severity(before, policy), policy, today)
    has_lost_waiver = bool(before.waiver and not finding.waiver)
    if before.change and (has_lost_waiver or rank(finding.severity) < rank(before.severity)):
        finding = replace(finding, change="new")
    counts = finding.change != "unchanged" or before.fails  # the gate says which of the known findings count
    fails = counts and not finding.waiver and _reaches(finding.severity, fail_on)
    return finding if fails == finding.fails else replace(finding, fails=fails)


def _with_severity(finding: Finding, policy: Policy | None) -> Finding:
    by_rule = finding.rule_severity or finding.severity
    severity = policy.severity.get(finding.rule, by_rule) if policy else finding.severity
    if severity == finding.severity:
        return finding
    return replace(finding, severity=severity, rule_severity=None if severity == by_rule else by_rule)


def _reaches(severity: Severity, fail_on: FailOn) -> bool:
    return severity == fail_on or (severity, fail_on) == ("error", "warning")


def _with_notes_on(policy: Policy, report: Report, today: date) -> Report:
    """Replace the notes on expired and unused entries with those on this policy's."""
    unused_waivers: tuple[str, ...] = ()
    unused_entries: tuple[str, ...] = ()
    if not report.is_part:  # what a part does not use, the rest may
        unused_waivers = tuple(waivers.unused_notes(policy, report.hosts, today))
        unused_entries = tuple(policy_entries.unused_notes(policy, report.hosts))
    notes = [
        *waivers.expired_notes(policy, today),
        *unused_waivers,
        *unused_entries,
        *policy_entries.hints(policy, report.hosts),
        *(note for note in report.notes if not note.startswith((waivers.NOTE_OPENING, policy_entries.NOTE_OPENING))),
    ]
    return replace(report, notes=notes, unused_waivers=unused_waivers, unused_policy_entries=unused_entries)
