"""The faults as every format lists them. Findings that are waived, or gone since the baseline, are listed likewise."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from cpuaudit.model.faults import Fault
from cpuaudit.model.report import Finding, Report
from cpuaudit.render.view import ages, findings, sentences
from cpuaudit.render.view.findings import STANDINGS, Located, Section
from cpuaudit.render.view.sentences import Effect
from cpuaudit.rules import faults
from cpuaudit.text import count, grouped, verb

_OPENINGS = {
    "waived": "Waived",
    "unchecked": "Unchecked",
    "removed": "Removed with its pod or host",
    "fixed": "Fixed",
}


@dataclass
class ListedFault:
    """One fault's findings that still count, or those that are waived, fixed, removed or unchecked."""

    id: str
    members: list[Located]  # the most urgent first, then new ones, then by the host's name
    fault: Fault | None  # None where nothing is left to do
    hosts_unread_before: int = 0  # those of its hosts that the baseline had not read
    has_a_lookalike: bool = False  # another fault has the same first effect

    @property
    def standing(self) -> str:
        return self.members[0].finding.standing

    @property
    def is_open(self) -> bool:
        return self.members[0].finding.is_open

    @property
    def opening(self) -> str:
        """What is said before a fault that does not count, such as `Fixed`."""
        return _OPENINGS.get(self.standing, "")

    @cached_property
    def fails(self) -> bool:
        return any(finding.fails for _, finding in self.members)

    @cached_property
    def hosts(self) -> list[str]:
        return findings.labels_of(self.members)

    @cached_property
    def sections(self) -> list[Section]:
        return findings.sections(self.members)

    @cached_property
    def effects(self) -> list[Effect]:
        """Which workloads it hits, how, and where."""
        return sentences.effects(self.members)

    @property
    def distinction(self) -> str:
        """The cause, if that is all that tells this fault from another."""
        return f" ({findings.mid_sentence(self.fault.title)})" if self.fault and self.has_a_lookalike else ""

    @property
    def hosts_before(self) -> int:
        """How many hosts had it in the baseline."""
        return len(self.fault.hosts_before or ()) if self.fault else 0

    @property
    def has_spread(self) -> bool:
        """Whether it is on more hosts than before, even without those that the baseline had not read."""
        return 0 < self.hosts_before < len(self.hosts) - self.hosts_unread_before

    @property
    def label(self) -> str:
        return self.opening or f"{self.standing} {self.id}"

    @property
    def line(self) -> str:
        """The whole fault in one line, as in `error 9fc702625c3b: ran/du is … on 2 hosts: a and b`."""
        return f"{self.label}: {'; '.join(map(str, self.effects))}{self.distinction}"

    @cached_property
    def since_when(self) -> str:
        """What the gate and the history say of it, as in `known; does not fail; open for 3 days, since 2027-01-02`."""
        return "; ".join(filter(None, (self._since_the_baseline(), *ages.of_fault(self.members, self.fault))))

    def _since_the_baseline(self) -> str:
        """What the gate says of it: new, known or spread, and whether that fails."""
        changes = Counter(finding.change for _, finding in self.members)
        if not self.is_open or None in changes:
            return ""
        said = "known"
        if 0 < self.hosts_before < len(self.hosts):
            said = self._spread()
        elif not changes["unchanged"]:
            said = "new"
        elif changes["new"]:
            said = f"known, with {count(changes['new'], 'new finding')}"
        return said if self.fails else f"{said}; does not fail"

    def _spread(self) -> str:
        before, unread = self.hosts_before, self.hosts_unread_before
        doubt = f", of which {unread} {verb(unread, 'was', 'were')} not read for the baseline" if unread else ""
        return f"was on {count(before, 'host')}, now on {len(self.hosts)}{doubt}"


def listed(report: Report) -> list[ListedFault]:
    """Return all of a report's findings by fault: those that fail first, and then the most urgent."""
    by_id, found = {fault.id: fault for fault in report.faults}, []
    located = (Located(*each) for each in faults.most_urgent_first(report))
    for members in grouped(located, lambda each: (faults.id_of(each.finding), _why_not_counted(each.finding))):
        first = members[0].finding
        fault = None if _why_not_counted(first) else by_id.get(faults.id_of(first))
        unread = len({id(host) for host, _ in members if host.faults_before is None})
        found.append(ListedFault(faults.id_of(first), members, fault, unread))
    for alike in grouped((each for each in found if each.is_open), lambda each: each.effects[0].sentence):
        for each in alike:
            each.has_a_lookalike = len(alike) > 1
    return sorted(found, key=lambda each: (not each.fails, STANDINGS.index(each.standing)))


def _why_not_counted(finding: Finding) -> str | None:
    return finding.standing if finding.standing in _OPENINGS else None
