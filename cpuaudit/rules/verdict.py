"""Applies the waivers and the threshold to the hosts' findings, and gives the verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cpuaudit.model.policy import Policy, Waiver
from cpuaudit.model.report import SCHEMA, FailOn, Finding, Host, Report, WaiverResult, reaches
from cpuaudit.rules import RULES, unused_entries
from cpuaudit.rules.rule import ChangeRule


def conclude(hosts: Iterable[Host], policy: Policy, fail_on: FailOn, problems: Iterable[str] = ()) -> Report:
    """Make the Report of some hosts."""
    waivers = Waivers(policy)

    def settle(host: Host, finding: Finding) -> Finding:
        finding = waivers.apply(host, finding)
        fails = not finding.waiver and reaches(finding.severity, fail_on)
        return finding if fails == finding.fails else replace(finding, fails=fails)

    settled = [replace(host, findings=[settle(host, finding) for finding in host.findings]) for host in hosts]
    unused_waivers = tuple(waivers.unused_notes(settled))
    unmatched = tuple(unused_entries.notes(policy, settled))
    report = Report(
        SCHEMA,
        "incomplete",
        settled,
        fail_on,
        list(problems),
        notes=[*waivers.expired_notes(), *unused_waivers, *unmatched, *unused_entries.hints(policy, settled)],
        rules=list(RULES),
        unused_waivers=unused_waivers,
        unused_policy_entries=unmatched,
    )
    return report.decided()


class Waivers:
    """A policy's waivers, and which of them have matched a finding."""

    def __init__(self, policy: Policy) -> None:
        self._waivers = policy.waivers
        self._used: set[str] = set()

    def apply(self, host: Host, finding: Finding) -> Finding:
        """Attach to a finding the first valid waiver that covers it, or else one that has expired."""
        matching = [waiver for waiver in self._waivers if _covers(waiver, host, finding)]
        self._used.update(waiver.where for waiver in matching)
        if valid := next((each for each in matching if not each.expired), None):
            return replace(finding, waiver=_result_of(valid))
        return replace(finding, expired_waiver=_result_of(matching[0])) if matching else finding

    def expired_notes(self) -> Iterator[str]:
        for waiver in self._waivers:
            if waiver.expired:
                yield f"the waiver at {waiver.where} expired on {waiver.expires}; {_purpose_of(waiver)}"

    def unused_notes(self, hosts: list[Host]) -> Iterator[str]:
        for waiver in self._waivers:
            is_for_check = isinstance(RULES[waiver.patterns["rule"]], ChangeRule)  # a scan cannot tell if it is used
            if waiver.expired or waiver.where in self._used or is_for_check:
                continue
            if _was_checked(waiver, hosts):
                yield f"the waiver at {waiver.where} is unused: it matches no finding; {_purpose_of(waiver)}"
            else:
                yield (
                    f"the waiver at {waiver.where} is unused in this run, but may still be needed, since its rule "
                    f"was not checked in full on its hosts; {_purpose_of(waiver)}"
                )


def _was_checked(waiver: Waiver, hosts: list[Host]) -> bool:
    """Return whether a waiver's rule ran in full on all the hosts that the waiver is for."""
    place = replace(waiver, patterns={key: waiver.patterns.get(key, "*") for key in ("system", "host")})
    its_hosts = [host for host in hosts if place.matches(system=[host.system], host=[host.name, host.label])]
    return bool(its_hosts) and all(host.run_of(waiver.patterns["rule"]).is_full for host in its_hosts)


def _result_of(waiver: Waiver) -> WaiverResult:
    return WaiverResult(waiver.reason, str(waiver.expires) if waiver.expires else None)


def _purpose_of(waiver: Waiver) -> str:
    subject = ", ".join(f"{key} {pattern}" for key, pattern in waiver.patterns.items() if pattern != "*")
    return f'it was for {subject}, with the reason "{waiver.reason}"'


def _covers(waiver: Waiver, host: Host, finding: Finding) -> bool:
    return waiver.matches(
        rule=[finding.rule],
        system=[host.system],
        host=[host.name, host.label],
        namespace=[finding.namespace],
        workload=[finding.workload],
        container=[finding.container],
    )
