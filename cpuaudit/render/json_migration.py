"""Fills in the keys that a result of an earlier release lacks, from what that release did record."""

from __future__ import annotations

from dataclasses import replace

from cpuaudit.model import identity
from cpuaudit.model.method import LIVE_METHODS
from cpuaudit.model.report import Finding, Host, Report, RuleRun
from cpuaudit.rules import HOST_RULES, inputs

RULES_OF_RELEASE_1 = (
    *("workload-on-platform", "platform-by-label", "platform-off-platform", "shared-pool-on-platform"),
    *("cpuset-drift", "exclusive-overlap", "not-pinned", "stranded-cpus", "kubelet-will-not-restart"),
    *("state-checksum", "platform-config-mismatch", "isolated-cpu-misuse", "split-core", "split-numa"),
    "host-work-on-exclusive",
)
# These find more than they did in that release, on a pod or a pool that has not changed.
_WIDENED_SINCE_RELEASE_1 = ("isolated-cpu-misuse", "platform-off-platform", "shared-pool-on-platform")
_KNOWN_KINDS = (None, "StaticPod")  # even without the API


def migrated(report: Report) -> Report:
    """Return a result in the present form. What its release could not see is stated in fields of the Report."""
    if report.rules is None:
        unused = tuple(note for note in report.notes if " is unused" in note)
        report = replace(
            report,
            hosts=[_with_later_fields(_with_later_system(host)) for host in report.hosts],
            unused_waivers=unused,
            rules=list(RULES_OF_RELEASE_1),
            narrower_rules=_WIDENED_SINCE_RELEASE_1,
            lists_members=False,
        )
    rules = [rule.name for rule in HOST_RULES if rule.name in (report.rules or ())]
    return replace(report, hosts=[_with_rule_runs(host, rules) for host in report.hosts])


def _with_later_system(host: Host) -> Host:
    """Rename a system that release 1.0 named after its target as that was spelt, with its user and date stamp."""
    if not host.system or not f"{host.system}/".startswith(f"{host.source}/"):
        return host
    parts = identity.system_in_target(host.source), host.system.removeprefix(host.source).lstrip("/")
    return replace(host, system="/".join(filter(None, parts)) or host.system)


def _with_later_fields(host: Host) -> Host:
    """Fill in the fields that release 1.0 held only inside its sentences."""
    guessed = "api" not in host.witnesses
    containers = [
        replace(each, workload_guessed=guessed and each.workload_kind not in _KNOWN_KINDS) for each in host.containers
    ]
    findings = []
    for finding in host.findings:
        fix, _, eviction = finding.remedy.partition("\n")
        is_guess = guessed and finding.workload_kind not in _KNOWN_KINDS
        findings.append(replace(finding, fix=fix, eviction_helps="would help" in eviction, workload_guessed=is_guess))
    because = host.not_applicable_because
    if host.status == "not-applicable" and host.notes and not because:
        because = host.notes[-1]
    return replace(host, containers=containers, findings=findings, not_applicable_because=because)


def _with_rule_runs(host: Host, rules: list[str]) -> Host:
    """Work out how much of each rule was checked. Up to 1.1.0, a result said only which rules were skipped."""
    if host.rule_runs is not None or not host.was_read:
        return host
    ran = RuleRun("inconclusive", "; ".join(host.gaps[:1])) if host.status == "partial" else RuleRun("full")
    runs = dict.fromkeys(rules, ran)
    for each in host.skipped:
        has_nothing_to_find = each.reason in (inputs.NOT_STATIC, host.not_applicable_because)
        runs[each.rule] = RuleRun("not-applicable" if has_nothing_to_find else "skipped", each.reason)
    had: list[str] = list(host.witnesses)
    if host.method in LIVE_METHODS or any(map(_names_an_interrupt, host.findings)):
        had.append(inputs.INTERRUPTS.name)
    return replace(host, rule_runs=runs, inputs=tuple(had), findings=list(map(_with_inputs, host.findings)))


def _with_inputs(finding: Finding) -> Finding:
    rests_on: list[str] = [finding.witness] if finding.witness else []
    if _names_an_interrupt(finding):
        rests_on.append(inputs.INTERRUPTS.name)
    return replace(finding, rests_on=tuple(rests_on))


def _names_an_interrupt(finding: Finding) -> bool:
    return any(member.name.startswith("interrupt ") for member in finding.members)
