"""Says in one sentence what some findings mean, such as `ran/du is pinned to platform CPUs 0-1`.

The page builds the same sentences for whatever its filters leave, in templates/words.js.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from cpuaudit.model.report import Finding, Host
from cpuaudit.render.view.findings import (
    Located,
    is_about_a_pod,
    labels_of,
    mid_sentence,
    pod_of,
    title_of,
    workload_of,
)
from cpuaudit.rules import RULES
from cpuaudit.text import count, grouped, in_natural_order, joined

MOST_HOSTS = 3  # that a line names
_MOST_NAMES = 2  # of workloads, or of namespaces
_MOST_EFFECTS = 4
_PLURALS = {"is": "are", "has": "have", "was": "were", "had": "had"}
_PAST = {"is": "was", "has": "had"}
_VERB = re.compile(r"(?<=^{subject} )(?:is|has|was|had)\b")


class Effect(NamedTuple):
    """One thing that a fault does, and the labels of the hosts on which it does it."""

    sentence: str
    hosts: list[str]

    def __str__(self) -> str:
        return f"{self.sentence} on {hosts_in_words(self.hosts)}"


def effects(members: list[Located]) -> list[Effect]:
    """Say what is worst on each host. The findings come in order, the most urgent first.

    A cause can hit one namespace everywhere and another on one host. Each is told apart, unless that makes too many.
    """
    worst = [
        member
        for of_host in grouped(members, lambda each: id(each.host))
        for member in grouped(of_host, lambda each: pattern_of(*each))[0]
    ]
    by_pattern = grouped(worst, lambda each: pattern_of(*each))
    by_hosts = [group for alike in by_pattern for group in _on_the_same_hosts(alike)]
    chosen = by_hosts if len(by_hosts) <= _MOST_EFFECTS else by_pattern
    return [Effect(clause(pattern_of(*alike[0]), alike), labels_of(alike)) for alike in chosen]


def _on_the_same_hosts(members: list[Located]) -> list[list[Located]]:
    """Split findings by namespace, and join again the namespaces that have them on just the same hosts."""
    by_namespace = grouped(members, lambda each: each.finding.namespace)
    together = grouped(by_namespace, lambda alike: tuple(labels_of(alike)))
    return [[member for alike in namespaces for member in alike] for namespaces in together]


def pattern_of(host: Host, finding: Finding) -> str:
    """Return the sentence for one finding, with {subject} and {cpus} left open."""
    shown, title = RULES[finding.rule].shown, mid_sentence(title_of(finding))
    if finding.change == "fixed":
        return _mended(host, finding)
    if not is_about_a_pod(finding):
        return title
    if finding.title or not shown.wrong:
        return f"{{subject}}: {title}"
    pattern = f"{{subject}} {shown.wrong}"
    if shown.on_platform and finding.witness == "masks" and (finding.rule_severity or finding.severity) == "warning":
        pattern = _VERB.sub("has threads", pattern)
    return pattern if finding.present else _VERB.sub(lambda verb: _PAST[verb[0]], pattern)


def _mended(host: Host, finding: Finding) -> str:
    """Say what is true now that a finding is gone. It can also go while the workload stays, as under a new policy."""
    shown, workload = RULES[finding.rule].shown, (finding.namespace, finding.workload)
    others = [each for each in host.findings if each.present and each.rule == finding.rule]
    staying = host.on_platform if shown.on_platform else []
    is_whole = workload not in [(each.namespace, each.workload) for each in others]
    if not shown.mended or not is_whole or any((each.namespace, each.workload) == workload for each in staying):
        whose = "{subject}" if is_about_a_pod(finding) else "the host"
        return f"{whose} has fewer findings of {finding.rule}"
    if not shown.wrong:
        return shown.mended
    # The containers of the shared pool have one finding between them, which is the host's.
    return f"{'{subject}' if is_about_a_pod(finding) else 'the shared pool'} {shown.mended}"


def clause(pattern: str, members: list[Located]) -> str:
    """Fill in a pattern for some findings."""
    subject, number = _subject(members)
    if number > 1:
        pattern = _VERB.sub(lambda verb: _PLURALS[verb[0]], pattern)
    lists = {finding.cpus for _, finding in members}
    cpus = lists.pop() if len(lists) == 1 else None
    return pattern.replace("{cpus}", cpus.in_words if cpus else "CPUs").replace("{subject}", subject)


def _subject(members: list[Located]) -> tuple[str, int]:
    """Name some findings' workloads, or count their pods if there are many. Also return how many that is."""
    workloads = in_natural_order({workload_of(finding) for _, finding in members})
    if len(workloads) <= _MOST_NAMES:
        return joined(workloads), len(workloads)
    pods = len({(id(host), pod_of(finding)) for host, finding in members})
    namespaces = in_natural_order({finding.namespace for _, finding in members if finding.namespace})
    where = count(len(namespaces), "namespace")
    if len(namespaces) <= _MOST_NAMES:
        where = f"namespace{'s' if len(namespaces) > 1 else ''} {joined(namespaces)}"
    return f"{count(pods, 'pod')} in {where}", pods


def hosts_in_words(labels: list[str], most: int = MOST_HOSTS) -> str:
    """Count some hosts and name the first, as in `388 hosts: a, b and 386 more`."""
    if len(labels) == 1:
        return labels[0]
    rest = [f"{len(labels) - most} more"] if len(labels) > most else []
    return f"{count(len(labels), 'host')}: {joined([*labels[:most], *rest])}"
