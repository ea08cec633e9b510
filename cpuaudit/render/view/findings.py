"""Words for findings, and the groups in which a fault shows them: by rule, and then by workload and message."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cpuaudit.model.report import ContainerResult, Finding, Host, WaiverResult
from cpuaudit.rules import RULES
from cpuaudit.rules.rule import Rule
from cpuaudit.text import count, distinct, duration, grouped, listing, natural

STANDINGS = ("error", "warning", "unchecked", "waived", "info", "removed", "fixed")  # the worst first


class Located(NamedTuple):
    """A finding, with its host."""

    host: Host
    finding: Finding


@dataclass
class Group:
    """One workload's findings, or the hosts' own, that have the same message, change and waiver."""

    members: list[Located]

    @property
    def first(self) -> Finding:
        return self.members[0].finding

    @cached_property
    def hosts(self) -> list[str]:
        return labels_of(self.members)

    @cached_property
    def pods(self) -> list[list[Located]]:
        """The findings of each pod, the busiest first. Two hosts can each have a pod of one name."""
        if not is_about_a_pod(self.first):
            return []
        return _busiest_first(grouped(self.members, lambda each: (id(each.host), each.finding.pod)))

    @cached_property
    def in_order(self) -> list[Located]:
        return [each for pod in self.pods for each in pod] or self.members

    @property
    def workload(self) -> str:
        """The workload in words, such as `monitor/mon-kibana (Deployment)`. Empty for findings about a host."""
        first = self.first
        return f"{first.namespace}/{first.workload} ({kind_of(first)})" if first.workload else ""

    @property
    def told(self) -> str:
        """The message, followed by its marks, such as [new]."""
        return self.first.message + "".join(f" [{mark}]" for mark in marks_of(self.first))

    def subjects(self, *, is_fleet: bool, most: int | None) -> list[str]:
        """Return a line for each pod, or one line for all if there are more than `most`."""
        hosts = f"on {listing(self.hosts, most or len(self.hosts))}" if is_fleet else ""
        if not self.pods:
            return [hosts] if hosts else []
        if most is None or len(self.pods) <= most:
            return [_pod_line(pod, is_fleet=is_fleet) for pod in self.pods]
        containers = ", ".join(distinct(container_of(finding) for _, finding in self.members))
        pods = f"{count(len(self.pods), 'pod')} of {self.workload or 'no known workload'} {hosts}".strip()
        return [f"{pods}: {containers}{_used(self.members)}"]


@dataclass
class Section:
    """One fault's findings that have the same rule, title and standing."""

    members: list[Located]

    @property
    def rule(self) -> Rule:
        return RULES[self.members[0].finding.rule]

    @property
    def standing(self) -> str:
        return self.members[0].finding.standing

    @property
    def title(self) -> str:
        return title_of(self.members[0].finding)

    @cached_property
    def groups(self) -> list[Group]:
        """Its groups: new ones first, then those that used the most CPU time, then by name."""
        by_name = sorted(grouped(self.members, _facts), key=lambda alike: natural(workload_of(alike[0].finding)))
        return list(map(Group, sorted(_busiest_first(by_name), key=lambda alike: alike[0].finding.change != "new")))


def sections(members: list[Located]) -> list[Section]:
    by_kind = grouped(members, lambda each: (each.finding.rule, each.finding.title, each.finding.standing))
    return list(map(Section, by_kind))


def mid_sentence(title: str) -> str:
    return title if title[:2].isupper() else title[:1].lower() + title[1:]


def labels_of(members: Iterable[Located]) -> list[str]:
    """A label for each host. In a result of release 1.0, two hosts can have the same."""
    return list({id(host): host.label for host, _ in members}.values())


def _facts(located: Located) -> Hashable:
    each = located.finding
    subject = (each.namespace, each.workload, each.workload_kind, each.workload_guessed)
    return *subject, each.message, each.change, each.waiver, each.expired_waiver


def _seconds_used(members: list[Located]) -> float | None:
    known = [finding.cpu_seconds for _, finding in members if finding.present and finding.cpu_seconds is not None]
    return sum(known) if known else None


def _busiest_first(groups: list[list[Located]]) -> list[list[Located]]:
    return sorted(groups, key=lambda members: -(_seconds_used(members) or 0))


def _used(members: list[Located]) -> str:
    seconds = _seconds_used(members)
    return f"; used {duration(seconds)} of CPU" if seconds else ""


def _pod_line(members: list[Located], *, is_fleet: bool) -> str:
    host, first = members[0]
    where = f" on {host.label}" if is_fleet else ""
    containers = ", ".join(container_of(finding) for _, finding in members)
    return f"{pod_of(first)}{where}: {containers}{_used(members)}"


def title_of(finding: Finding) -> str:
    return finding.title or RULES[finding.rule].title


def is_about_a_pod(finding: Finding) -> bool:
    return bool(finding.pod or finding.is_about_a_container)


def workload_of(finding: Finding) -> str:
    """Name a finding's workload, as in `ran/du`. Empty for a finding about a host."""
    if finding.workload:
        return f"{finding.namespace}/{finding.workload}"
    return pod_of(finding) if is_about_a_pod(finding) else ""


def pod_of(finding: Finding) -> str:
    return f"{finding.namespace}/{finding.pod}" if finding.pod else "an unnamed pod"


def container_of(finding: Finding) -> str:
    return finding.container or (finding.container_id or "")[:13] or "an unnamed container"


def kind_of(owner: Finding | ContainerResult) -> str:
    """A workload's kind, shown as a guess where it is one."""
    if not owner.workload_guessed:
        return owner.workload_kind or ""
    unsure = {"DaemonSet": "DaemonSet or Job", "Pod": "owner unknown"}
    return unsure.get(owner.workload_kind or "", f"probably a {owner.workload_kind}")


def marks_of(finding: Finding) -> list[str]:
    """What the baseline and the policy say of a finding."""
    marks = {"new": ["new"], "unchanged": ["known"]}.get(finding.change or "", [])
    if finding.waiver:
        return [*marks, f"waived {until(finding.waiver)}: {finding.waiver.reason}"]
    if expired := finding.expired_waiver:
        return [*marks, f"its waiver expired on {expired.expires}: {expired.reason}"]
    return marks


def until(waiver: WaiverResult) -> str:
    return f"until {waiver.expires}" if waiver.expires else "with no end date"


def amount(number: int, standing: str, adjective: str = "") -> str:
    """Count findings in words, such as `3 errors`, `1 known warning` or `3 waived`."""
    if standing in ("error", "warning"):
        return count(number, f"{adjective} {standing}".strip())
    return f"{number} {standing}"


def amounts(findings: Iterable[Finding], adjective: str = "") -> list[str]:
    """Count the findings of each standing, the worst first."""
    counts = Counter(each.standing for each in findings)
    return [amount(counts[standing], standing, adjective) for standing in STANDINGS if counts[standing]]


def tally(findings: Iterable[Finding]) -> str:
    return ", ".join(amounts(findings)) or "no findings"
