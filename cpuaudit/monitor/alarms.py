"""Says when a finding has lasted, and when it has cleared. Never twice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cpuaudit.model.facts import rank
from cpuaudit.model.report import Finding, Host
from cpuaudit.rules import HOST_RULES


class Subject(NamedTuple):
    """What one alarm is about."""

    rule: str
    workload: str  # namespace/name, or empty for the host's own finding


class Notice(NamedTuple):
    """An alarm that is raised or cleared."""

    subject: Subject
    severity: Literal["error", "warning", "okay"]
    message: str


class Standing(NamedTuple):
    """The alarms that should stand now, by rule."""

    raised: dict[str, list[Finding]]
    undecided: set[str]  # an alarm that stands already is left as it is


class Alarms:
    """Tracks findings from read to read."""

    def __init__(self, persist: int) -> None:
        self._persist = persist
        self._reads: dict[Subject, int] = {}
        self._raised: dict[Subject, Finding] = {}

    def update(self, host: Host) -> Iterator[Notice]:
        """Yield the alarms to raise and to clear, after a read that succeeded."""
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
        for subject, finding in list(self._raised.items()):
            has_nothing_to_find = host.run_of(subject.rule).outcome == "not-applicable"
            if subject not in present and (host.would_show(finding) or has_nothing_to_find):
                del self._raised[subject]
                yield Notice(subject, "okay", f"{_title(subject)}: cleared")

    def standing(self, host: Host) -> Standing:
        """Return the alarms that should stand now.

        After a restart, a finding has to last again before it is raised. Its old alarm is left alone meanwhile.
        """
        raised: dict[str, list[Finding]] = {}
        for subject in sorted(self._raised):
            raised.setdefault(subject.rule, []).append(self._raised[subject])
        blind = {rule.name for rule in HOST_RULES if host.run_of(rule.name).is_blind}
        return Standing(raised, blind | {subject.rule for subject in self._reads})


def workload_of(finding: Finding) -> str:
    """NAMESPACE/NAME, or nothing for a finding of the host's own."""
    return "/".join(filter(None, (finding.namespace, finding.workload)))


def _subject(finding: Finding) -> Subject:
    return Subject(finding.rule, workload_of(finding))


def _title(subject: Subject) -> str:
    return f"{subject.rule} {subject.workload}".strip()
