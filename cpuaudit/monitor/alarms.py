"""Says when a finding has lasted, and when it has cleared. Never twice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cpuaudit.result import Finding, Host
from cpuaudit.rules import rank


class Subject(NamedTuple):
    rule: str
    workload: str  # namespace/name, or empty for the host's own finding


class Notice(NamedTuple):
    subject: Subject
    severity: Literal["error", "warning", "okay"]
    message: str


class Alarms:
    def __init__(self, persist: int) -> None:
        self._persist = persist
        self._reads: dict[Subject, int] = {}
        self._raised: dict[Subject, Finding] = {}

    def update(self, host: Host) -> Iterator[Notice]:
        """Takes only a read that succeeded: a blind one neither raises nor clears."""
        worst_last = sorted(host.findings, key=lambda finding: -rank(finding.severity))
        present = {_subject(each): each for each in worst_last if each.severity != "info" and not each.waiver}
        self._reads = {subject: self._reads.get(subject, 0) + 1 for subject in present}
        for subject, finding in present.items():
            raised = self._raised.get(subject)
            if self._reads[subject] >= self._persist and (
                raised is None or rank(finding.severity) < rank(raised.severity)
            ):
                self._raised[subject] = finding
                severity: Literal["error", "warning"] = "error" if finding.severity == "error" else "warning"
                yield Notice(subject, severity, f"{_title(subject)}: {finding.message}")
        skipped = {each.rule for each in host.skipped} if host.status != "not-applicable" else set()
        for subject, finding in list(self._raised.items()):
            would_be_seen = subject.rule not in skipped and finding.witness in (None, *host.witnesses)
            if subject not in present and would_be_seen:
                del self._raised[subject]
                yield Notice(subject, "okay", f"{_title(subject)}: cleared")


def _subject(finding: Finding) -> Subject:
    return Subject(finding.rule, "/".join(filter(None, (finding.namespace, finding.workload))))


def _title(subject: Subject) -> str:
    return f"{subject.rule} {subject.workload}".strip()
