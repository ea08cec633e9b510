"""Records which of today's faults the baseline had on each host, so that a report can say that one has spread."""

from __future__ import annotations

from dataclasses import replace

from cpuaudit.model.report import Finding, Host
from cpuaudit.rules import faults


def with_faults_before(hosts: list[Host], baseline_of: dict[int, Host]) -> list[Host]:
    """Fill in `faults_before`. `baseline_of` has each host's reading in the baseline, by the host's `id()`."""
    present = [finding for host in hosts for finding in host.findings if finding.present]
    ids_by_subject: dict[tuple[str | None, ...], set[str]] = {}
    for finding in present:
        ids_by_subject.setdefault(_subject(finding), set()).add(faults.id_of(finding))

    def faults_of(old: Host | None) -> tuple[str, ...] | None:
        if old is None or not old.was_read:
            return None
        ids: set[str] = set()
        for finding in (each for each in old.findings if not each.waiver):
            # A baseline of release 1.1 or earlier names no causes, so its findings go by their rule and workload.
            ids.update([finding.fault] if finding.fault else ids_by_subject.get(_subject(finding), ()))
        return tuple(sorted(ids))

    return [replace(host, faults_before=faults_of(baseline_of.get(id(host)))) for host in hosts]


def _subject(finding: Finding) -> tuple[str | None, ...]:
    return finding.rule, finding.namespace, finding.workload
