"""What is said of each host and container, and of a fleet as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.report import ContainerResult, Finding, Host, Report, Skipped
from cpuaudit.render.view.findings import STANDINGS
from cpuaudit.rules import RULES
from cpuaudit.text import count, distinct, grouped, natural

# The worst first. A host is clean only if it was audited and has no error or warning, waived or not.
HOST_STANDINGS = (
    *("error", "warning", "unreachable", "not scanned", "partly audited", "unchecked", "waived"),
    *("faulty elsewhere", "clean", "not applicable", "offline", "missing", "gone"),
)
_STANDING_WORDS = {
    "error": "with errors",
    "warning": "with warnings",
    "waived": "with waived faults",
    "unchecked": "with unchecked faults",
    "faulty elsewhere": "with faults outside this part",
}
_LONGEST_LIST = 24  # characters


def status_of(host: Host) -> str:
    """How much of a host was seen."""
    if host.status == "failed":
        return "unreachable" if host.unreachable else "not scanned"
    return "partly audited" if host.status == "partial" else host.status.replace("-", " ")


def standing_of(host: Host) -> str:
    """The worst thing that is true of a host."""
    true_of_it = {"clean" if host.status == "audited" else status_of(host), *(each.standing for each in host.findings)}
    if host.findings_left_out:
        true_of_it.add("faulty elsewhere")
    return next(standing for standing in HOST_STANDINGS if standing in true_of_it)


def is_unproved(host: Host) -> bool:
    return host.status in ("failed", "partial")


def by_name(hosts: Iterable[Host]) -> list[Host]:
    return sorted(hosts, key=lambda host: natural(host.label))


def worst_first(hosts: list[Host]) -> list[Host]:
    def order(host: Host) -> tuple[bool, int, bool]:
        passes = not any(finding.fails for finding in host.findings)
        can_wait = not any(each.is_open and RULES[each.rule].is_urgent for each in host.findings)
        return passes, HOST_STANDINGS.index(standing_of(host)), can_wait

    return sorted(by_name(hosts), key=order)


def statuses(hosts: list[Host]) -> str:
    """Count the hosts by status, as in `98 hosts audited, 2 unreachable`."""
    (first, number), *others = Counter(map(status_of, hosts)).most_common() or [("audited", 0)]
    return ", ".join((f"{count(number, 'host')} {first}", *(f"{number} {status}" for status, number in others)))


def words_for_standings(report: Report) -> dict[str, str]:
    """Return what each standing is called where hosts are counted, the worst first. A plan has only what is new."""
    words = {**_STANDING_WORDS, "clean": "with no new faults"} if report.plan else _STANDING_WORDS
    return {standing: words.get(standing, standing) for standing in HOST_STANDINGS}


def fleet_sentence(report: Report) -> str:
    """Sum up a fleet, as in `Of 100 hosts: 3 with errors, 1 unreachable, 96 clean`. Each counts by its worst."""
    counts = Counter(map(standing_of, report.hosts))
    parts = (f"{counts[standing]} {word}" for standing, word in words_for_standings(report).items() if counts[standing])
    return f"Of {count(len(report.hosts), 'host')}: {', '.join(parts)}"


def hosts_by_text(hosts: list[Host], texts_of: Callable[[Host], Iterable[str]]) -> dict[str, list[str]]:
    """For each note or skipped rule, the labels of the hosts that have it."""
    found: dict[str, list[str]] = {}
    for host in by_name(hosts):
        for text in texts_of(host):
            found.setdefault(text, []).append(host.label)
    return found


def skipped_rules(hosts: list[Host]) -> list[str]:
    return distinct(skipped.rule for host in hosts for skipped in host.skipped)


def skips_of(host: Host) -> list[str]:
    """Return the rules that did not run, or ran only in part, in a line for each reason."""
    runs = (host.rule_runs or {}).items()
    in_part = [Skipped(rule, f"checked only in part: {run.reason}") for rule, run in runs if run.outcome == "partial"]
    by_reason = grouped((*host.skipped, *in_part), lambda skipped: skipped.reason)
    return [f"{', '.join(each.rule for each in alike)}: {alike[0].reason}" for alike in by_reason]


def judged_of(hosts: list[Host]) -> str:
    """Count the containers, as in `17 of 30 containers judged`. One that has exited needs no judging."""
    states = Counter(container.state for host in hosts for container in host.containers)
    exited = states.pop("exited", 0)
    judged = f"{sum(len(host.judged) for host in hosts)} of {count(sum(states.values()), 'container')} judged"
    return judged + (f", and {exited} more exited" if exited else "")


def cpus_of(container: ContainerResult) -> CpuSet | None:
    """Where a container runs. One that has exited runs nowhere, whatever release 1.0 saved of it."""
    return None if container.state == "exited" else container.cpus


def named_cpus(host: Host, cpus: CpuSet) -> str:
    """A list of CPUs, or the name of its pool if the list is long."""
    if len(str(cpus)) > _LONGEST_LIST:
        pools = {"shared pool": host.cpus.shared, "platform": host.cpus.platform, "whole host": host.cpus.online}
        for name, pool in pools.items():
            if cpus == pool:
                return f"{name} ({len(cpus)} CPUs)"
    return str(cpus)


class Verdicts:
    """Each container's findings on one host: its own, and the host's faults that cover it."""

    def __init__(self, host: Host) -> None:
        self._judged = {id(container) for container in host.judged}
        self._containers = {(each.namespace, each.pod, each.container, each.id): each for each in host.containers}
        self._own: dict[tuple[str | None, ...], list[Finding]] = {}
        self._covering: dict[tuple[str | None, ...], list[Finding]] = {}
        for each in host.findings:
            if each.present and each.is_about_a_container:
                self._own.setdefault((each.namespace, each.pod, each.container, each.container_id), []).append(each)
            if each.present and each.severity != "info":
                for member in each.members:
                    self._covering.setdefault((member.namespace, member.pod, member.container), []).append(each)

    def findings(self, container: ContainerResult) -> list[Finding]:
        """The findings, the worst first."""
        names = (container.namespace, container.pod, container.container)
        found = self._own.get((*names, container.id), [])
        if container.pod and container.state != "exited":
            found = [*found, *self._covering.get(names, ())]
        return sorted(found, key=lambda finding: STANDINGS.index(finding.standing))

    def container_of(self, finding: Finding) -> ContainerResult | None:
        """Return the container that a present finding is about, if it is about one."""
        if not (finding.present and finding.is_about_a_container):
            return None
        return self._containers.get((finding.namespace, finding.pod, finding.container, finding.container_id))

    def word(self, container: ContainerResult) -> str:
        if findings := self.findings(container):
            return findings[0].standing
        return "ok" if self.is_judged(container) else "not judged"

    def is_judged(self, container: ContainerResult) -> bool:
        return id(container) in self._judged
