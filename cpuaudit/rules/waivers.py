"""Matches a policy's waivers to findings, and says which of them are unused, expired or about to expire."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta

from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Finding, Host, Report, WaiverResult
from cpuaudit.model.waivers import Subject, Waiver
from cpuaudit.rules import RULES
from cpuaudit.rules.rule import ChangeRule

NOTE_OPENING = "the waiver "
_NOTICE = timedelta(weeks=2)


def applied(host: Host, finding: Finding, policy: Policy | None, today: date) -> Finding:
    """Attach to a finding the first valid waiver that covers it, or else one that has expired.

    Without a policy, the only waivers are those that it has already.
    """
    if policy is None:
        matching = [each for each in (finding.waiver, finding.expired_waiver) if each]
    elif policy.waivers:
        matching = list(map(_result_of, policy.waiver_index.matching([_subject_of(host, finding)])))
    else:
        matching = []
    valid = next((each for each in matching if not _has_expired(each, today)), None)
    expired = matching[0] if matching and not valid else None
    if (valid, expired) == (finding.waiver, finding.expired_waiver):
        return finding
    has_lapsed = not valid and (finding.waiver_lapsed or bool(finding.waiver))
    return replace(finding, waiver=valid, expired_waiver=expired, waiver_lapsed=has_lapsed)


def dated(policy: Policy) -> tuple[WaiverResult, ...]:
    return tuple(dict.fromkeys(_result_of(each) for each in policy.waivers if each.expires))


def expiring(report: Report, today: date) -> tuple[WaiverResult, ...]:
    """Return the waivers that hold today and end within two weeks. An unused one may be for a host that is down."""
    in_use = (each.waiver for each in report.findings if each.waiver and each.present)
    ending = (each for each in dict.fromkeys((*report.dated_waivers, *in_use)) if each.expires)
    soon = (each for each in ending if str(today) <= str(each.expires) <= str(today + _NOTICE))
    return tuple(sorted(soon, key=lambda waiver: str(waiver.expires)))


def expired_notes(policy: Policy, today: date) -> Iterator[str]:
    for waiver in policy.waivers:
        if _has_expired(waiver, today):
            yield f"{NOTE_OPENING}at {waiver.where} expired on {waiver.expires}; {_purpose_of(waiver)}"


def lapsed_notes(report: Report) -> Iterator[str]:
    """Yield a note on each waiver that has expired since a result was saved, unless the result has one."""
    for waiver in dict.fromkeys(each.expired_waiver for each in report.findings if each.waiver_lapsed):
        if waiver and not any(f"expired on {waiver.expires}" in note for note in report.notes):
            yield f'{NOTE_OPENING}with the reason "{waiver.reason}" expired on {waiver.expires}, after the scan'


def unused_notes(policy: Policy, hosts: list[Host], today: date) -> Iterator[str]:
    """Yield a note on each waiver that matches no finding. It says whether the rule ran in full on all its hosts."""
    if not policy.waivers:
        return

    def matching(subjects: Iterable[Subject]) -> set[int]:
        return set(map(id, policy.waiver_index.matching(subjects)))

    rules = {waiver.patterns["rule"] for waiver in policy.waivers}
    used = matching(_subject_of(host, each) for host in hosts for each in host.findings if each.present)
    not_in_full = ((host, rule) for host in hosts for rule in rules if not host.run_of(rule).is_full)
    unchecked = matching({**_place_of(host), "rule": [rule]} for host, rule in not_in_full)
    checked = matching(map(_place_of, hosts)) - unchecked
    for waiver in policy.waivers:
        is_for_check = isinstance(RULES[waiver.patterns["rule"]], ChangeRule)  # a scan cannot tell if it is used
        if is_for_check or _has_expired(waiver, today) or id(waiver) in used:
            continue
        if id(waiver) in checked:
            yield f"{NOTE_OPENING}at {waiver.where} is unused: it matches no finding; {_purpose_of(waiver)}"
        else:
            yield (
                f"{NOTE_OPENING}at {waiver.where} is unused in this run, but may still be needed, since its rule "
                f"was not checked in full on its hosts; {_purpose_of(waiver)}"
            )


def is_used_by(report: Report, unused_note: str) -> bool:
    """Return whether a result has a finding that is waived by the waiver which another result calls unused."""
    purpose = unused_note.partition("; ")[2]
    if any(note.endswith(purpose) for note in report.unused_waivers):
        return False
    return any(
        each.waiver and f"rule {each.rule}," in purpose and purpose.endswith(f'"{each.waiver.reason}"')
        for each in report.findings
    )


def _has_expired(waiver: Waiver | WaiverResult, today: date) -> bool:
    return waiver.expires is not None and str(waiver.expires) < str(today)


def _result_of(waiver: Waiver) -> WaiverResult:
    return WaiverResult(waiver.reason, str(waiver.expires) if waiver.expires else None)


def _purpose_of(waiver: Waiver) -> str:
    subject = ", ".join(f"{key} {pattern}" for key, pattern in waiver.patterns.items() if pattern != "*")
    return f'it was for {subject}, with the reason "{waiver.reason}"'


def _place_of(host: Host) -> Subject:
    return {"system": [host.system], "host": [host.name, host.label]}


def _subject_of(host: Host, finding: Finding) -> Subject:
    return {
        **_place_of(host),
        "rule": [finding.rule],
        "namespace": [finding.namespace],
        "workload": [finding.workload],
        "container": [finding.container],
    }
